import assert from 'node:assert/strict';
import { mkdir, utimes, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { Quayside, type FirehoseDocument } from '../../client/index.js';
import { pullScheduleId } from '../../jobs/pull/pull-workflows.js';
import { filesIn, firehoseDocument } from '../../test/support/firehose-api.js';
import { startRclone } from '../../test/support/rclone.js';
import { Stack } from '../../test/support/stack.js';
import { peakMemoryMb, seconds, type Bench } from '../bench.js';
import { cpuTime } from './cpu-time.js';
import { timeLooks, timer } from './looks.js';

const [RECORDS, MESSAGES] = [500, 100];
const GIVE_UP_MS = 600_000;

/**
 * The worst moment of a day: every schedule fires and every window closes at once. Two workers keep up with any period
 * that is longer than such a round takes. Temporal, MinIO and the partner share the machine with them.
 */
export async function fleet(bench: Bench): Promise<void> {
  const count = bench.scaled(200);
  const names = Array.from({ length: count }, (_, place) => `partner_${place}`);
  const each = <Item, Result>(items: Item[], work: (item: Item) => Promise<Result>) => pLimit(8).map(items, work);
  const [stack, partner] = await Promise.all([Stack.start(), startRclone()]);
  try {
    const sourceFor = (name: string) => ({
      sftp: { ...partner.connection, directory: join(partner.directory, 'in', name) },
      schedule: { cron: '0 0 1 1 *' },
      expect_every: '1d',
      feed: { key: ['sku'] },
    });
    const sources = Object.fromEntries(names.map((name) => [name, sourceFor(name)]));
    await writeFile(join(stack.folder, 'quayside.yaml'), JSON.stringify({ sources }));
    const [api, ...workers] = await Promise.all([stack.serve('api'), stack.serve('worker'), stack.serve('worker')]);
    const client = new Quayside({ url: api.url, token: stack.env.QUAYSIDE_TOKEN });
    const time = timer(bench, `${count} sources and ${count} firehoses`);
    await stack.output(['apply']);
    const ids = await each(names, async (name) => {
      const document = firehoseDocument(partner, { path: `out/${name}.csv` }) as FirehoseDocument;
      return (await client.firehoses.create(document)).id;
    });

    const before = await cpuTime(stack);
    const roundSeconds = await bench.median(async (round) => {
      await each(names, (name) => offerFile(bench, join(partner.folder, 'in', name)));
      const messages = Array.from({ length: MESSAGES }, (_, n) => ({ round, n }));
      await each(ids, (id) => client.send(id, messages));
      return seconds(async () => {
        await Promise.all([
          each(names, (name) => stack.services.temporal.schedule.getHandle(pullScheduleId(name)).trigger('BUFFER_ONE')),
          each(ids, (id) => client.firehoses.flush(id, { waitMs: 0 })),
        ]);
        await untilCaughtUp(stack, count * (round + 1));
      });
    });

    const used = Object.entries(await cpuTime(stack)).map(
      ([part, total]) => `${part} ${Math.round((total - before[part]!) / bench.runs)} s`,
    );
    const { problems, feeds } = await client.status();
    assert.deepEqual(problems, []);
    assert.ok(feeds.every(({ loaded, outcomes }) => loaded?.records === RECORDS && outcomes.length === bench.runs));
    const rows = Object.values(filesIn(join(partner.folder, 'out'))).flatMap((text) =>
      text.trim().split('\n').slice(1),
    );
    assert.equal(rows.length, count * MESSAGES * bench.runs);
    const memory = await Promise.all(workers.map(({ child }) => peakMemoryMb(child.pid)));
    bench.compare({
      what: `${count} pulls with their loads and ${count} deliveries, all due at once, on two workers`,
      ours: roundSeconds,
      peers: {},
      note: `CPU: ${used.join(', ')}; workers' peak memory ${memory.join(' and ')} MB`,
    });
    await timeLooks(time, { stack, url: api.url, feeds: count });
  } finally {
    await Promise.all([stack.stop(), partner.stop()]);
  }
}

async function offerFile(bench: Bench, folder: string): Promise<void> {
  const path = join(folder, 'products.csv');
  const lines = Array.from({ length: RECORDS }, (_, n) => `s${n};${n % 10 === 0 ? bench.integer(1, 1e9) : n}\n`);
  const hourAgo = new Date(Date.now() - 3_600_000);
  await mkdir(folder, { recursive: true });
  await writeFile(path, `sku;price\n${lines.join('')}`);
  await utimes(path, hourAgo, hourAgo);
}

/** Asks Temporal, which costs far less than the status, and so takes little from what is measured. */
async function untilCaughtUp({ services: { temporal } }: Stack, pulls: number): Promise<void> {
  const countOf = async (query: string) => (await temporal.workflow.count(query)).count;
  const deadline = Date.now() + GIVE_UP_MS;
  while (
    (await countOf("WorkflowType = 'pull' AND ExecutionStatus != 'Running'")) < pulls ||
    (await countOf("WorkflowType IN ('feed', 'deliver') AND ExecutionStatus = 'Running'")) > 0 ||
    (await countOf("WorkflowType = 'deliver'")) < pulls
  ) {
    assert.ok(Date.now() < deadline, 'The workers did not catch up');
    await sleep(500);
  }
}
