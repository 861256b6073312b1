import assert from 'node:assert/strict';
import { changedFields } from '#dist/formats/diff/changed-fields.js';
import { ignoredPaths } from '#dist/formats/records/ignored.js';
import { read } from '#dist/test/support/read-file.js';

const spanOf = (record) => {
  const bytes = Buffer.from(JSON.stringify(record));
  return { bytes, start: 0, end: bytes.length };
};

describe('an XML element that gains an attribute or a sibling', () => {
  const OTHERS =
    '<item><id>2</id><name>Nut</name><tag>a</tag><at><city>B</city></at></item><item><id>3</id><name/><tag/></item>';
  const fileWith = (fields) => `<items><item><id>1</id>${fields}</item>${OTHERS}</items>`;
  const PLAIN = fileWith('<name>Bolt</name><tag>a</tag><at><city>A</city></at>');

  async function changesBetween(one, other, ignore) {
    const [before, after] = await Promise.all([one, other].map(async (xml) => (await read(xml)).records.map(spanOf)));
    return before.map((record, at) => changedFields(record, after[at], ignoredPaths(ignore), true));
  }

  const changes = [
    ['<name lang="en">Bolt</name><tag>a</tag><at><city>A</city></at>', 'name'],
    ['<name>Bolt</name><tag>a</tag><tag n="2">b</tag><at><city>A</city></at>', 'tag'],
    ['<name>Bolt</name><tag>a</tag><at><city zip="1">A</city></at><at/>', 'at'],
  ];
  for (const [fields, changed] of changes) {
    it(`changes ${changed} in its own record alone, and back`, async () => {
      assert.deepEqual(await changesBetween(PLAIN, fileWith(fields)), [[changed], [], []]);
      assert.deepEqual(await changesBetween(fileWith(fields), PLAIN), [[changed], [], []]);
    });
  }

  it('changes nothing if the attribute is ignored', async () => {
    assert.deepEqual(await changesBetween(PLAIN, fileWith(changes[0][0]), ['name.@lang']), [[], [], []]);
  });

  it('is not mistaken for a JSON value that its author has wrapped', () => {
    assert.deepEqual(changedFields(spanOf({ tag: 'a' }), spanOf({ tag: ['a'] }), false, false), ['tag']);
  });

  it('fills the same columns in either shape', async () => {
    const columns = { label: { from: 'name.#text' }, first: { from: 'tag.0' }, city: { from: 'at.0.city' } };
    const { records } = await read(PLAIN, { columns, other_columns: 'drop' });
    assert.deepEqual(records[1], { label: 'Nut', first: 'a', city: 'B' });
  });

  it('leaves an empty key empty', async () => {
    const { errors } = await read(fileWith(changes[0][0]), { key: 'name' });
    assert.match(errors[0].reason, /has no value/);
  });
});

describe('the records of an XML file', () => {
  it('are found under a root called list', async () => {
    assert.deepEqual((await read('<list><item><id>1</id></item><item><id>2</id></item></list>')).records, [
      { id: '1' },
      { id: '2' },
    ]);
    assert.deepEqual((await read('<List><item><id>1</id></item></List>')).records, [{ id: '1' }]);
  });
});

describe('XML entities that the file declares', () => {
  const declaring = (declarations, text) =>
    `<!DOCTYPE shop [${declarations}]><shop><item by="${text}"><name>${text}</name></item></shop>`;

  it('are expanded if they are plain text', async () => {
    const declarations = `<!-- <!ENTITY co "No"> --><!ENTITY co "Acme Ltd"><!ENTITY co "Later">
      <!ENTITY by '&#169; &co; &amp; "Sons"'><!ENTITY unused SYSTEM "other.xml">`;
    const text = 'Acme Ltd: © Acme Ltd & "Sons"';
    assert.deepEqual((await read(declaring(declarations, '&co;: &by;'))).records, [{ '@by': text, name: text }]);
  });

  const refused = {
    'another file, which is never fetched': '<!ENTITY co SYSTEM "other.xml">',
    'holds markup': '<!ENTITY co "<b>Acme</b>">',
    'refers to itself': '<!ENTITY co "&inner;"><!ENTITY inner "&co;">',
    'which is not declared': '<!ENTITY co "&nbsp;">',
  };
  for (const [cause, declarations] of Object.entries(refused))
    it(`are refused with "${cause}"`, () =>
      assert.rejects(read(declaring(declarations, '&co;')), { type: 'BadData', message: RegExp(cause) }));

  it('are refused if many small records add up to too much', () =>
    assert.rejects(
      read(`<!DOCTYPE r [<!ENTITY a "${'x'.repeat(50_000)}">]><r>${'<o><t>&a;</t></o>'.repeat(1000)}</r>`),
      /entities expand to more than the limit/,
    ));
});
