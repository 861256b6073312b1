import { join } from 'node:path';
import { hasNoPlan, type Doubt, type Loaded, type Plan } from '../../domain/feed/state.js';
import { doubtsAbout, isSameTarget, recordsIn, targetIdentity } from '../../domain/feed/target.js';
import type { Baseline } from '../../formats/diff/baseline.js';
import type { FeedWork } from './feed-work.js';

/** Each doubt about a target that was left is a copy of the records. Beyond this many, the oldest goes. */
const MOST_DOUBTS = 20;

type Draft = Omit<Plan, 'id' | 'sent' | 'refusalKeys' | 'sender'>;

/** `mayBeThere` tells the target that a record which is sent as new may have arrived before. */
export async function commitPlan(work: FeedWork, draft: Draft, mayBeThere = false): Promise<void> {
  const plan = { ...draft, id: `${draft.at}#${work.turn}`, sent: 0, refusalKeys: [] };
  await work.commit({ type: 'planned', plan: mayBeThere ? { ...plan, sender: 'none' } : plan }, hasNoPlan);
}

/**
 * The doubts that remain once the present target is in line. A target that the feed leaves goes on holding its records,
 * and should the feed come back, those that were deleted meanwhile must be deleted there too.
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

/** Gives up a plan. Its version is compared again, and whatever the plan may have changed is put right then. */
export async function abandonPlan(work: FeedWork, plan: Plan): Promise<void> {
  const { changesKey, changes, sent, applied = [], sender, unanswered = sender ? 1 : 0, next } = plan;
  const count = unanswered > 0 ? changes : applied.reduce((most, number) => Math.max(most, number + 1), sent);
  const path = count > 0 && (await work.fetch(changesKey, join(work.folder, 'abandoned.tsv')));
  const doubt = path ? await keepDoubt(work, next.target, { changes: path, count }) : undefined;
  // An attempt that was given up for dead may have sent more meanwhile.
  await work.commit({ type: 'abandoned', doubt }, (state) => JSON.stringify(state.plan) === JSON.stringify(plan));
}

async function keepDoubt(work: FeedWork, target: string, of: { records?: string; changes?: string; count?: number }) {
  const to = join(work.folder, 'doubt.jsonl');
  await work.run('listDoubted', { ...of, to });
  return { target, recordsKey: await work.keep('doubt.jsonl', to) };
}
