import type { Cases } from '../bench.js';
import { largeWindow, smallFiles } from './delivery.js';
import { manyMessages, manyPaths, oneAtATime } from './growth.js';
import { intake } from './intake.js';

export const cases: Cases = {
  'intake-lone': intake(1, 256, 0.5),
  'intake-batches': intake(500, 32, 0.35),
  'large-window': largeWindow,
  'small-files': smallFiles,
  'many-messages': manyMessages,
  'one-at-a-time': oneAtATime,
  'many-paths': manyPaths,
};
