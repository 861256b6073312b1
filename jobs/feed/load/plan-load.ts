import { createReadStream, createWriteStream } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { jsonKey } from '../../../domain/layout.js';
import type { Baseline } from '../../../formats/diff/baseline.js';
import type { FeedWork } from '../feed-work.js';
import { doubtsAbout, hasNoPlan, isSameTarget, recordsIn, type Doubt, type Loaded, type Plan } from '../state.js';
import { keyedBy, targetIdentity } from '../target.js';

/** Each former target costs a copy of the records. Beyond this many, the oldest is dropped. */
const MOST_DOUBTS = 20;

type Draft = Omit<Plan, 'id' | 'sent' | 'refusalKeys' | 'sender'>;

/** `mayBeThere` tells the target that a record which is sent as new may have arrived before. */
export async function commitPlan(work: FeedWork, draft: Draft, mayBeThere = false): Promise<void> {
  const plan = { ...draft, id: `${draft.at}#${work.turn}`, sent: 0, refusalKeys: [] };
  await work.commit({ type: 'planned', plan: mayBeThere ? { ...plan, sender: 'none' } : plan }, hasNoPlan);
}

/**
 * The doubts that remain once the current target is up to date. A former target still holds its records. If the feed
 * returns to it, the records that were deleted meanwhile must be deleted there too.
 */
export async function doubtsAfter(work: FeedWork, loaded: Loaded, baseline: Baseline): Promise<Doubt[] | undefined> {
  const { state } = work.journal;
  const target = targetIdentity(work.settings);
  const settled = doubtsAbout(state, target);
  const doubts = (state.doubts ?? []).filter((doubt) => !settled.includes(doubt));
  if (loaded.target && !isSameTarget(loaded.target, target) && (recordsIn(loaded) > 0 || loaded.refused))
    doubts.push(await keepDoubt(work, loaded.target, { records: baseline.records, changes: baseline.refused }));
  return doubts.slice(-MOST_DOUBTS);
}

/** Abandons a plan. Its version is compared again, and that load corrects whatever the plan may have changed. */
export async function abandonPlan(work: FeedWork, plan: Plan): Promise<void> {
  const { changesKey, changes, sent, applied = [], sender, unanswered = sender ? 1 : 0, next } = plan;
  const count = unanswered > 0 ? changes : applied.reduce((most, number) => Math.max(most, number + 1), sent);
  const path = count > 0 && (await work.fetch(changesKey, join(work.folder, 'abandoned.tsv')));
  const doubt = path ? await keepDoubt(work, next.target, { changes: path, count }) : undefined;
  // An attempt that timed out may still be running, and may have sent more meanwhile.
  await work.commit({ type: 'abandoned', doubt }, (state) => JSON.stringify(state.plan) === JSON.stringify(plan));
}

async function keepDoubt(work: FeedWork, target: string, of: { records?: string; changes?: string; count?: number }) {
  const to = join(work.folder, 'doubt.jsonl');
  await work.run('listDoubted', { ...of, to });
  return { target, recordsKey: await work.keep('doubt.jsonl', to) };
}

/** Runs while the new version is read. That is faster than fetching only the changed records once they are known. */
export async function fetchBaseline(work: FeedWork, loaded: Loaded): Promise<Baseline> {
  const { readSettings: settings } = work;
  const folder = join(work.folder, 'loaded');
  await mkdir(folder);
  const fetch = (key: string, name: string) => work.fetch(key, join(folder, name));
  const records = await fetch(loaded.recordsKey ?? jsonKey(work.feed, loaded.at), 'loaded.json');
  if (loaded.keptKey) await append(await fetch(loaded.keptKey, 'kept.jsonl'), records);
  const refused = loaded.refused && (await fetch(loaded.refused.changesKey, 'changes.tsv'));
  const index = await fetch(loaded.indexKey, 'index.parquet');
  const ranks = loaded.filesKey && index;
  if (loaded.keyedBy === keyedBy(settings)) return { records, refused, index, ranks };
  return { ...(await work.run('rekey', { records, refused, settings, folder })), ranks };
}

/** The records of these doubts, indexed by the feed's present key. */
export async function fetchDoubted(work: FeedWork, doubts: Doubt[]): Promise<Baseline | undefined> {
  if (doubts.length === 0) return undefined;
  const folder = join(work.folder, 'doubted');
  await mkdir(folder);
  const records = join(folder, 'doubted.jsonl');
  for (const { recordsKey } of doubts) await append(await work.fetch(recordsKey, join(folder, 'part')), records);
  return work.run('rekey', { records, refused: undefined, settings: work.readSettings, folder });
}

const append = (from: string, to: string): Promise<void> =>
  pipeline(createReadStream(from), createWriteStream(to, { flags: 'a' }));
