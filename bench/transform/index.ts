import type { Cases } from '../bench.js';
import { fixed, largeFiles, parquet } from './fixed-and-parquet.js';
import { formats, xlsx } from './formats.js';
import { largeQuery, query } from './query.js';
import { csv, large, rewritten, tiny, typed } from './second-version.js';
import { shapes, wrapped } from './shapes.js';

export const cases: Cases = {
  csv,
  typed,
  rewritten,
  tiny,
  large,
  formats,
  xlsx,
  fixed,
  parquet,
  'large-files': largeFiles,
  shapes,
  wrapped,
  query,
  'large-query': largeQuery,
};
