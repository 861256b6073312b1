import type { Cases } from '../bench.js';
import { largeFile, smallFiles } from './documents.js';
import { manyMessages, manyPaths, oneAtATime } from './growth.js';
import { awaited, intake } from './intake.js';
import { orderMaker, textMaker, wideMaker } from './messages.js';
import { mariaDbShop, postgresShop, queried } from './queries.js';
import { send } from './send.js';
import { sentFiles } from './sent-files.js';
import { flushed } from './windows.js';

const orders = { kind: 'nested messages', maker: orderMaker, count: 300_000, roundTripMs: 40 };

export const cases: Cases = {
  // Long enough for compaction to take its share of the machine.
  'intake-lone': intake({ batch: 1, connections: 256, forMs: 14_000, target: 0.5 }),
  'intake-batches': intake({ batch: 500, connections: 32, forMs: 4_000, target: 0.35 }),
  'intake-gzip': intake({ batch: 500, connections: 32, forMs: 2_000, target: 0.35, gzip: true }),
  'intake-awaited': awaited,
  send,
  'large-window': flushed({ ...orders, count: 1_000_000, target: 5 }),
  'window/tiny': flushed({ ...orders, count: 100, flushBy: ['HTTP', '`firehose flush`'] }),
  'window/wide': flushed({ ...orders, kind: 'messages of 200 fields', maker: wideMaker, count: 20_000 }),
  'window/text': flushed({ ...orders, kind: 'long texts', maker: textMaker, count: 40_000 }),
  'window/json': flushed({ ...orders, output: 'JSON', target: 2 }),
  'window/gzip': flushed({ ...orders, output: 'gzipped CSV' }),
  'window/near': flushed({ ...orders, roundTripMs: 10 }),
  'window/far': flushed({ ...orders, count: 150_000, roundTripMs: 150 }),
  'window/rclone-server': flushed({ ...orders, server: 'rclone' }),
  'query/postgres': queried(postgresShop, 5_000_000, 2),
  'query/small': queried(postgresShop, 1_000),
  'query/mariadb': queried(mariaDbShop, 2_000_000),
  'small-files': smallFiles,
  'large-file': largeFile,
  'many-messages': manyMessages,
  'one-at-a-time': oneAtATime,
  'many-paths': manyPaths,
  'sent-files': sentFiles,
};
