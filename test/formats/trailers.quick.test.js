import assert from 'node:assert/strict';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { feedSchema } from '#dist/jobs/sources/feed-schema.js';
import { workbookOf } from '#dist/test/support/office-files.js';
import { read } from '#dist/test/support/read-file.js';

const TABLE = 'sku;price\nA1;0,10\nA2;1.000,20\n';
const RECORDS = [
  { sku: 'A1', price: '0,10' },
  { sku: 'A2', price: '1.000,20' },
];
const COUNTED = { trailer: 'TRAILER;{count}' };

describe('`trailer` and `preamble`', () => {
  const framed = {
    'a count': [`${TABLE}TRAILER;2\n`, COUNTED],
    'a padded count and no line end': [`${TABLE}TRAILER;000002`, COUNTED],
    "a spreadsheet's quotes and padding": [`${TABLE}"TRAILER";"2";;\r\n;;\r\n\x1a`, COUNTED],
    'a record type before the count': [`${TABLE}99000002\n`, { trailer: '99{count}' }],
    'any text and a total': [`${TABLE}T;2027-01-02;2;1000,30;x\n`, { trailer: 'T;*;{count};{sum:price};*' }],
    'a preamble that looks like a header': [`sku,price,day\n${TABLE}`, { preamble: 'sku,*' }],
    'a preamble with a stray quote and a count': [`H|"Acme|2\n${TABLE}`, { preamble: 'H|*|{count}' }],
    'a preamble that looks like XML': [`<HDR>\n${TABLE}END\n`, { preamble: '<HDR>', trailer: 'END' }],
    'a preamble and `header_row`': [`HDR\n${TABLE}`, { preamble: 'HDR', header_row: 2 }],
    'gzip and UTF-16': [gzipSync(Buffer.from(`\uFEFF${TABLE}TRAILER;2\n`, 'utf16le')), COUNTED],
    'JSON Lines': [
      `{"day":1}\n${RECORDS.map((record) => `${JSON.stringify(record)}\n`).join('')}{"rows":2,"sum":"1000,3"}\n`,
      { preamble: '{"day":*}', trailer: '{"rows":{count},"sum":"{sum:price}"}' },
    ],
  };
  for (const [name, [content, settings]] of Object.entries(framed)) {
    it(`are no records, with ${name}`, async () => {
      for (const keyed of [{}, { key: 'sku' }]) {
        const { records, errors } = await read(content, Object.assign(keyed, settings));
        assert.deepEqual({ records, errors }, { records: RECORDS, errors: [] });
      }
    });
  }

  const SUMMED = { trailer: 'END;{sum:price}' };
  const refused = [
    [TABLE, COUNTED, /its last line, "A2;1.000,20", is not the trailer "TRAILER;\{count\}". The file may be cut short/],
    [`${TABLE}TRAILER;`, COUNTED, /is not the trailer/],
    [`${TABLE}TRAILER;2\nA3;1\n`, COUNTED, /is not the trailer/],
    [`${TABLE}TRAILER;3\n`, COUNTED, /its trailer counts 3 rows, but the file has 2 rows/],
    ['TRAILER;3\n', COUNTED, /counts 3 rows, but the file has 0 rows/],
    [`${TABLE}END;1000,31\n`, SUMMED, /gives 1000,31 as the total of "price", but the rows add up to 1000.3\./],
    [`${TABLE}A3;5 EUR\nEND;1005,3\n`, SUMMED, /add up to 1000.3, without 1 value that cannot be read/],
    [`${TABLE}END;1000.3\n`, { ...SUMMED, decimal: ',' }, /not a number with that column's decimal mark/],
    [`${TABLE}END;0\n`, { trailer: 'END;{sum:qty}' }, /no column "qty" for \{sum:qty\}/],
    [TABLE, { preamble: 'HDR*' }, /its first line, "sku;price", is not the preamble/],
    [`HDR 1\n${TABLE}`, { preamble: 'HDR {count}' }, /its preamble counts 1 row, but the file has 2 rows/],
    ['HDR\n', { preamble: 'HDR' }, /it is empty/],
    ['<r><o><a>1</a></o></r>', COUNTED, /it is XML, and `trailer`/],
    [workbookOf({ Data: [['a'], [1]] }), COUNTED, /it is XLSX, and `trailer`/],
    [`${TABLE}${';x'.repeat(1500)}\n`, { trailer: `${'*;'.repeat(20)}*END` }, /is not the trailer/],
  ];
  for (const [content, settings, message] of refused)
    it(`refuse a file with ${RegExp(message).source}`, () =>
      assert.rejects(read(content, settings), { type: 'BadData', message }));

  it('count bad rows, but no blank row, repeated header or totals', async () => {
    const { records, errors } = await read(`${TABLE}\nsku;price\nA3;1;2\nTotal;9\nTRAILER;3\n`, COUNTED);
    assert.deepEqual({ records, lines: errors.map(({ line }) => line) }, { records: RECORDS, lines: [6, 7] });
  });

  it('make a version with no records of a trailer that says 0', async () => {
    for (const content of ['END;0;0,00\n', 'sku;price\nEND;0;0\n']) {
      const { records, errors } = await read(content, { key: 'sku', trailer: 'END;{count};{sum:price}' });
      assert.deepEqual({ records, errors }, { records: [], errors: [] });
    }
  });

  it("total a renamed column exactly, by the column's decimal mark", async () => {
    const columns = { amount: { from: 'Betrag', type: 'number', decimal: ',' } };
    const settings = { columns, trailer: 'END;{sum:amount}' };
    const content = 'id;Betrag\n1;9.007.199.254.740.993\n2;1.234\n3;0,1-\n4;\nEND;9007199254742226,90\n';
    assert.equal((await read(content, settings)).records.length, 4);
    assert.equal((await read('id;price\n1;1,250\n2;1,250\nEND;2,5\n', SUMMED)).records.length, 2);
    assert.equal(
      (await read('id,price\n1,12.5\nEND,12.5,2027,x\n', { trailer: 'END,{sum:price},*' })).records.length,
      1,
    );
  });

  it('let a whole file through and no cut one, wherever a chunk ends', async () => {
    const cases = fc.tuple(fc.array(fc.integer()), fc.constantFrom('\n', '\r\n', '\r'), fc.nat(120), fc.nat());
    const money = (cents) => (cents / 100).toFixed(2);
    const settings = { preamble: 'HDR,{count}', trailer: 'TRL,{sum:amount},{count},END', key: 'id' };
    const property = fc.asyncProperty(cases, async ([cents, end, shift, cut]) => {
      const rows = [`x,0,${'x'.repeat(2 ** 18 - 130 + shift)}`, ...cents.map((each, id) => `${id},${money(each)},`)];
      const trailer = `TRL,${money(cents.reduce((sum, each) => sum + each, 0))},${rows.length},END`;
      const content = [`HDR,${rows.length}`, 'id,amount,note', ...rows, trailer].join(end);
      assert.equal((await read(content + end, settings)).records.length, rows.length);
      await assert.rejects(read(content.slice(0, -1 - (cut % 200)), settings), /is not the trailer/);
    });
    await fc.assert(property, { seed: 4, numRuns: 60 });
  });

  it('are refused in the settings with unknown braces, or for a format that cannot have them', () => {
    const faults = [
      [{ trailer: 'END;{rows}' }, /only \{count\} and \{sum:FIELD\}/],
      [{ preamble: '{sum:}' }, /only \{count\}/],
      [{ trailer: 'END;{count' }, /only \{count\}/],
      [{ trailer: '{count}{sum:a}' }, /between two figures/],
      [{ trailer: 'END', format: 'xml' }, /only delimited text, fixed width and JSON Lines/],
    ];
    for (const [settings, message] of faults)
      assert.match(feedSchema.safeParse(settings).error.issues[0].message, message);
  });
});

describe('a last row in a feed without `trailer`', () => {
  const PARTS = 'sku|name|qty\nA1|Bolt|5\n';

  for (const last of ['TRAILER|1|', 'EOF||', 'END|3|5', 'TRL|20270102|1', 'Trailer|57|', 'T|1|', 'TRAILER|1']) {
    it(`is set aside if it is ${last}`, async () => {
      const { records, errors, facts } = await read(`${PARTS}${last}\n`, { key: 'sku' });
      assert.deepEqual(records, [{ sku: 'A1', name: 'Bolt', qty: '5' }]);
      assert.match(errors[0].reason, /looks like a trailer. Set `trailer`/);
      assert.deepEqual([facts.setAside, facts.unkeyed], [1, undefined]);
    });
  }

  const products = [
    `${PARTS}TRAILER|Boat trailer|1\n`,
    'sku|name|qty\nEND||\nA1|Bolt|5\n',
    'name,price\nBolt,5\nTrailer,1\n',
    'name,note,price\nBolt,M8,5\nTrailer,,1200\n',
    'currency,rate\nEUR,1\nTRL,1500000\n',
    'size,qty\nS,4\nT,1\n',
  ];
  for (const content of products) {
    it(`stays a record in ${JSON.stringify(content)}`, async () => {
      const { records, errors } = await read(content, { key: /\w+/.exec(content)[0] });
      assert.deepEqual({ records: records.length, errors }, { records: 2, errors: [] });
    });
  }

  it('is a record with `totals_row: keep`', async () => {
    assert.equal((await read(`${PARTS}END||\n`, { totals_row: 'keep' })).records.length, 2);
  });

  it('stays a bad row without a key if it is too short to have one', async () => {
    const { errors, facts } = await read('name|sku\nBolt|A1\nPin|A3\nTRAILER\n', { key: 'sku' });
    assert.deepEqual([facts.setAside, facts.unkeyed], [0, { count: 1, line: 4 }]);
    assert.match(errors[0].reason, /set `trailer`/);
  });
});
