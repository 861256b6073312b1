import type { Cases } from '../bench.js';
import { largeWindow, smallFiles } from './delivery.js';
import { manyMessages, manyPaths, oneAtATime } from './growth.js';
import { intake } from './intake.js';

export const cases: Cases = {
  // Long enough for compaction to take its share of the machine.
  'intake-lone': intake({ batch: 1, connections: 256, forMs: 14_000, target: 0.5 }),
  'intake-batches': intake({ batch: 500, connections: 32, forMs: 4_000, target: 0.35 }),
  'large-window': largeWindow,
  'small-files': smallFiles,
  'many-messages': manyMessages,
  'one-at-a-time': oneAtATime,
  'many-paths': manyPaths,
};
