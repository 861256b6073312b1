import assert from 'node:assert/strict';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { workbookOf, zipOf } from '#dist/test/support/office-files.js';
import { read } from '#dist/test/support/read-file.js';

const CLEAN = 'sku,name,qty\n001,Café,2\n002,NA,\n';
const RECORDS = [
  { sku: '001', name: 'Café', qty: '2' },
  { sku: '002', name: 'NA', qty: '' },
];
const CELLS = [
  ['sku', 'name', 'qty'],
  ['001', 'Café', 2],
  ['002', 'NA'],
];

describe('a table', () => {
  const savedAs = {
    'semicolons and CRLF': CLEAN.replaceAll(',', ';').replaceAll('\n', '\r\n'),
    'tabs and CR': CLEAN.replaceAll(',', '\t').replaceAll('\n', '\r'),
    'bars, and no last line end': CLEAN.replaceAll(',', '|').trim(),
    'a space after each separator': 'sku, name, qty\n001, "Café", 2\n002, NA, \n',
    'a title': `Export 2027\n\n${CLEAN}`,
    'a padded title and comments': `# from: a, b\nStock,,\n,,\n${CLEAN}`,
    "Excel's separator line": `sep=;\n${CLEAN.replaceAll(',', ';')}`,
    'blank rows, and a DOS end': 'sku,name,qty\n\n001,Café,2\n  \n002,NA,\n,,\n\x1a',
    'a separator at the end of each row': CLEAN.replaceAll('\n', ',\n'),
    'its header twice': 'sku,name,qty\n001,Café,2\nsku,name,qty\n002,NA,\n',
    'UTF-16 with a mark': Buffer.from(`\uFEFF${CLEAN}`, 'utf16le'),
    gzip: gzipSync(CLEAN),
    'a zip made on a Mac': zipOf({ 'a.csv': CLEAN, '__MACOSX/._a.csv': 'x' }),
    'a workbook': workbookOf({ Data: CELLS }),
    'a workbook with notes first, a title and an empty column': workbookOf({
      Notes: [['Read me first']],
      Data: [[null, 'Stock'], [], ...CELLS.map((row) => [null, ...row])],
    }),
  };
  for (const [how, content] of Object.entries(savedAs)) {
    it(`gives the same records with ${how}`, async () => {
      for (const settings of [{}, { key: 'sku' }]) {
        const { records, errors } = await read(content, settings);
        assert.deepEqual([records, errors], [RECORDS, []]);
      }
    });
  }

  const refused = [
    ['a;b,c\n1;2,3\n', {}, /Set `separator`/],
    ['Details,,Values\nsku,name,qty\n1,a,2\n', {}, /Set `header_row`/],
    [Buffer.from('a,b\nCafé,1\n', 'latin1'), {}, /not valid UTF-8. Set `encoding`/],
    ['a,b\n1,"open\n2,3\n', {}, /line 2: a quote is never closed/],
    [CLEAN, { key: 'id' }, /no column "id". The columns are "sku", "name", "qty"/],
    ['<!DOCTYPE html><html>Sign in</html>', {}, /web page/],
    [zipOf({ 'a.csv': CLEAN, 'b.csv': CLEAN }), {}, /Name the one to read with `entry`/],
    [gzipSync(CLEAN).subarray(0, 30), {}, /cut short/],
    [savedAs['a workbook'], { sheet: 'Stock' }, /no sheet "Stock", only "Data"/],
  ];
  for (const [content, settings, message] of refused)
    it(`is refused with ${RegExp(message).source}`, () =>
      assert.rejects(read(content, settings), { type: 'BadData', message }));

  it('reports bad rows by their line, and goes on', async () => {
    const { records, errors } = await read(
      'Export\n\nsku;name;qty\n\n1;"a\nb";2\n2;b\n3;c;4;5\n4;"d" e;6\n5;e;7\nTotal;;9\n',
    );
    assert.deepEqual(
      records.map(({ sku }) => sku),
      ['1', '5'],
    );
    assert.deepEqual(
      errors.map(({ line }) => line),
      [7, 8, 9, 11],
    );
    assert.match((await read('name,weight\n,kg\na,1\nb,2\n')).errors[0].reason, /units/);
  });

  it('takes a quoted cell that looks like rows for prose, if another one is prose', async () => {
    const { records } = await read('id,text\n1,"one\n2,5 kg"\n3,"two\nlines"\n');
    assert.deepEqual(
      records.map(({ text }) => text),
      ['one\n2,5 kg', 'two\nlines'],
    );
  });

  it('keeps names that mean something to JavaScript, in their order', async () => {
    const { text } = await read('b,2,__proto__,b,\nx,y,z,w,v\n');
    assert.equal(text, '[\n{"b":"x","2":"y","__proto__":"z","b_2":"w","column_5":"v"}\n]\n');
  });

  it('reads any cells back as they were written, wherever a chunk ends', async () => {
    const cell = fc.string({ unit: fc.constantFrom('a', ' ', '"', ',', ';', '\n', '\r', '\t', '\\', 'é', '😀', '\0') });
    const cases = fc.tuple(
      fc.array(fc.tuple(cell, cell), { minLength: 1 }),
      fc.constantFrom(',', ';', '\t'),
      fc.constantFrom('\n', '\r\n', '\r'),
      fc.nat(80),
    );
    const property = fc.asyncProperty(cases, async ([cells, separator, end, shift]) => {
      const rows = [['x'.repeat(2 ** 18 - 100 + shift), ''], ...cells].map(([a, b], id) => ({ id: `r${id}`, a, b }));
      const quote = (text) => (/^[aéx\\\d]*$/.test(text) ? text : `"${text.replaceAll('"', '""')}"`);
      const lines = [['id', 'a', 'b'], ...rows.map(Object.values)].map((row) => row.map(quote).join(separator));
      assert.deepEqual((await read(lines.join(end), { key: 'id' })).records, rows);
    });
    await fc.assert(property, { seed: 4, numRuns: 100 });
  });
});

describe('a typed column', () => {
  it('gives the same records and fingerprints from the bytes of a cell as from a text', async () => {
    const number = fc.stringMatching(/^-?(0|00|10|7|123)(\.(0|50|000|125|1200)?)?$/);
    const date = fc.stringMatching(/^(0000|0999|2024|2100|9999)-(00|02|04|12|13|1)-(00|01|28|29|30|31|32)$/);
    const settings = { key: 'id', decimal: '.', columns: { n: { type: 'number' }, d: { type: 'date' } } };
    const property = fc.asyncProperty(fc.array(fc.tuple(number, date)), async (given) => {
      const rows = [['1', '2027-01-31'], ...given].map(([n, d], id) => ({ id: `r${id}`, n, d }));
      const csv = await read(`id,n,d\n${rows.map(({ id, n, d }) => `${id},${n},"${d}"\n`).join('')}`, settings);
      // A space keeps each value from the quick way.
      const json = await read(JSON.stringify(rows.map(({ id, n, d }) => ({ id, n: ` ${n}`, d: ` ${d}` }))), settings);
      const factsOf = ({ text, index }) => ({ text, index: index.map((entry) => entry.slice(0, 2)) });
      assert.deepEqual(factsOf(csv), factsOf(json));
    });
    await fc.assert(property, { seed: 4, numRuns: 60 });
  });

  const typed = async (type, cells, settings) => {
    const { text, errors } = await read(`id|v\n${cells.map((cell, id) => `${id}|${cell}\n`).join('')}`, {
      columns: { v: { type } },
      ...settings,
    });
    return [
      ...[...text.matchAll(/"v":"?(.*?)"?}/g)].map(([, value]) => value),
      ...errors.map(({ line }) => `bad ${line}`),
    ];
  };

  it('reads numbers in any spelling, with every digit', async () => {
    const spellings = ['1.234,56', '"1,234.56"', '1\u00a0234,560', "1'234.56", '1.23456E3', ' +01234.56 '];
    assert.deepEqual(new Set(await typed('number', spellings)), new Set(['1234.56']));
    assert.deepEqual(
      await typed('number', ['(5)', '5-', '−5', '-0.0', '12345678901234567890.10', '', '1,2,3', 'n/a']),
      ['-5', '-5', '-5', '0', '12345678901234567890.1', 'null', 'bad 8', 'bad 9'],
    );
  });

  it('reads dates in any spelling', async () => {
    const spellings = [
      '31/01/2027',
      '2027-01-31',
      '1/31/2027',
      '31.1.2027',
      '31 Jan 2027',
      'January 31, 2027',
      '20270131',
      '31 gennaio 2027',
    ];
    assert.deepEqual(new Set(await typed('date', spellings)), new Set(['2027-01-31']));
    assert.deepEqual(
      await typed('date', ['2027-01-31 1:30 PM', '2027-01-31T00:30:00.50+01:00', '30/02/2027', '31/01/27']),
      ['2027-01-31T13:30:00', '2027-01-31T00:30:00.5+01:00', 'bad 4', 'bad 5'],
    );
  });

  it('never guesses: another value of the column, however late, or a setting decides', async () => {
    await assert.rejects(typed('date', ['01/02/2027']), /line 2: "01\/02\/2027" .* Set `date_format`/);
    await assert.rejects(typed('date', ['13/01/2027', '01/13/2027', '01/02/2027']), /both spellings/);
    await assert.rejects(typed('number', ['1.234']), /Set `decimal`/);
    assert.equal((await typed('date', [...Array(5000).fill('01/02/2027'), '01/13/2027']))[0], '2027-01-02');
    assert.deepEqual(await typed('number', ['1.234', '2,5']), ['1234', '2.5']);
    assert.deepEqual(await typed('date', ['01/02/27'], { date_format: 'DD/MM/YY' }), ['2027-02-01']);
    assert.deepEqual(await typed('number', ['1.234', '2.5'], { decimal: ',' }), ['1234', 'bad 3']);
  });

  it("takes a workbook's numbers and dates as what they are", async () => {
    const rows = [
      ['Net price', 'at', 'ok'],
      [1.234, new Date('2027-02-01T00:00:00Z'), true],
      [0.1 + 0.2, new Date('2027-02-01T06:30:00Z'), 'No'],
    ];
    const columns = { price: { from: 'net PRICE', type: 'number' }, ok: { type: 'boolean', required: true } };
    assert.deepEqual((await read(workbookOf({ Data: rows }), { columns })).records, [
      { price: 1.234, at: '2027-02-01', ok: true },
      { price: 0.3, at: '2027-02-01T06:30:00', ok: false },
    ]);
  });
});
