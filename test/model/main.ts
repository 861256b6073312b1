import { randomInt } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { Quayside } from '../../client/library/quayside.js';
import { groupCommit } from '../../domain/concurrency.js';
import { freePort } from '../../worker/local/ports.js';
import { seededRandom } from '../support/chaos.js';
import { Postgres } from '../support/postgres.js';
import { Stack } from '../support/stack.js';
import { FeedWalk } from './feed-walk.js';
import { SalesWalk } from './sales-walk.js';
import { OTHER_DATABASE, Shop } from './shop.js';

interface ModelRun {
  seed: number;
  /** Side by side. By its seed, each is a snapshot, has `deletes: false`, or is three feeds that share a file. */
  feeds: number;
  rounds: number;
  /** Of the rounds, those that kill the worker. A kill holds up every feed that was at work, for 15 s. */
  killShare: number;
}

const SHOWN_STEPS = 45;

/** Takes feeds through random steps into PostgreSQL, and throws if one is green and wrong. Resolves to what happened how often. */
export async function runModel({ seed, feeds, rounds, killShare }: ModelRun): Promise<Record<string, number>> {
  const [stack, postgres] = await Promise.all([Stack.start(), Postgres.start()]);
  try {
    await postgres.query(`CREATE DATABASE ${OTHER_DATABASE}`);
    const api = await stack.serve('api');
    let worker = await stack.serve('worker');
    const client = new Quayside({ url: api.url, token: stack.env.QUAYSIDE_TOKEN });
    const counts: Record<string, number> = {};
    const shared = {
      stack,
      closedPort: await freePort(),
      status: () => client.status(),
      tally: (what: string) => void (counts[what] = (counts[what] ?? 0) + 1),
      killWorker: groupCommit(async () => {
        await worker.stop('SIGKILL');
        worker = await stack.serve('worker');
      }),
    };
    const walks = Array.from({ length: feeds }, async (_, place) => {
      const name = `seed_${seed + place}`;
      const rig = { ...shared, shop: new Shop(postgres, name), random: seededRandom(seed + place) };
      const kind = (seed + place) % 3;
      const walk = kind === 0 ? new SalesWalk(rig, name, postgres) : new FeedWalk(rig, name, kind === 1);
      const account = (error: unknown) =>
        `${name} failed after:\n${walk.log.slice(-SHOWN_STEPS).join('\n')}\n${String(error)}`;
      return walk.go(rounds, killShare).catch(account);
    });
    const failures = (await Promise.all(walks)).filter(Boolean);
    if (failures.length > 0) throw new Error(failures.join('\n\n'));
    return counts;
  } finally {
    await Promise.all([stack.stop(), postgres.stop()]);
  }
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const text = { type: 'string' } as const;
  const { values } = parseArgs({ options: { seed: text, feeds: text, rounds: text, kills: text } });
  const seed = Number(values.seed ?? randomInt(2 ** 20));
  console.log(`Seed ${seed}`);
  const [feeds, rounds, killShare] = [
    Number(values.feeds ?? 6),
    Number(values.rounds ?? 10),
    Number(values.kills ?? 0.3),
  ];
  console.log(await runModel({ seed, feeds, rounds, killShare }));
  console.log('After every step, each table was right or its feed had a problem.');
}
