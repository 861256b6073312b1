import assert from 'node:assert/strict';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { loadConfigFile } from '#dist/client/config/load-config-file.js';
import { ignoredFields } from '#dist/formats/read-settings.js';
import { feedSchema } from '#dist/jobs/sources/feed-schema.js';
import { read } from '#dist/test/support/read-file.js';
import { scratchFolder } from '#dist/test/support/scratch.js';

const FACTS = { file: { from: '$file.name' }, day: { from: '$file.date' }, line: { from: '$file.line' } };
const readOn = (date, content, settings, name = 'a.txt') => read(content, settings, name, undefined, date);

describe('constants and facts about the file', () => {
  const files = {
    CSV: 'sku,Supplier\n001,other\n',
    'a gzip file': gzipSync('sku,Supplier\n001,other\n'),
    JSON: '{"supplier":"other","items":[\n{"sku":"001","Supplier":"other"}]}',
    XML: '<r>\n<offer><sku>001</sku><Supplier>other</Supplier></offer></r>',
  };
  for (const [format, content] of Object.entries(files)) {
    it(`adds them to ${format}, in place of a column with the same name`, async () => {
      const settings = { key: ['supplier', 'sku'], columns: { supplier: { value: 'acme' }, ...FACTS } };
      const { records, index, facts } = await readOn('2027-01-02', content, settings, 'in.gz');
      assert.deepEqual(records, [{ sku: '001', supplier: 'acme', file: 'in.gz', day: '2027-01-02', line: 2 }]);
      assert.deepEqual({ key: index[0][0], unfilled: facts.unfilled }, { key: 'acme\x1f001', unfilled: [] });
    });
  }

  it("gives them types, whatever the partner's decimal mark and date format", async () => {
    const columns = {
      rate: { value: '1.250', type: 'number' },
      live: { value: 'yes', type: 'boolean' },
      note: { value: null },
      day: { from: '$file.date', type: 'date' },
      line: { from: '$file.line', type: 'text' },
    };
    const { records } = await readOn('2027-01-02', 'a;b\nx;y\n', { decimal: ',', date_format: 'DD/MM/YY', columns });
    assert.deepEqual(records, [{ a: 'x', b: 'y', rate: 1.25, live: true, note: null, day: '2027-01-02', line: '2' }]);
  });

  it('keeps a constant as it is written in YAML, through a merge too', async () => {
    const path = join(scratchFolder('constants'), 'quayside.yaml');
    const written = ['007', '1.50', '2027-01-02', 'true', '1e3', '0x1F', '12345678901234567890'];
    const columns = written.map((value, at) => `c${at}: { value: ${value} }`).join(', ');
    const feeds = `{ one: &one { match: a.csv, columns: { ${columns} } }, two: { <<: *one, match: b.csv } }`;
    await writeFile(path, `sources:\n  acme:\n    folder: { directory: /in }\n    feeds: ${feeds}\n`);
    const [source] = (await loadConfigFile(path, {})).sources;
    const values = ({ columns: loaded }) => Object.values(loaded).map(({ value }) => value);
    assert.deepEqual(Object.values(source.feeds).map(values), [written, written]);
  });

  it('does not let them fill an empty key, and finds the key of a damaged row', async () => {
    const settings = { key: ['supplier', 'sku'], columns: { supplier: { value: 'acme' } } };
    const table = await read('sku,qty\n1,5\n,6\n3,7,8\n', settings);
    assert.deepEqual([table.errors[0].reason, table.badKeys], ['the key ("sku") has no value', ['acme\x1f3']]);
    const tree = await read('[{"sku":"1"},{"qty":6}]', settings);
    assert.equal(tree.errors[0].reason, 'the key ("sku") has no value');
  });

  it('takes a key that is made of facts alone', async () => {
    const { index } = await readOn('2027-01-02', 'a,b\nx,y\nx,y\n', { key: ['file', 'line'], columns: FACTS });
    assert.deepEqual(
      index.map(([key]) => key),
      ['a.txt\x1f2', 'a.txt\x1f3'],
    );
  });

  it('counts a fact as a change only in the key, and a constant always', async () => {
    const fingerprint = async (date, content, value, key) =>
      (await readOn(date, content, { key, columns: { ...FACTS, supplier: { value } } }, `${date}.csv`)).index[0][1];
    const first = await fingerprint('2027-01-02', 'a,b\nx,y\n', 'acme');
    assert.equal(await fingerprint('2027-01-03', 'a,b\n\nx,y\n', 'acme'), first);
    assert.notEqual(await fingerprint('2027-01-02', 'a,b\nx,y\n', 'other'), first);
    assert.deepEqual(ignoredFields({ key: ['Day'], ignore: ['b', 'line'], columns: FACTS }), ['b', 'line', 'file']);
  });

  it('declares the line as a number, for queries and targets', () =>
    assert.equal(feedSchema.parse({ columns: FACTS }).columns.line.type, 'number'));

  it('refuses the date of a file that has none', () =>
    assert.rejects(read('a,b\nx,y\n', { columns: FACTS }), /"day" is from \$file.date, but the file has no date/));

  const refused = [
    [{ value: 'a', from: 'b' }, /either `value` or `from`/],
    [{ from: '$file.size' }, /one of \$file.name, \$file.date, \$file.line/],
    [{ from: '$file.line', type: 'date' }, /only be text or number/],
    [{ value: '1,234', type: 'number' }, /a number such as/],
    [{ value: '01/02/2027', type: 'date' }, /a date such as/],
    [{ value: '2027-02-30', type: 'date' }, /not a date/],
    [{ value: '', required: true }, /has no value/],
  ];
  for (const [column, cause] of refused) {
    it(`refuses ${JSON.stringify(column)}`, () =>
      assert.match(feedSchema.safeParse({ columns: { c: column } }).error.issues[0].message, cause));
  }
});
