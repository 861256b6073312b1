import type { Cases } from '../bench.js';
import { firehose } from './firehose.js';
import { http } from './http.js';
import { postgres, postgresShapes } from './postgres.js';

export const cases: Cases = {
  postgres,
  'postgres-shapes': postgresShapes,
  http: (bench) => http(bench, bench.scaled(30_000), 0),
  'http-far': (bench) => http(bench, bench.scaled(2_000), 20),
  firehose,
};
