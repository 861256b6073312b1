import { randomInt } from 'node:crypto';
import { parseArgs } from 'node:util';
import { crashBackfill } from './backfill.js';
import { crashFirehose } from './kills.js';
import { crashMinioCluster } from './minio-cluster.js';
import { crashOnePath } from './one-path.js';
import { crashPlaces } from './places.js';
import { crashQueries } from './queries.js';
import { crashRestore } from './restore.js';

const SCENARIOS = {
  kills: crashFirehose,
  'one-path': crashOnePath,
  places: crashPlaces,
  queries: crashQueries,
  restore: crashRestore,
  backfill: crashBackfill,
  'minio-cluster': crashMinioCluster,
};

const text = { type: 'string' } as const;
const { values, positionals } = parseArgs({ options: { seed: text, minutes: text }, allowPositionals: true });
const chosen = Object.entries(SCENARIOS).filter(([name]) => positionals.length === 0 || positionals.includes(name));
if (chosen.length < positionals.length) throw new Error(`The scenarios are ${Object.keys(SCENARIOS).join(', ')}.`);

const seed = Number(values.seed ?? randomInt(2 ** 31));
const forMs = (Number(values.minutes ?? 20) * 60_000) / chosen.length;
console.log(`Seed ${seed}`);
for (const [name, scenario] of chosen) console.log(name, await scenario({ seed, forMs }));
console.log('In each scenario that ran, every accepted message and every row arrived exactly once.');
