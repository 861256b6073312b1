import type { Cases } from '../bench.js';
import { formats, xlsx } from './formats.js';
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
  shapes,
  wrapped,
};
