import { readdir, readFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { groupBy } from '../../domain/grouping.js';
import { INTERNAL } from '../../domain/layout.js';
import { eventLogOf, PAGE_EVENTS, PAGES } from '../../jobs/events/event-log.js';
import { HOMES } from '../../jobs/firehose/keys.js';
import { ledgerOf } from '../../jobs/firehose/ledger-journal.js';
import { LATE_HASHES } from '../../jobs/history/versions.js';
import type { Postgres } from '../support/postgres.js';
import type { QuaysideProcess } from '../support/quayside-process.js';
import type { Stack } from '../support/stack.js';

/** What is watched, and by how much each may rise without that meaning anything. */
const NOISE = {
  workerMb: 50,
  apiMb: 50,
  workerFiles: 50,
  apiFiles: 50,
  workerThreads: 10,
  scratchEntries: 30,
  journalEntries: 600,
  otherObjects: 100,
  unpagedEvents: PAGE_EVENTS,
  databaseSessions: 5,
  progressRows: 5,
  runningWorkflows: 10,
  longestHistory: 1_100,
};

export type Sample = Record<keyof typeof NOISE, number>;

/** `worker` and `api` are processes that no fault kills. Their open files include their sockets. */
export async function takeSample(
  stack: Stack,
  postgres: Postgres,
  worker: QuaysideProcess,
  api: QuaysideProcess,
): Promise<Sample> {
  const { temporal, store } = stack.services;
  const lengths: number[] = [];
  for await (const { workflowId, runId } of temporal.workflow.list({ query: 'ExecutionStatus = "Running"' })) {
    lengths.push((await temporal.workflow.getHandle(workflowId, runId).describe()).historyLength);
  }
  const [database] = await postgres.query<Pick<Sample, 'databaseSessions' | 'progressRows'>>(
    `select (select count(*)::int from pg_stat_activity where backend_type = 'client backend') as "databaseSessions",
      (select count(*)::int from quayside_progress) as "progressRows"`,
  );
  await eventLogOf(store).refresh();
  return {
    workerMb: Math.round((await statusOf(worker, 'VmRSS')) / 1024),
    apiMb: Math.round((await statusOf(api, 'VmRSS')) / 1024),
    workerFiles: (await readdir(`/proc/${worker.child.pid}/fd`)).length,
    apiFiles: (await readdir(`/proc/${api.child.pid}/fd`)).length,
    workerThreads: await statusOf(worker, 'Threads'),
    scratchEntries: await countScratchEntries(stack),
    ...(await countInternalObjects(stack)),
    unpagedEvents: eventLogOf(store).state.tail.length,
    ...database!,
    runningWorkflows: lengths.length,
    longestHistory: Math.max(0, ...lengths),
  };
}

/**
 * Each measure's mean in each third of the run. Journals fill during the first, so growth is judged between the other
 * two, where a steady leak would show as two thirds more.
 */
export function judgeGrowth(samples: Sample[]) {
  const third = Math.floor(samples.length / 3);
  return Object.entries(NOISE).map(([measure, noise]) => {
    const [first = 0, second = 0, last = 0] = [0, third, samples.length - third].map((start) =>
      Math.round(
        samples.slice(start, start + third).reduce((sum, sample) => sum + sample[measure as keyof Sample], 0) / third,
      ),
    );
    return { measure, first, second, last, grows: last > second * 1.2 + noise };
  });
}

/**
 * A journal keeps its entries for 20 minutes, and up to 512 more until its next snapshot. They are counted apart, because
 * their number would hide a slow leak of anything else.
 *
 * Three kinds of object rightly grow, and each is left out only as far as it has a reason to exist:
 * - A hash lives as long as its version, and some sources keep every version.
 * - An unconfirmed file keeps its content until a person has decided, which here is at the end.
 * - Events are kept for a year. The check of the events counts their pages.
 */
async function countInternalObjects(stack: Stack): Promise<Pick<Sample, 'journalEntries' | 'otherObjects'>> {
  const { store } = stack.services;
  const keys = (await stack.keys(INTERNAL)).filter((key) => !key.startsWith(PAGES));
  const journalEntries = keys.filter((key) => key.includes('/entries/')).length;
  const hashes = keys.filter((key) => key.startsWith(LATE_HASHES));
  const versions = await Promise.all(hashes.map((key) => store.stat(key.replace(LATE_HASHES, 'raw/'))));
  const ledgers = await Promise.all((await store.folders(HOMES)).map((id) => ledgerOf(store, id).refresh()));
  const unconfirmed = ledgers.flatMap(({ held }) => [...held.values()].filter(({ fate }) => fate === 'unconfirmed'));
  const rightful = versions.filter(Boolean).length + new Set(unconfirmed.map(({ content }) => content.blob)).size;
  return { journalEntries, otherObjects: keys.length - journalEntries - rightful };
}

/** Shows where to look if the objects grow. */
export async function largestFolders(stack: Stack): Promise<Record<string, number>> {
  const folders = groupBy(await stack.keys(INTERNAL), dirname).sort((one, other) => other.length - one.length);
  return Object.fromEntries(folders.slice(0, 40).map((keys) => [dirname(keys[0]), keys.length]));
}

async function countScratchEntries({ folder }: Stack): Promise<number> {
  const unfinished = (await readdir(join(folder, 'inputs'))).map((source) => `inputs/${source}/.unfinished`);
  const entries = ['.quayside/scratch', ...unfinished].map((path) =>
    readdir(join(folder, path), { recursive: true }).catch(() => []),
  );
  return (await Promise.all(entries)).flat().length;
}

async function statusOf({ child }: QuaysideProcess, field: string): Promise<number> {
  return Number(new RegExp(`^${field}:\\s+(\\d+)`, 'm').exec(await readFile(`/proc/${child.pid}/status`, 'utf8'))?.[1]);
}
