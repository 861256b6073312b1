import assert from 'node:assert/strict';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { sqlText, withDuckDb } from '#dist/formats/duckdb.js';
import { checkQuery } from '#dist/formats/sql/check-query.js';
import { lockDown } from '#dist/formats/sql/run-query.js';
import { scratchFolder } from '#dist/test/support/scratch.js';
import { readFeed } from './sql-support.js';

describe("what a feed's sql may do", () => {
  const refusals = {
    'must be one SELECT statement': [
      'select * from records; select 1',
      'set threads = 4',
      "copy records to 'out.csv'",
      'delete from records',
      '-- nothing',
    ],
    'is not valid: .*syntax error': ['select from where'],
    'must read the table': ['select 1'],
    'can read only the table': [
      "select * from 'own.csv'",
      "select *, (select content from read_text('own.txt')) from records",
      "select * from records, query('select 1')",
      'select * from records, duckdb_settings()',
      'select * from records, duckdb_tables',
      'select * from records, information_schema.tables',
      'with duckdb_tables as (from duckdb_tables) from records, duckdb_tables',
      'with recursive duckdb_tables as (from duckdb_tables union from records) from duckdb_tables',
      'select * from records, (with duckdb_tables as (select 1) select 1), duckdb_tables',
    ],
    'depends on the clock, on chance or on a setting': [
      'select random() from records',
      'select * from records order by main.uuid()',
      'select [now() for x in [1]] from records',
      'select CURRENT_DATE from records',
      'select localtimestamp from records',
      'select current_localtime() from records',
      'select ago(interval 1 day) from records',
      'select age(born) from records',
      'select pg_sleep(1) from records',
      'select pg_get_viewdef(1) from records',
      "select current_setting('threads') from records",
    ],
    'takes a random sample': ['from records using sample 1', 'from records tablesample 10%'],
    'must be a plain SELECT': ['describe records'],
    'has a parameter': ['select $1 from records'],
    'no such function': ['select uper(sku) from records'],
    'defines `records` again': ['with records as (select 1) from records'],
  };
  for (const [cause, queries] of Object.entries(refusals)) {
    it(`refuses, with "${cause}"`, async () => {
      for (const sql of queries)
        await assert.rejects(checkQuery(sql), { type: 'BadConfiguration', message: new RegExp(cause, 's') }, sql);
    });
  }

  it('accepts ordinary SQL', async () => {
    await checkQuery(
      `with recursive steps(n) as (select 1 union all select n + 1 from steps where n < 3)
       select 'now(); from x.csv', ifnull(a, b), nullif(a, b), date(a), age(a, b), a.trim(), extract(year from a), a[1:2],
         a at time zone 'Europe/Rome', position('a' in a), trim(both from a), a similar to 'x', a ->> 'b', try(a), map {1: 2},
         array[1], interval 1 day, (a, b), a ilike 'x' escape '!', lag(a) over (), rank() over (), split_part(a, '-', 1),
         list_sum(a), generate_subscripts(a, 1), percentile_cont(0.5) within group (order by a), substring(a from 2), count(*)
       from records, steps, range(3), json_each(a)`,
    );
  });

  it('locks DuckDB too, in case the check misses something', async () => {
    const folder = scratchFolder('sql');
    const [input, output, other] = ['input', 'output', 'other'].map((name) => join(folder, name));
    for (const path of [input, other]) writeFileSync(path, 'text');
    await withDuckDb({ folder }, async (db) => {
      const read = (path) => db.run(`FROM read_text(${sqlText(path)})`);
      await read(other);
      await lockDown(db, { input, output, limits: { diskMb: 1 } });
      await read(input);
      await assert.rejects(read(other), /Permission Error/);
      await assert.rejects(db.run(`COPY (SELECT 1) TO ${sqlText(`${other}.csv`)}`), /Permission Error/);
      await assert.rejects(db.run('SET enable_external_access = true'), /locked/);
    });
    assert.equal(existsSync(`${other}.csv`), false);
  });

  const run = (sql, options) => readFeed('sku,n\nA,300000\n', { sql }, options);
  /** One call, which DuckDB cannot interrupt. */
  const ENDLESS = "select levenshtein(repeat('a', n::int), repeat('b', n::int)) as far from records";
  const breaches = {
    time: [ENDLESS, { seconds: 0.2 }, /ran for more than 0.2 s, which is the limit/],
    memory: [
      'select repeat(repeat(sku, n::int), 2000) as long from records',
      { memoryMb: 250 },
      /more than 250 MB of memory/,
    ],
    disk: ['select sku, range from records, range(10000000000)', { diskMb: 1 }, /wrote more than 1 MB/],
  };
  for (const [name, [sql, limits, message]] of Object.entries(breaches))
    it(`stops at its limit of ${name}`, () => assert.rejects(run(sql, { limits }), { type: 'BadData', message }));

  it('stops when it is cancelled, and the next query runs', async () => {
    await run('from records');
    await assert.rejects(run(ENDLESS, { signal: AbortSignal.timeout(150) }), { name: 'TimeoutError' });
    assert.deepEqual((await run('select sku from records')).rows, [{ sku: 'A' }]);
  });
});
