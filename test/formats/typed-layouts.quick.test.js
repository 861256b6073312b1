import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import { DuckDBInstance } from '@duckdb/node-api';
import * as XLSX from '@e965/xlsx';
import fc from 'fast-check';
import { writeParts } from '#dist/formats/firehose/write-parts.js';
import { columnTypeOf } from '#dist/formats/parquet/table.js';
import { read } from '#dist/test/support/read-file.js';
import { scratchFolder } from '#dist/test/support/scratch.js';
import {
  decimalOf,
  filesOf,
  formatOf,
  instants,
  int64,
  lineOf,
  orNull,
  SEED,
  textOf,
  wholeNumbers,
  ZONES,
} from './layout-support.js';

const TYPES = {
  id: { kind: 'integer' },
  text: { kind: 'text' },
  price: { kind: 'decimal', precision: 18, scale: 2 },
  wide: { kind: 'decimal', precision: 38, scale: 10 },
  ratio: { kind: 'float' },
  flag: { kind: 'boolean' },
  day: { kind: 'date' },
  local: { kind: 'timestamp' },
  at: { kind: 'instant' },
};
const [FIELDS, types] = [Object.keys(TYPES), Object.values(TYPES)];
const times = fc.integer({ min: Date.parse('0001-01-01'), max: Date.parse('9999-12-31') });
const rows = fc.array(
  fc.record({
    id: orNull(int64),
    text: orNull(textOf('a', 'é', '😀', '=', '0', '7', ' ', '<', '&', '&amp;', '"', '\n', '\t', '_x0041_', '_')),
    price: orNull(wholeNumbers(1n - 10n ** 18n, 10n ** 18n - 1n)),
    wide: orNull(wholeNumbers(1n - 10n ** 38n, 10n ** 38n - 1n)),
    ratio: orNull(fc.double().map((number) => number + 0)),
    flag: orNull(fc.boolean()),
    day: orNull(times.map((ms) => new Date(ms).toISOString().slice(0, 10))),
    local: orNull(
      fc
        .tuple(times, fc.constantFrom('', '001'))
        .map(([ms, micros]) => new Date(ms).toISOString().replace('Z', micros)),
    ),
    at: orNull(instants),
  }),
  { maxLength: 40, size: 'max' },
);
const orNone = (value, show) => (value === null ? null : show(value));
const lineFor = ({ id, price, wide, ratio, ...others }) =>
  lineOf({
    id,
    price: orNone(price, (units) => decimalOf(units, 2)),
    wide: orNone(wide, (units) => decimalOf(units, 10)),
    ratio: orNone(ratio, (number) => (Number.isFinite(number) ? number : `"${number}"`)),
    ...Object.fromEntries(Object.entries(others).map(([name, value]) => [name, JSON.stringify(value)])),
  });

async function unpacked(file, table, options) {
  const files = await filesOf(file, FIELDS, table.map(lineFor), { keepsEmpty: true, ...options });
  for (const { length } of files) assert.ok(length <= file.limitBytes);
  return file.gzip ? files.map((bytes) => gunzipSync(bytes)) : files;
}

describe('a Parquet file', () => {
  const PARQUET = { extension: 'parquet' };
  const folder = scratchFolder();
  let instance, db;
  let count = 0;
  before(async () => {
    instance = await DuckDBInstance.create(':memory:', { threads: '1', autoinstall_known_extensions: 'false' });
    db = await instance.connect();
  });
  after(() => [db, instance].forEach((one) => one.closeSync()));

  async function query(files, select = '*') {
    const paths = files.map((bytes) => (writeFileSync(`${folder}/${++count}`, bytes), `'${folder}/${count}'`));
    const result = await db.runAndReadAll(`SELECT ${select} FROM read_parquet([${paths.join()}])`);
    return { types: result.columnTypes().map(String), names: result.columnNames(), rows: result.getRows() };
  }
  const asText = ({ types, rows }) => ({ types, rows: rows.map((row) => row.map((value) => orNone(value, String))) });

  it('gives DuckDB every value, in its type', async () => {
    let splits = 0;
    const settings = fc.record({ gzip: fc.boolean(), limitBytes: fc.constantFrom(6_000, 1e8) });
    const property = fc.asyncProperty(settings, rows, async (file, table) => {
      const files = await unpacked({ ...PARQUET, ...file }, table, { types });
      if (files.length > 1) splits++;
      const found = await query(files);
      assert.deepEqual(found.names, FIELDS);
      assert.equal(
        found.types.join(),
        'BIGINT,VARCHAR,DECIMAL(18,2),DECIMAL(38,10),DOUBLE,BOOLEAN,DATE,TIMESTAMP,TIMESTAMP WITH TIME ZONE',
      );
      assert.deepEqual(
        found.rows.map((row) => row.map((value) => value?.value ?? value?.days ?? value?.micros ?? value)),
        table.map(({ id, text, price, wide, ratio, flag, day, local, at }) => [
          id,
          text,
          price,
          wide,
          ratio,
          flag,
          orNone(day, () => Date.parse(day) / 86_400_000),
          orNone(local, () => BigInt(Date.parse(`${local.slice(0, 23)}Z`)) * 1000n + BigInt(local.slice(23))),
          orNone(at, () => BigInt(at.toMillis()) * 1000n),
        ]),
      );
    });
    await fc.assert(property, { ...SEED, numRuns: 40 });
    assert.ok(splits > 5);
  });

  it('has the type that holds all values of a column, if none is given', async () => {
    const columns = {
      whole: ['BIGINT', ['9223372036854775807', '1e2'], ['9223372036854775807', '100']],
      large: ['DECIMAL(38,0)', ['9223372036854775808', '-1']],
      price: ['DECIMAL(38,3)', ['1', '-2.125'], ['1.000', '-2.125']],
      long: ['VARCHAR', [`1${'0'.repeat(30)}`, '0.123456789']],
      huge: ['VARCHAR', ['1', '1E+400']],
      flag: ['BOOLEAN', ['true', 'null'], ['true', null]],
      mixed: ['VARCHAR', ['1.10', '"007"'], ['1.10', '007']],
      nested: ['VARCHAR', ['{"a": [1.0]}', '""'], ['{"a":[1.0]}', '']],
      none: ['VARCHAR', ['null', 'null'], [null, null]],
    };
    const lines = [0, 1].map((row) =>
      lineOf(Object.fromEntries(Object.entries(columns).map(([name, [, given]]) => [name, given[row]]))),
    );
    assert.deepEqual(asText(await query(await filesOf(PARQUET, Object.keys(columns), lines))), {
      types: Object.values(columns).map(([type]) => type),
      rows: [0, 1].map((row) => Object.values(columns).map(([, given, expected = given]) => expected[row])),
    });
  });

  it("takes a column's type from the schema first, and then from the input", async () => {
    const schema = [
      { name: 'price', from: 'a', type: 'decimal', scale: 2 },
      { name: 'a' },
      { name: 'day', from: 'b', date_format: 'DDMMYY' },
      ...['b', 'c', 'd', 'e'].map((name) => ({ name })),
    ];
    const given = [
      columnTypeOf({ type: 'string' }),
      columnTypeOf({ type: 'date' }),
      { kind: 'decimal' },
      { kind: 'binary' },
      columnTypeOf({ type: 'decimal(5, 1)' }),
    ];
    const line = '{"a":"012.5","b":"2027-01-02","c":7,"d":"QUI=","e":-1234.5}';
    assert.deepEqual(
      asText(await query(await filesOf({ ...PARQUET, schema }, ['a', 'b', 'c', 'd', 'e'], [line], { types: given }))),
      {
        types: ['DECIMAL(38,2)', 'VARCHAR', 'VARCHAR', 'DATE', 'DECIMAL(38,0)', 'BLOB', 'DECIMAL(5,1)'],
        rows: [['12.50', '012.5', '020127', '2027-01-02', '7', 'AB', '-1234.5']],
      },
    );
  });

  it('finds the type of a nested field, and holds a constant as text, as a workbook does', async () => {
    const schema = [
      { name: 'qty', from: 'item.qty' },
      { name: 'item', value: '007' },
    ];
    const write = (file) =>
      filesOf({ ...file, schema }, ['item'], ['{"item":{"qty":5}}'], { types: [{ kind: 'json' }] });
    assert.deepEqual(asText(await query(await write(PARQUET))), { types: ['BIGINT', 'VARCHAR'], rows: [['5', '007']] });
    const [sheet] = Object.values(XLSX.read((await write({ extension: 'xlsx' }))[0]).Sheets);
    assert.deepEqual(XLSX.utils.sheet_to_json(sheet), [{ qty: 5, item: '007' }]);
  });

  it('can be read with no columns, and with rows for several threads and row groups', async () => {
    assert.deepEqual((await query(await filesOf(PARQUET, [], [], { keepsEmpty: true }))).rows, []);
    const lines = Array.from(
      { length: 40_000 },
      (_, n) => `{"n":${n},"odd":${n % 2 === 1},"text":"${'x'.repeat(900)}"}`,
    );
    const found = await query(
      await filesOf(PARQUET, ['n', 'odd', 'text'], lines),
      'count(*), sum(n) FILTER (odd), sum(strlen(text))',
    );
    assert.deepEqual(found.rows, [[40_000n, 400_000_000n, 36_000_000n]]);
  });
});

describe('a workbook', () => {
  const WORKBOOK = { extension: 'xlsx' };
  function cellsOf(file) {
    const sheet = XLSX.read(file, { dense: true, cellNF: true }).Sheets.Sheet1;
    const { r, c } = XLSX.utils.decode_range(sheet['!ref']).e;
    return Array.from({ length: r + 1 }, (_, row) =>
      Array.from({ length: c + 1 }, (_, column) => sheet['!data'][row]?.[column]),
    );
  }
  const valuesOf = (row) => row.map((cell) => cell?.v ?? null);
  const asNumber = (digits) =>
    digits.replace(/(\.\d*?)0+$/, '$1').replace(/^[-0.]+|\./g, '').length <= 15 ? Number(digits) : digits;
  const clockOf = ({ v }) => new Date(Math.round((v - 25_569) * 86_400_000)).toISOString().slice(0, -1);

  it('gives SheetJS every value: as a number or a date where a cell holds it exactly, and else as text', async () => {
    const seen = { splits: 0, ambiguous: 0 };
    const settings = fc.record({
      gzip: fc.boolean(),
      header: fc.boolean(),
      timezone: fc.constantFrom(...ZONES),
      limitBytes: fc.constantFrom(8_000, 1e8),
    });
    const property = fc.asyncProperty(settings, rows, async (file, table) => {
      fc.pre(file.header || table.length > 0);
      const sheets = (await unpacked({ ...WORKBOOK, ...file }, table, { types })).map(cellsOf);
      if (sheets.length > 1) seen.splits++;
      if (file.header) for (const sheet of sheets) assert.deepEqual(valuesOf(sheet.shift()), FIELDS);
      assert.equal(sheets.flat().length, table.length);
      for (const [index, cells] of sheets.flat().entries()) {
        const { id, text, price, wide, ratio, flag, day, local, at } = table[index];
        const [number, ...clocks] = [cells[4], ...cells.slice(6)];
        assert.ok(cells.every((cell) => cell?.f === undefined));
        assert.deepEqual(valuesOf([...cells.slice(0, 4), cells[5]]), [
          orNone(id, () => asNumber(String(id))),
          text,
          orNone(price, () => asNumber(decimalOf(price, 2))),
          orNone(wide, () => asNumber(decimalOf(wide, 10))),
          flag,
        ]);
        assert.equal(number ? Number(number.v) : null, ratio);
        const there = at && at.setZone(file.timezone);
        const isAmbiguous = there?.getPossibleOffsets().length > 1;
        if (isAmbiguous) seen.ambiguous++;
        assert.deepEqual(
          clocks.map((cell) => (cell?.t === 'n' ? { clock: clockOf(cell) } : (cell?.v ?? null))),
          [
            orNone(day, () => (day < '1900-03' ? day : { clock: `${day}T00:00:00.000` })),
            orNone(local, () =>
              local < '1900-03' || (local.length > 23 && (local > '2079-06-05' || local.includes('T23:59:59.999')))
                ? local
                : { clock: local.slice(0, 23) },
            ),
            orNone(at, () => (isAmbiguous ? at.toISO() : { clock: there.toISO({ includeOffset: false }) })),
          ],
        );
      }
    });
    await fc.assert(property, { ...SEED, numRuns: 40 });
    assert.ok(seen.splits > 3 && seen.ambiguous > 3, JSON.stringify(seen));
  });

  it('keeps text as text, shows numbers as they were sent, and can be read by a feed', async () => {
    const message = '{"a":"=1+1","b":"007","c":"2027-01-02","d":12.50,"e":8001234567890,"f":{"x":1},"g":"a\\rb"}';
    const [file] = await filesOf(WORKBOOK, 'abcdefg'.split(''), [message]);
    assert.deepEqual(
      cellsOf(file)[1].map(({ t, w }) => `${t} ${w}`),
      ['s =1+1', 's 007', 's 2027-01-02', 'n 12.50', 'n 8001234567890', 's {"x":1}', 's a\rb'],
    );
    const { records } = await read(file, {}, 'file.xlsx');
    assert.deepEqual([records.length, records[0].a, records[0].b], [1, '=1+1', '007']);
  });

  it('keeps the last microsecond of a day out of the next day', async () => {
    const [file] = await filesOf(
      { ...WORKBOOK, schema: [{ name: 'a', type: 'timestamp' }] },
      [],
      ['{"a":"2027-01-02T23:59:59.999999"}'],
    );
    assert.deepEqual(valuesOf(cellsOf(file)[1]), ['2027-01-02T23:59:59.999999']);
  });

  it('starts a new part when a sheet is full', async () => {
    const chunks = [1_048_575, 2].map((count) => Buffer.from('{}'.repeat(count)));
    const counts = [];
    for await (const part of writeParts(formatOf(WORKBOOK), ['a'], chunks)) counts.push(part.rows);
    assert.deepEqual(counts, [1_048_575, 2]);
  });
});
