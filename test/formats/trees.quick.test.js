import assert from 'node:assert/strict';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { zipOf } from '#dist/test/support/office-files.js';
import { read } from '#dist/test/support/read-file.js';

describe('XML', () => {
  it('gives each field one shape across the file, however late it shows', async () => {
    const plain = '<offer id="01"><tag>a</tag><pay>5</pay><text>Hi</text></offer>';
    const last =
      '<Offer id="02"><TAG>a</TAG><tag>b</tag><pay unit="EUR">6</pay><text>A <b>bold</b><br/> &amp; B</text></Offer>';
    const { records } = await read(`<offers>${plain.repeat(3000)}${last}</offers>`);
    assert.deepEqual(
      [records[0], records[3000]],
      [
        { '@id': '01', tag: ['a'], pay: { '#text': '5' }, text: 'Hi' },
        { '@id': '02', tag: ['a', 'b'], pay: { '@unit': 'EUR', '#text': '6' }, text: 'A <b>bold</b><br/> &amp; B' },
      ],
    );
  });

  it('follows its declared encoding, dotted paths and `lists`', async () => {
    const xml =
      '\n<?xml version="1.0" encoding="ISO-8859-1"?>\n<x:feed xmlns:x="u"><title>T</title><x:job><at><city>\n <![CDATA[Forlì]]>\n</city></at><tag>a</tag></x:job></x:feed>';
    const { records } = await read(Buffer.from(xml, 'latin1'), {
      records: 'job',
      key: 'at.city',
      lists: 'tag',
      columns: { town: { from: 'AT.City' } },
    });
    assert.deepEqual(records, [{ at: { city: 'Forlì' }, tag: ['a'], town: 'Forlì' }]);
  });

  it('says what XML does not allow', async () => {
    await assert.rejects(read('<a><b>&nbsp;</b></a>'), /has no &nbsp;/);
    for (const text of ['&#1;', '\x01']) await assert.rejects(read(`<a><b>${text}</b></a>`), /no control characters/);
  });

  it('tells an empty feed from a wrong `records`', async () => {
    assert.deepEqual((await read('<offers/>', { records: 'offer' })).records, []);
    await assert.rejects(
      read('<jobs><job><a/></job></jobs>', { records: 'offer' }),
      /It has "jobs.job". Set `records`/,
    );
    await assert.rejects(read('<r><a x="1"/><a x="2"/><b x="1"/><b x="2"/></r>'), /any of "r.a", "r.b"/);
    await assert.rejects(read('<offers>\n<offer><a>1</a></offer>'), /line 2: the XML is not well formed/);
  });
});

describe('JSON', () => {
  it('keeps digits and order, and finds the records', async () => {
    const record = '{"b":1.10,"2":12345678901234567890,"__proto__":null}';
    for (const file of [`[${record}]`, `{"n":1,"data":{"items":[\r\n${record}]}}`, record])
      assert.equal((await read(file)).text, `[\n${record}\n]\n`);
    await assert.rejects(read('{"a":[{}],"b":[{}]}'), /Name one with `records`/);
    await assert.rejects(read('[{"a":1},\n{"a":'), /line 2: .*cut short/);
  });

  it('loses only the damaged line of JSON Lines', async () => {
    const { records, errors } = await read('{"a":1}\r\n\n{"a":\n5\n{"a":1,"a":2}\n{"A":3}', {}, 'a.jsonl');
    assert.deepEqual(
      [records, errors.map(({ line }) => line)],
      [
        [{ a: 1 }, { a: 3 }],
        [3, 4, 5],
      ],
    );
  });

  it('agrees with JSON.parse, wherever a chunk ends', async () => {
    const property = fc.asyncProperty(
      fc.array(fc.jsonValue({ stringUnit: 'binary', maxDepth: 4 })),
      fc.nat(200),
      async (values, shift) => {
        const text = JSON.stringify(
          ['x'.repeat(2 ** 18 - shift), ...values].map((value) => ({ value })),
          null,
          shift % 2,
        );
        assert.deepEqual((await read(text)).records, JSON.parse(text));
      },
    );
    await fc.assert(property, { seed: 4, numRuns: 100 });
  });
});

describe('the limits', () => {
  const claimingGigabytes = (zip) => {
    // The entry's method and inflated size, in the archive's directory.
    zip.writeUInt16LE(8, zip.lastIndexOf('a.csv') - 36);
    zip.writeUInt32LE(4e9, zip.lastIndexOf('a.csv') - 22);
    return zip;
  };
  const tenfoldEntities = (levels) =>
    Array.from({ length: levels }, (_, level) => `<!ENTITY e${level + 1} "${`&e${level};`.repeat(10)}">`).join('');
  const beyond = {
    'a gzip bomb': [
      () => gzipSync(Buffer.concat(Array(1000).fill(gzipSync(Buffer.alloc(1e7, 'a'))))),
      /inflates to more than/,
    ],
    'a zip bomb': [() => claimingGigabytes(zipOf({ 'a.csv': 'a' })), /inflates to more than/],
    'archives within archives': [() => gzipSync(gzipSync(gzipSync(gzipSync('a')))), /more than 3 times over/],
    'entity expansion': [() => `<!DOCTYPE a [<!ENTITY e0 "ha">${tenfoldEntities(12)}]><a>&e12;</a>`, /entities expand/],
    'deep XML': [() => '<a>'.repeat(1e5), /64 levels/],
    'deep JSON': [() => '[{"a":'.repeat(1e5), /64 levels/],
    'an endless row': [() => `a,b\n${'x'.repeat(17e6)}`, /longer than 16 MB/],
    'endless columns': [() => 'a,'.repeat(1e5), /16384 columns/],
  };
  for (const [what, [make, message]] of Object.entries(beyond))
    it(`refuse ${what}`, () => assert.rejects(read(make()), { type: 'BadData', message }));
});
