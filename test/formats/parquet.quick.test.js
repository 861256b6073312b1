import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { gzipSync } from 'node:zlib';
import { parse } from 'csv-parse/sync';
import { inThreads } from '#dist/formats/task-threads.js';
import { zipOf } from '#dist/test/support/office-files.js';
import { read } from '#dist/test/support/read-file.js';
import { scratchFolder } from '#dist/test/support/scratch.js';
import { parquetOf } from '#dist/test/support/shared-table.js';

const PUBLIC = fileURLToPath(new URL('../../../shared/data/parquet-testing/', import.meta.url));
const fileOf = async (select) => readFileSync((await parquetOf(select)).path);
const linesOf = ({ text }) => text.split(/,?\n/).slice(1, -2);

describe('a Parquet file', () => {
  let file;
  before(async () => {
    file =
      await fileOf(`SELECT unnest(['001', NULL]) AS sku, 9007199254740993 AS id, 1.10 AS price, 'é'::VARCHAR AS "a""b",
      {'city': 'Lyon', 'tags': [1.5::FLOAT]} AS "at", TIMESTAMP '2027-01-02 03:04:05' AS seen, TIME '10:00:00.5' AS opens,
      TIMESTAMPTZ '2027-01-02 03:04:05+01' AS sent, 'ab'::BLOB AS bytes`);
  });

  it('keeps its types and digits, inside a zip archive too', async () => {
    const result = await read(zipOf({ 'a.dat': file }), { key: 'sku' });
    assert.deepEqual(linesOf(result), [
      '{"sku":"001","id":9007199254740993,"price":1.10,"a\\"b":"é","at":{"city":"Lyon","tags":[1.5]},' +
        '"seen":"2027-01-02T03:04:05","opens":"10:00:00.5","sent":"2027-01-02T02:04:05Z","bytes":"6162"}',
    ]);
    assert.deepEqual(
      result.errors.map(({ line, reason }) => [line, reason]),
      [[2, 'the key ("sku") has no value']],
    );
  });

  it('takes `columns`, and names a column that it lacks', async () => {
    const columns = { city: { from: 'at.city' }, bytes: { type: 'text' }, row: { from: '$file.line' } };
    const [{ records, facts }] = await Promise.all([
      read(gzipSync(file), { columns, other_columns: 'drop' }),
      assert.rejects(read(file, { key: 'ean' }), {
        type: 'BadData',
        message: /no column "ean". The columns are "sku"/,
      }),
    ]);
    assert.deepEqual(records[1], { bytes: 'ab', city: 'Lyon', row: 2 });
    assert.equal(facts.fileFields.length, 9);
  });

  it('is unreadable if it is cut, or has a type that would lose its value', async () => {
    await Promise.all([
      assert.rejects(read(file.subarray(0, -1)), { type: 'BadData', message: /damaged, cut short/ }),
      assert.rejects(read(file.subarray(0, 4)), { type: 'BadData', message: /damaged, cut short/ }),
      assert.rejects(fileOf('SELECT INTERVAL 1 DAY AS wait').then(read), /"wait" has the type INTERVAL/),
    ]);
    assert.deepEqual((await read('PAR1,PAR2\na,b\n')).records, [{ PAR1: 'a', PAR2: 'b' }]);
  });

  it('leaves the process running when its thread is ended while it is read', async () => {
    const folder = scratchFolder('parquet');
    const { path } = await parquetOf('FROM range(2_000_000)');
    const cancel = new AbortController();
    const reading = inThreads(cancel.signal)('readRecords', { file: { path, name: 'a' }, folder, settings: {} });
    const isConverting = () => readdirSync(folder, { recursive: true }).some((name) => name.endsWith('.ndjson'));
    while (!isConverting()) await sleep(5);
    cancel.abort();
    await assert.rejects(reading, { name: 'AbortError' });
  });

  it('is read again if a late value shows how numbers are spelled', async () => {
    const prices = await fileOf(`SELECT if(i = 5, '2,5', '1.234') AS price FROM range(3000) AS t(i)`);
    const { records } = await read(prices, { columns: { price: { type: 'number' } } });
    assert.deepEqual({ count: records.length, first: records[0] }, { count: 3000, first: { price: 1234 } });
  });
});

describe('the public files of apache/parquet-testing, as a feed', () => {
  before(function () {
    if (!existsSync(PUBLIC)) this.skip();
  });
  const linesIn = async (name) => linesOf(await read(readFileSync(`${PUBLIC}${name}.parquet`)));

  it('give their right values', async () => {
    const [header, ...rows] = parse(readFileSync(`${PUBLIC}delta_binary_packed_expect.csv`));
    const [packed, spark, plain, maps] = await Promise.all(
      ['delta_binary_packed', 'int96_from_spark', 'alltypes_plain.snappy', 'nested_maps.snappy'].map(linesIn),
    );
    assert.deepEqual(
      packed,
      rows.map((row) => `{${row.map((cell, at) => `"${header[at]}":${cell}`).join()}}`),
    );
    assert.deepEqual([spark[0], spark[5]], ['{"a":"2024-01-01T20:34:56.123456Z"}', '{"a":"290000-12-30T23:00:00Z"}']);
    assert.match(plain[1], /"float_col":1.1,"double_col":10.1,.*"timestamp_col":"2009-04-01T00:01:00Z"/);
    assert.equal(maps[0], '{"a":{"a":{"1":true,"2":false}},"b":1,"c":1.0}');
  });
});
