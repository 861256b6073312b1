import assert from 'node:assert/strict';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import pLimit from 'p-limit';
import { pullScheduleId } from '../../jobs/pull/pull-workflows.js';
import { Stack } from '../../test/support/stack.js';
import { freePort, LOOPBACK } from '../../worker/local/ports.js';
import { findServer } from '../../worker/local/programs.js';
import { execute, seconds, type Bench } from '../bench.js';

const CRON = '0 0 1 1 *';

/** The peer only makes the schedules: it checks no settings, and stores none. */
export async function apply(bench: Bench): Promise<void> {
  const count = bench.scaled(200);
  const [stack, temporal] = await Promise.all([Stack.start(), findServer('temporal')]);
  const namesOf = (prefix: string) => Array.from({ length: count }, (_, place) => `${prefix}_${place}`);
  const url = `http://${LOOPBACK}:${await freePort()}/never-pulled.csv`;
  const sftp = { host: LOOPBACK, port: await freePort(), username: 'quayside', password: 'never used' };
  const firehose = { sftp, file: { path: 'in/ORDERS_{date:YYYYMMDD}_{seq:6}.csv', timezone: 'Europe/Rome' } };
  const source = { url, schedule: { cron: CRON }, feed: { key: ['sku'] } };

  async function timeApply(section: string, names: string[], settings: object, expected: string): Promise<number> {
    const entries = Object.fromEntries(names.map((name) => [name, settings]));
    await writeFile(join(stack.folder, 'quayside.yaml'), JSON.stringify({ [section]: entries }));
    return seconds(async () => {
      const changes = JSON.parse(await stack.output(['apply', '--json'])) as { change: string }[];
      assert.equal(changes.filter(({ change }) => change === expected).length, count);
    });
  }
  async function applying(names: string[], expected: string): Promise<number> {
    const taken = await timeApply('sources', names, source, expected);
    await stack.services.temporal.schedule.getHandle(pullScheduleId(names.at(-1)!)).describe();
    return taken;
  }
  const peerOptions = [`--address=${stack.env.TEMPORAL_ADDRESS}`, '--disable-config-file', '--type=pull', '-t=peer'];
  const createSchedule = (id: string) =>
    execute(temporal, ['schedule', 'create', `--schedule-id=${id}`, `--cron=${CRON}`, ...peerOptions]);

  try {
    const ours = await bench.median((run) => applying(namesOf(`ours_${run}`), 'created'));
    const again = await bench.median((run) => applying(namesOf(`ours_${run}`), 'unchanged'));
    const peer = await bench.median((run) => seconds(() => pLimit(4).map(namesOf(`peer_${run}`), createSchedule)));
    const peers = { 'temporal schedule create, 4 at once': peer };
    bench.compare({ what: `quayside apply, ${count} new sources`, ours, peers });
    bench.compare({ what: `quayside apply, ${count} unchanged sources`, ours: again, peers: {} });
    for (const [word, expected] of [
      ['new', 'created'],
      ['unchanged', 'unchanged'],
    ] as const) {
      const taken = await bench.median((run) => timeApply('firehoses', namesOf(`out_${run}`), firehose, expected));
      bench.compare({ what: `quayside apply, ${count} ${word} firehoses`, ours: taken, peers: {} });
    }
  } finally {
    await stack.stop();
  }
}
