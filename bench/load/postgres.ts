import assert from 'node:assert/strict';
import { join } from 'node:path';
import { sqlText, withDuckDb } from '../../formats/duckdb.js';
import { TestFeed } from '../../test/support/feeds.js';
import { Postgres } from '../../test/support/postgres.js';
import type { Stack } from '../../test/support/stack.js';
import { execute, seconds, type Bench } from '../bench.js';
import { longTexts, wideRows } from '../tables.js';
import { Catalogue, CSV, FIELDS } from '../transform/products.js';
import { timeIngest, withWorker } from '../transform/second-version.js';
import { compareLoad } from './compare-load.js';

export const withDatabase = (work: (stack: Stack, database: Postgres) => Promise<void>): Promise<void> =>
  withWorker(async (stack) => {
    const database = await Postgres.start();
    await work(stack, database).finally(() => database.stop());
  });

/** Times the statements, and checks that they leave in `theirs` what is in `ours`. */
async function timePsql(database: Postgres, statements: string[]): Promise<number> {
  const options = [database.url, '-vON_ERROR_STOP=1', ...statements.flatMap((each) => ['-c', each])];
  const elapsed = await seconds(() => execute(database.program('psql'), options));
  const sumOf = (table: string) => database.query(`SELECT count(*), sum(hashtext(t::text)) FROM ${table} AS t`);
  assert.deepEqual(...(await Promise.all([sumOf('ours'), sumOf('theirs')])));
  return elapsed;
}

interface FirstLoad {
  what: string;
  csv: string;
  rows: number;
  /** The key comes first. */
  fields: readonly string[];
}

async function firstLoad(bench: Bench, stack: Stack, database: Postgres, { what, csv, rows, fields }: FirstLoad) {
  const feed = `of-${fields.length}-fields`;
  await database.query('DROP TABLE IF EXISTS ours, theirs');
  const load = { postgres: { connection_string: database.url, table: 'ours' } };
  await TestFeed.declare(stack, feed, { key: fields[0], load });
  const ours = await timeIngest(stack, feed, csv, { created: rows, updated: 0, deleted: 0 });
  const psql = await timePsql(database, [
    'CREATE TABLE theirs (LIKE ours INCLUDING ALL)',
    `\\copy theirs FROM '${csv}' (FORMAT csv, HEADER, FORCE_NOT_NULL *)`,
  ]);
  const title = `First load of ${rows.toLocaleString('en')} ${what} into PostgreSQL`;
  await compareLoad(bench, stack, { what: title, ours, csv, sender: ['psql \\copy', psql] });
  return feed;
}

export const postgres = (bench: Bench): Promise<void> =>
  withDatabase(async (stack, database) => {
    const catalogue = new Catalogue(bench, bench.scaled(500_000));
    const first = catalogue.write(join(stack.folder, 'first.csv'), 1, CSV);
    const feed = await firstLoad(bench, stack, database, {
      what: 'rows',
      csv: first,
      rows: catalogue.size,
      fields: FIELDS,
    });

    const csv = catalogue.write(join(stack.folder, 'second.csv'), 2, CSV);
    const ours = await timeIngest(stack, feed, csv, catalogue.changes);
    const psql = await timePsql(database, [
      'CREATE TEMP TABLE staged (LIKE theirs)',
      `\\copy staged FROM '${csv}' CSV HEADER`,
      `MERGE INTO theirs USING staged ON theirs.sku = staged.sku
       WHEN MATCHED AND (theirs.*) IS DISTINCT FROM (staged.*) THEN UPDATE SET ${FIELDS.map((field) => `${field} = staged.${field}`).join(', ')}
       WHEN NOT MATCHED BY TARGET THEN INSERT VALUES (staged.*) WHEN NOT MATCHED BY SOURCE THEN DELETE`,
    ]);
    const what = 'Its second version, 2% changed';
    await compareLoad(bench, stack, { what, ours, csv, earlierCsv: first, sender: ['psql \\copy + MERGE', psql] });
  });

export const postgresShapes = (bench: Bench): Promise<void> =>
  withDatabase(async (stack, database) => {
    for (const [table, size] of [
      [wideRows(bench), 12_000],
      [longTexts(bench), 20_000],
    ] as const) {
      const [csv, rows] = [join(stack.folder, 'table.csv'), bench.scaled(size)];
      await withDuckDb(stack, (db) => db.run(`COPY (${table.select(0, rows)}) TO ${sqlText(csv)}`));
      await firstLoad(bench, stack, database, { what: table.what, csv, rows, fields: Object.keys(table.columns) });
    }
  });
