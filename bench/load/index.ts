import type { Cases } from '../bench.js';
import { firehose } from './firehose.js';
import { http } from './http.js';
import { postgres, postgresShapes } from './postgres.js';
import { backfill, daily } from './transactions.js';

export const cases: Cases = {
  postgres,
  'postgres-shapes': postgresShapes,
  'daily/append': (bench) => daily(bench, { append: true }),
  'daily/changes': (bench) => daily(bench, { key: 'sku', deletes: false }),
  backfill,
  http: (bench) => http(bench, bench.scaled(30_000), 0),
  'http-far': (bench) => http(bench, bench.scaled(2_000), 20),
  firehose,
};
