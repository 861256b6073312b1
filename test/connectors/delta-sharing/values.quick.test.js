import assert from 'node:assert/strict';
import { copyFileSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { parse } from 'csv-parse/sync';
import fc from 'fast-check';
import { withDuckDb } from '#dist/formats/duckdb.js';
import { readParquet } from '#dist/formats/parquet/read-parquet.js';
import { scratchFolder } from '#dist/test/support/scratch.js';
import { dataFile, parquetOf, structOf } from '#dist/test/support/shared-table.js';

const PUBLIC = fileURLToPath(new URL('../../../../shared/data/parquet-testing/', import.meta.url));
const array = (elementType) => ({ type: 'array', elementType });
const map = (keyType, valueType) => ({ type: 'map', keyType, valueType });

function withFile(path, columns, partition, work) {
  const folder = scratchFolder('[odd] name');
  const { fields } = structOf(columns);
  const table = { id: 'id', columns: fields, partitionColumns: fields.filter(({ name }) => name in partition) };
  const copy = join(folder, 'copy.parquet');
  copyFileSync(path, copy);
  return withDuckDb({ folder, threads: 1 }, async (db) =>
    work(
      (await readParquet(db, [{ ...dataFile(copy), table, partitionValues: new Map(Object.entries(partition)) }]))[0],
    ),
  );
}

const linesOf = (path, columns, partition = {}) =>
  withFile(path, columns, partition, async (file) => (await text(file.rows())).split('\n').slice(0, -1));

/** The JSON text of each value of a column `v`. */
const valuesIn = (lines) => lines.map((line) => line.slice('{"v":'.length, -1));
const written = async (type, sqlType, ...values) => {
  const rows = values.map((value) => `(CAST(${value} AS ${sqlType}))`);
  return valuesIn(await linesOf((await parquetOf(`FROM (VALUES ${rows.join()}) AS t(v)`)).path, { v: type }));
};

describe('parquet values', () => {
  const CASES = [
    ['long', 'BIGINT', { "'-9223372036854775808'": '-9223372036854775808', '9007199254740993': '9007199254740993' }],
    ['decimal(5,2)', 'DECIMAL(5,2)', { '1.10': '1.10', '-0.05': '-0.05' }],
    ['decimal(2,2)', 'DECIMAL(2,2)', { 0.05: '0.05', '-0.50': '-0.50', '0.00': '0.00' }],
    ['decimal(38,6)', 'DECIMAL(38,6)', { [`'${'9'.repeat(32)}.000010'`]: `${'9'.repeat(32)}.000010` }],
    ['float', 'FLOAT', { 1.1: '1.1', "'nan'": '"NaN"', "'3.4e38'": '3.4e+38' }],
    ['double', 'DOUBLE', { "'inf'": '"Infinity"', "'-inf'": '"-Infinity"', "'5e-324'": '5e-324', "'-0.0'": '-0.0' }],
    ['boolean', 'BOOLEAN', { true: 'true' }],
    ['string', 'VARCHAR', { [`'é"\\' || chr(10) || chr(0)`]: String.raw`"é\"\\\n\u0000"`, "''": '""' }],
    ['string', 'JSON', { "'1.10'": '"1.10"' }],
    ['binary', 'BLOB', { "'\\xFB\\x00'": '"fb00"' }],
    ['date', 'DATE', { "'0001-01-01'": '"0001-01-01"', "'0002-03-04 (BC)'": '"-0001-03-04"' }],
    [
      'timestamp',
      'TIMESTAMPTZ',
      { "'2027-01-02 03:04:05.000001+01'": '"2027-01-02T02:04:05.000001Z"', "'9999-12-31'": '"9999-12-31T00:00:00Z"' },
    ],
    [
      'timestamp_ntz',
      'TIMESTAMP',
      { "'1500-01-02 03:04:05.5'": '"1500-01-02T03:04:05.5"', "'0001-12-31 (BC) 01:00:00'": '"0000-12-31T01:00:00"' },
    ],
    ['timestamp', 'TIMESTAMP_MS', { "'1969-12-31 23:59:59.999'": '"1969-12-31T23:59:59.999Z"' }],
    ['timestamp', 'TIMESTAMP_NS', { "'1969-12-31 23:59:59.999999999'": '"1969-12-31T23:59:59.999999999Z"' }],
    ['timestamp', 'TIMESTAMPTZ_NS', { "'2027-01-02 03:04:05.123456789+00'": '"2027-01-02T03:04:05.123456789Z"' }],
    [array('decimal(5,2)'), 'DECIMAL(5,2)[]', { '[1.10, NULL]': '[1.10,null]', '[]': '[]' }],
    [map('date', array('float')), 'MAP(DATE, FLOAT[])', { "MAP {'2027-01-02': [1.1]}": '{"2027-01-02":[1.1]}' }],
    [map(array('string'), 'long'), 'MAP(VARCHAR[], BIGINT)', { "MAP {['a']: 1}": String.raw`{"[\"a\"]":1}` }],
    [
      structOf({ 'b"': 'binary', added: 'long', A: 'long' }),
      'STRUCT(a BIGINT, "b""" BLOB)',
      { [`{'a': 1, 'b"': 'x'}`]: String.raw`{"b\"":"78","added":null,"A":1}` },
    ],
  ];
  for (const [type, sqlType, values] of CASES) {
    it(`loses nothing of ${JSON.stringify(sqlType)}`, async () => {
      assert.deepEqual(await written(type, sqlType, ...Object.keys(values), 'NULL'), [
        ...Object.values(values),
        'null',
      ]);
    });
  }

  it('reads back any double, float, decimal and text as it was', async () => {
    const sample = (arbitrary) => fc.sample(arbitrary, { seed: 5, numRuns: 300 });
    const quoted = (values) => values.map((value) => `'${value}'`);
    const finite = { noNaN: true, noDefaultInfinity: true };
    const [doubles, floats] = [fc.double(finite), fc.float(finite)].map((kind) => sample(kind).filter(Boolean));
    assert.deepEqual(
      (await written('double', 'DOUBLE', ...quoted(doubles))).map((v) => JSON.parse(v)),
      doubles,
    );
    assert.deepEqual(
      (await written('float', 'FLOAT', ...quoted(floats))).map((v) => Math.fround(JSON.parse(v))),
      floats,
    );
    const decimals = sample(fc.stringMatching(/^-?[1-9]\d{0,19}\.\d{18}$/));
    assert.deepEqual(await written('decimal(38,18)', 'DECIMAL(38,18)', ...quoted(decimals)), decimals);
    const texts = sample(
      fc.string({ unit: fc.oneof(fc.string({ unit: 'binary' }), fc.string({ unit: 'binary-ascii' })) }),
    );
    const literals = texts.map((each) => `decode(from_hex('${Buffer.from(each).toString('hex')}'))`);
    assert.deepEqual(
      (await written('string', 'VARCHAR', ...literals)).map((v) => JSON.parse(v)),
      texts,
    );
  });

  it("types partition values by the table's schema, and puts columns in its order", async () => {
    const { path } = await parquetOf("SELECT 1 AS ID, 'stale' AS zip, 2 AS dropped");
    const columns = {
      zip: 'string',
      id: 'long',
      n: 'long',
      at: 'timestamp',
      p: 'decimal(4,2)',
      no: 'date',
      later: 'date',
    };
    const partition = { zip: "007'", n: '9007199254740993', at: '2027-01-02 03:04:05', p: '1.5', no: null };
    assert.deepEqual(await linesOf(path, columns, partition), [
      `{"zip":"007'","id":1,"n":9007199254740993,"at":"2027-01-02T03:04:05Z","p":1.50,"no":null,"later":null}`,
    ]);
  });

  it('keeps every row in order across slices and row groups', async () => {
    const lines = await linesOf((await parquetOf('SELECT range AS v FROM range(300000)')).path, { v: 'long' });
    assert.equal(valuesIn(lines).join(), Array.from({ length: 300_000 }, (_, index) => index).join());
  });

  it('reads as many columns and levels as a table may have', async () => {
    const names = Array.from({ length: 2_000 }, (_, index) => `c${index}`);
    const wide = await parquetOf(`SELECT ${names.map((name, index) => `${index} AS ${name}`).join()}`);
    const [row] = await linesOf(wide.path, Object.fromEntries(names.map((name) => [name, 'integer'])));
    assert.deepEqual(Object.values(JSON.parse(row)), [...names.keys()]);

    let [type, value, json] = ['integer', '1', '1'];
    for (let depth = 0; depth < 12; depth++)
      [type, value, json] = [array(structOf({ a: type })), `[{'a': ${value}}]`, `[{"a":${json}}]`];
    for (let depth = 25; depth < 64; depth++)
      [type, value, json] = [structOf({ a: type }), `{'a': ${value}}`, `{"a":${json}}`];
    assert.deepEqual(valuesIn(await linesOf((await parquetOf(`SELECT ${value} AS v`)).path, { v: type })), [json]);
  });

  it('gives small files that are read together the rows and digests that each has alone', async () => {
    const { fields } = structOf({ file_index: 'long', v: 'string', day: 'date', zone: 'string' });
    const table = { id: 'id', columns: fields, partitionColumns: fields.slice(2) };
    const selects = [
      "SELECT range AS file_index, 'a' || chr(10) AS v FROM range(3)",
      "SELECT range AS file_index, 'empty' AS v FROM range(0)",
      "SELECT 'another order' AS v, 1 AS file_index",
      "SELECT range AS file_index, 'é' AS v FROM range(5000)",
      'SELECT 7::BIGINT AS file_index',
      "SELECT range AS file_index, 'last' AS v FROM range(2)",
    ];
    const files = [];
    for (const [index, select] of selects.entries()) {
      const partitionValues = new Map(Object.entries({ day: index === 3 ? null : `2027-01-1${index}`, zone: 'EU' }));
      files.push({ ...(await parquetOf(select)), table, partitionValues });
    }
    await withDuckDb({ folder: scratchFolder('lot'), threads: 1 }, async (db) => {
      const read = async (some) => {
        const results = [];
        for (const file of await readParquet(db, some)) results.push([await text(file.rows()), await file.digest()]);
        return results;
      };
      const together = await read(files);
      assert.equal(together[5][0].split('\n')[1], '{"file_index":1,"v":"last","day":"2027-01-15","zone":"EU"}');
      for (const [index, file] of files.entries()) assert.deepEqual([together[index]], await read([file]));
    });
  });

  it('gives no rows for an empty file', async () => {
    assert.deepEqual(await linesOf((await parquetOf('SELECT 1 AS v LIMIT 0')).path, { v: 'long' }), []);
  });

  it('blames the file, and not the disk, if a text in its footer runs past its end', async () => {
    const { path } = await parquetOf('SELECT 1 AS v');
    const bytes = readFileSync(path);
    bytes[bytes.lastIndexOf('DuckDB version') - 1] = 127;
    writeFileSync(path, bytes);
    await assert.rejects(linesOf(path, { v: 'long' }), { type: 'BadData', message: /not read enough bytes/ });
  });

  it('refuses what it cannot read, and says why', async () => {
    const { path } = await parquetOf("SELECT [1] AS v, '\\xFF'::BLOB AS b");
    const bad = (message) => ({ type: 'BadData', message });
    await assert.rejects(linesOf(path, { v: 'long' }), bad(/"v" holds INTEGER\[\] where the table says long/));
    await assert.rejects(linesOf(path, { other: 'long' }), bad(/none of the table's columns/));
    await assert.rejects(linesOf(path, { b: 'string' }), bad(/UTF-?8/));
    await assert.rejects(linesOf(path, { b: 'binary', day: 'date' }, { day: 'soon' }), bad(/soon/));
    writeFileSync(path, readFileSync(path).subarray(0, -9));
    await assert.rejects(linesOf(path, { v: 'long' }), bad(/magic bytes/));
  });
});

describe('the public files of apache/parquet-testing', () => {
  before(function () {
    if (!existsSync(PUBLIC)) this.skip();
  });
  const read = (name, columns) => linesOf(`${PUBLIC}${name}.parquet`, columns);
  const ALL_TYPES = {
    id: 'integer',
    bool_col: 'boolean',
    bigint_col: 'long',
    float_col: 'float',
    double_col: 'double',
    date_string_col: 'string',
    timestamp_col: 'timestamp',
  };

  it('delta_binary_packed equals its CSV', async () => {
    const [header, ...rows] = parse(readFileSync(`${PUBLIC}delta_binary_packed_expect.csv`));
    const lines = await read('delta_binary_packed', Object.fromEntries(header.map((name) => [name, 'long'])));
    assert.equal(lines.length, 200);
    assert.deepEqual(
      lines,
      rows.map((row) => `{${row.map((cell, index) => `"${header[index]}":${cell}`).join()}}`),
    );
  });

  it('alltypes: plain, and in tiny pages', async () => {
    assert.equal(
      (await read('alltypes_plain.snappy', ALL_TYPES))[1],
      '{"id":7,"bool_col":false,"bigint_col":10,"float_col":1.1,"double_col":10.1,"date_string_col":"04/01/09","timestamp_col":"2009-04-01T00:01:00Z"}',
    );
    const rows = (await read('alltypes_tiny_pages', ALL_TYPES)).map((line) => JSON.parse(line));
    assert.equal(new Set(rows.map(({ id }) => id)).size, 7_300);
    assert.ok(
      rows.every(({ id, bigint_col, bool_col }) => bigint_col === (id % 10) * 10 && bool_col === (id % 2 === 0)),
    );
    assert.equal(rows[0].timestamp_col, '2009-01-13T01:02:05.41Z');
  });

  it("Spark's INT96, to the year 290,000", async () => {
    const times = (await read('int96_from_spark', { a: 'timestamp' })).map((line) => JSON.parse(line).a);
    assert.deepEqual(times, [
      '2024-01-01T20:34:56.123456Z',
      '2024-01-01T01:00:00Z',
      '9999-12-31T03:00:00Z',
      '2024-12-30T23:00:00Z',
      null,
      '290000-12-30T23:00:00Z',
    ]);
  });

  it('decimals keep their scale', async () => {
    const expected = Array.from({ length: 24 }, (_, index) => `{"value":${index + 1}.00}`);
    assert.deepEqual(await read('fixed_length_decimal', { value: 'decimal(25,2)' }), expected);
    assert.deepEqual(await read('int64_decimal', { value: 'decimal(10,2)' }), expected);
  });

  it('bytes, split floats and version 2 pages', async () => {
    const bytes = Array.from({ length: 12 }, (_, byte) => `{"foo":"0${byte.toString(16)}"}`);
    assert.deepEqual(await read('binary', { foo: 'binary' }), bytes);
    const floats = await read('byte_stream_split.zstd', { f32: 'float', f64: 'double' });
    assert.deepEqual([floats.length, floats[0]], [300, '{"f32":1.7640524,"f64":-1.3065268517353166}']);
    assert.deepEqual((await read('datapage_v2.snappy', { a: 'string', c: 'double', e: array('integer') })).slice(2), [
      '{"a":"abc","c":4.0,"e":null}',
      '{"a":null,"c":5.0,"e":[1,2,3]}',
      '{"a":"abc","c":2.0,"e":[1,2]}',
    ]);
  });

  it('nested lists, maps and nulls', async () => {
    const lists = await read('nested_lists.snappy', { a: array(array(array('string'))) });
    assert.equal(lists[0], '{"a":[[["a","b"],["c"]],[null,["d"]]]}');
    assert.deepEqual((await read('nested_maps.snappy', { a: map('string', map('integer', 'boolean')) })).slice(0, 4), [
      '{"a":{"a":{"1":true,"2":false}}}',
      '{"a":{"b":{"1":true}}}',
      '{"a":{"c":null}}',
      '{"a":{"d":{}}}',
    ]);
    const nulls = await read('nulls.snappy', { b_struct: structOf({ b_c_int: 'integer' }) });
    assert.deepEqual(nulls, Array(8).fill('{"b_struct":{"b_c_int":null}}'));
  });
});
