import assert from 'node:assert/strict';
import { mkdir, rename, writeFile } from 'node:fs/promises';
import type { IncomingMessage } from 'node:http';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import { Quayside, type FirehoseDocument } from '../../client/index.js';
import { sumOf } from '../../domain/grouping.js';
import { firehoseDocument, pathsIn } from '../../test/support/firehose-api.js';
import { startRclone } from '../../test/support/rclone.js';
import { Stack } from '../../test/support/stack.js';
import { startStoreProxy } from '../../test/support/store-proxy.js';
import { startTemporalProxy } from '../../test/support/temporal-proxy.js';
import { until } from '../../test/support/wait.js';
import type { Bench } from '../bench.js';

type Counts = Record<string, number>;
type Installation = Awaited<ReturnType<typeof startInstallation>>;

const MINUTE_MS = 60_000;
const [SOURCES, FIREHOSES, RECORDS] = [10, 2, 500];
const PROBE_EVERY_MS = 10_000;
/** Temporal Cloud bills a schedule's run as three actions, of which the workflow's start is one. */
const SCHEDULE_ACTIONS = 2;

/**
 * What Temporal Cloud and S3 would bill, for a worker and an API node with alerts and `/readyz` probes. Ten minutes of each
 * state are counted, and multiplied. The hourly chores are counted apart, so it does not matter when this runs.
 */
export async function requestCounts(bench: Bench): Promise<void> {
  const minutes = bench.scaled(10);
  const [idle, busy] = await Promise.all([countIdle(minutes), countBusy(bench, minutes)]);
  const totals = {
    'an idle day': (kind: string) => (idle.span[kind]! * 1_440) / minutes + idle.chores[kind]! * 24,
    'a busy hour': (kind: string) => (busy[kind]! * 60) / minutes + idle.chores[kind]!,
  };
  for (const [when, totalOf] of Object.entries(totals)) {
    for (const kind of Object.keys(busy))
      bench.compare({ what: when, unit: kind, ours: totalOf(kind), peers: {}, note: `from ${minutes} min` });
  }
}

async function countIdle(minutes: number): Promise<{ span: Counts; chores: Counts }> {
  const installation = await startInstallation({ schedule: { cron: '0 0 1 1 *' }, period: '1d' });
  try {
    const span = await countMinutes(installation, minutes, async () => {});
    // Past the workers' next sweep, so that none comes between.
    await sleep(10_000);
    return { span, chores: await installation.count(() => runChores(installation.stack.services.temporal)) };
  } finally {
    await installation.stop();
  }
}

/** Each source brings a changed file every five minutes. Each firehose gets a request a second, and sends a file a minute. */
async function countBusy(bench: Bench, minutes: number): Promise<Counts> {
  const installation = await startInstallation({ schedule: { every: '5m' }, period: '1m' });
  const { client, ids, partner } = installation;
  try {
    const counts = await countMinutes(installation, minutes, async (second) => {
      if (second % 60 === 30) await offerFiles(partner.folder, () => bench.integer(1, 2));
      await Promise.all(ids.map((id) => client.send(id, { second })));
    });
    const { problems, feeds } = await client.status();
    assert.deepEqual(problems, []);
    assert.ok(minutes < 5 || feeds.every(({ loaded }) => loaded?.records === RECORDS));
    assert.ok(pathsIn(join(partner.folder, 'out')).length >= FIREHOSES * minutes);
    return counts;
  } finally {
    await installation.stop();
  }
}

/** Starts on a full minute and after a warm-up, so that the span holds each sweep and each window once. */
async function countMinutes(
  installation: Installation,
  minutes: number,
  eachSecond: (second: number) => Promise<void>,
): Promise<Counts> {
  const fromMs = (Math.floor(Date.now() / MINUTE_MS) + 2) * MINUTE_MS;
  async function liveUntil(endMs: number): Promise<void> {
    for (let second = Math.ceil((Date.now() - fromMs) / 1_000); fromMs + second * 1_000 < endMs; second++) {
      await sleep(Math.max(0, fromMs + second * 1_000 - Date.now()));
      if ((second * 1_000) % PROBE_EVERY_MS === 0) await installation.probe();
      await eachSecond(second + 120);
    }
  }
  await liveUntil(fromMs);
  return installation.count(() => liveUntil(fromMs + minutes * MINUTE_MS));
}

async function runChores(temporal: Client): Promise<void> {
  for (const id of ['sweep', 'retention']) {
    const schedule = temporal.schedule.getHandle(id);
    await schedule.trigger();
    const { action } = await until(`${id} has started`, async () => (await schedule.describe()).info.recentActions[0]);
    await temporal.workflow.getHandle(action.workflow.workflowId).result();
  }
}

async function offerFiles(folder: string, price: () => number): Promise<void> {
  for (let source = 0; source < SOURCES; source++) {
    const rows = Array.from({ length: RECORDS }, (_, n) => `s${n};${price()}\n`);
    await mkdir(join(folder, `in${source}`), { recursive: true });
    await writeFile(join(folder, 'next'), `sku;price\n${rows.join('')}`);
    await rename(join(folder, 'next'), join(folder, `in${source}`, 'products.csv'));
  }
}

async function startInstallation({ schedule, period }: { schedule: object; period: string }) {
  const [stack, partner] = await Promise.all([Stack.start(), startRclone()]);
  const [store, temporal, hook] = await Promise.all([
    startStoreProxy(stack.env.MINIO_ENDPOINT!),
    startTemporalProxy(stack.env.TEMPORAL_ADDRESS!),
    startStoreProxy(''),
  ]);
  hook.handle = (_incoming, reply) => reply.end();
  const env = { MINIO_ENDPOINT: store.endpoint, TEMPORAL_ADDRESS: temporal.address, QUAYSIDE_ALERT_URL: hook.endpoint };
  const [worker, api] = await Promise.all([
    stack.serve('worker', { ...env, QUAYSIDE_WORKER_LISTEN: '127.0.0.1:0' }),
    stack.serve('api', env),
  ]);
  for (const id of ['sweep', 'retention']) await stack.services.temporal.schedule.getHandle(id).pause();

  await offerFiles(partner.folder, () => 0);
  const sources = Array.from({ length: SOURCES }, (_, n) => {
    const sftp = { ...partner.connection, directory: join(partner.directory, `in${n}`) };
    return [`partner_${n}`, { sftp, schedule, feed: { key: ['sku'] } }] as const;
  });
  await writeFile(join(stack.folder, 'quayside.yaml'), JSON.stringify({ sources: Object.fromEntries(sources) }));
  await stack.output(['apply']);
  const client = new Quayside({ url: api.url, token: stack.env.QUAYSIDE_TOKEN });
  for (const [name] of sources) await client.run(name, { waitMs: MINUTE_MS });
  const ids: string[] = [];
  for (let n = 0; n < FIREHOSES; n++) {
    const document = firehoseDocument(partner, { path: `out/${n}.csv`, period }) as FirehoseDocument;
    ids.push((await client.firehoses.create(document)).id);
  }

  async function probe(): Promise<void> {
    for (const url of [api.url, /^Health.*(http:\S+)/m.exec(worker.stdout)![1]])
      await (await fetch(`${url}/readyz`)).text();
  }

  async function count(work: () => Promise<void>): Promise<Counts> {
    const requests = { PUT: 0, LIST: 0, GET: 0, DELETE: 0 };
    store.handle = (incoming, _reply, forward) => (requests[classOf(incoming)]++, forward());
    temporal.calls = {};
    const fromMs = Date.now();
    await work();
    const [{ ...made }, { RecordActivityTaskHeartbeat: heartbeats = 0, QueryWorkflow: queries = 0 }] = [
      requests,
      temporal.calls,
    ];
    const actions = heartbeats + queries + (await actionsInHistories(stack.services.temporal, fromMs, Date.now()));
    return { actions, 'heartbeats among them': heartbeats, ...made };
  }

  async function stop(): Promise<void> {
    await Promise.all([stack.stop(), partner.stop()]);
    for (const proxy of [store, temporal, hook]) proxy.stop();
  }

  return { stack, partner, client, ids, probe, count, stop };
}

/** As S3 prices them: a HEAD is a GET, and a copy a PUT. */
function classOf({ method, url = '' }: IncomingMessage): 'PUT' | 'LIST' | 'GET' | 'DELETE' {
  if (method === 'DELETE' || url.endsWith('?delete')) return 'DELETE';
  if (method === 'PUT' || method === 'POST') return 'PUT';
  return url.includes('list-type=') ? 'LIST' : 'GET';
}

/** Each start, activity, retry, local activity, timer, signal and change of search attributes, and a child twice. */
async function actionsInHistories(temporal: Client, fromMs: number, toMs: number): Promise<number> {
  let actions = 0;
  for await (const { workflowId, runId } of temporal.workflow.list()) {
    const { events } = await temporal.workflow.getHandle(workflowId, runId).fetchHistory();
    const inSpan = (events ?? []).filter(({ eventTime }) => {
      const atMs = Number(eventTime?.seconds) * 1_000 + (eventTime?.nanos ?? 0) / 1e6;
      return atMs >= fromMs && atMs < toMs;
    });
    actions += sumOf(inSpan, (event) => {
      if (event.workflowExecutionStartedEventAttributes)
        return workflowId.startsWith('scheduled/') ? 1 + SCHEDULE_ACTIONS : 1;
      if (event.activityTaskStartedEventAttributes) return (event.activityTaskStartedEventAttributes.attempt ?? 1) - 1;
      const isAction =
        event.activityTaskScheduledEventAttributes ??
        event.timerStartedEventAttributes ??
        event.workflowExecutionSignaledEventAttributes ??
        event.startChildWorkflowExecutionInitiatedEventAttributes ??
        event.upsertWorkflowSearchAttributesEventAttributes ??
        event.markerRecordedEventAttributes;
      return isAction ? 1 : 0;
    });
  }
  return actions;
}
