import { join } from 'node:path';
import type { Baseline } from '../../../formats/diff/baseline.js';
import type { FeedWork } from '../feed-work.js';
import { doubtsAbout, hasNoPlan, isSameTarget, recordsIn, type Doubt, type Loaded, type Plan } from '../state.js';
import { APPENDED, targetIdentity } from '../target.js';
import { PlannedChanges } from './planned-changes.js';

/** Each former target costs a copy of the records. Beyond this many, the oldest is dropped. */
const MOST_DOUBTS = 20;

export type Draft = Omit<Plan, 'id' | 'sent' | 'refusalKeys' | 'sender'>;

/** `mayBeThere` tells the target that a record which is sent as new may have arrived before. */
export async function commitPlan(work: FeedWork, draft: Draft, mayBeThere = false): Promise<void> {
  const plan = { ...draft, id: `${draft.at}#${work.turn}`, sent: 0, refusalKeys: [] };
  await work.commit({ type: 'planned', plan: mayBeThere ? { ...plan, sender: 'none' } : plan }, hasNoPlan);
}

/**
 * The doubts that remain once the current target is up to date. A former target still holds its records. If the feed
 * returns to it, the records that were deleted meanwhile must be deleted there too.
 */
export async function doubtsAfter(work: FeedWork, loaded: Loaded | undefined, baseline?: Baseline): Promise<Doubt[]> {
  const { state } = work.journal;
  const target = targetIdentity(work.settings);
  const settled = doubtsAbout(state, target);
  const doubts = (state.doubts ?? []).filter((doubt) => !settled.includes(doubt));
  if (loaded?.target && !isSameTarget(loaded.target, target) && (recordsIn(loaded) > 0 || loaded.refused)) {
    const former = baseline && { records: baseline.records, changes: baseline.refused };
    doubts.push(former ? await keepDoubt(work, loaded.target, former) : { target: loaded.target });
  }
  return doubts.slice(-MOST_DOUBTS);
}

export async function noteInLine(work: FeedWork, loaded?: Loaded, doubts?: Doubt[]): Promise<void> {
  await work.commit({ type: 'inLine', loaded, doubts }, hasNoPlan);
}

/** Abandons a plan. Its version is compared again, and that load corrects whatever the plan may have changed. */
export async function abandonPlan(work: FeedWork, plan: Plan): Promise<void> {
  const { changes, sent, applied = [], sender, unanswered = sender ? 1 : 0, next } = plan;
  const count = unanswered > 0 ? changes : applied.reduce((most, number) => Math.max(most, number + 1), sent);
  const path = count > 0 && (await (await PlannedChanges.fetch(work, plan)).asFile());
  const keep = (changes: string) =>
    next.keyedBy === APPENDED
      ? keepSample(work, next.target, changes)
      : keepDoubt(work, next.target, { changes, count });
  const doubt = path ? await keep(path) : undefined;
  // An attempt that timed out may still be running, and may have sent more meanwhile.
  await work.commit({ type: 'abandoned', doubt }, (state) => JSON.stringify(state.plan) === JSON.stringify(plan));
}

async function keepDoubt(work: FeedWork, target: string, of: { records?: string; changes?: string; count?: number }) {
  const to = join(work.folder, 'doubt.jsonl');
  await work.run('listDoubted', { ...of, to });
  return { target, recordsKey: await work.keep('doubt.jsonl', to) };
}

async function keepSample(work: FeedWork, target: string, changes: string): Promise<Doubt> {
  const to = join(work.folder, 'sample.tsv');
  await work.run('sampleFiles', { changes, to });
  return { target, sampleKey: await work.keep('sample.tsv', to) };
}
