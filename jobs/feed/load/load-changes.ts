import { randomUUID } from 'node:crypto';
import { appendFile, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import pLimit from 'p-limit';
import type { TableLook } from '../../../connectors/contracts/target.js';
import { QuaysideError, type Failure } from '../../../domain/failures.js';
import type { ChangeCounts } from '../../../domain/outcome.js';
import { counted } from '../../../domain/text.js';
import type { Results } from '../../../formats/diff/write-results.js';
import { storeResults } from '../../history/result-files.js';
import type { FeedWork } from '../feed-work.js';
import { retryRelatives } from '../needs.js';
import { hasNoPlan, recordsTaken, type FeedState, type Loaded, type Plan } from '../state.js';
import { droppedTable, findingIn, isOutdated, leftOutOf, lookAtTarget, tableOf } from '../target.js';
import { reloadFeedsOfSameTable } from './check-target.js';
import { abandonPlan } from './plan-load.js';
import { PlannedChanges } from './planned-changes.js';
import { sendChanges } from './send-changes.js';

const PARTS_AT_ONCE = 3;

/** Finishes the load that the feed's state holds, or else brings the target in line with what was loaded. */
export async function loadChanges(work: FeedWork): Promise<void> {
  const { journal, settings } = work;
  const { loaded, isRetryWanted } = journal.state;
  if (!journal.state.plan && isRetryWanted && loaded) {
    // Imported on use, so that a worker that never compares never loads the code for it.
    const { planRepair } = await import('./plan-repair.js');
    await planRepair(work, loaded).catch((error: unknown) => work.noteFailure(loaded.at, error, hasNoPlan));
  }
  const stored = structuredClone(journal.state.plan);
  if (stored && stored.sent < stored.changes && isOutdated(stored, journal.state, settings))
    return abandonPlan(work, stored);

  const sender = randomUUID();
  let found: Plan | undefined;
  const isClaimed = await work.commit({ type: 'claimed', sender }, ({ plan }) =>
    Boolean((found = structuredClone(plan))),
  );
  if (!isClaimed || !found) return;
  const isOurs = ({ plan }: FeedState) => plan?.sender === sender;
  let sentNothing = true;
  const fetching = work.meanwhile(PlannedChanges.fetch(work, found));
  try {
    const isCurrent = !isOutdated(found, journal.state, settings);
    const [changes, look] = await Promise.all([
      fetching,
      isCurrent ? lookAtTarget(settings, found.next.memory.names) : undefined,
    ]);
    if (look && !(await stillFits(work, found, look, isOurs))) return;
    sentNothing = false;
    if (isCurrent) await sendChanges(work, found, changes, isOurs);
    const { plan } = await journal.refresh();
    if (plan?.sender === sender) await finishLoad(work, plan, changes, look);
  } catch (error) {
    const counts = found.counts ?? (await countChanges(work, found, fetching).catch(() => undefined));
    await work.noteFailure(found.at, error, isOurs, { sentNothing, counts });
  }
}

async function countChanges(work: FeedWork, plan: Plan, fetching: Promise<PlannedChanges>): Promise<ChangeCounts> {
  if (plan.isAllNew) return { created: plan.changes, updated: 0, deleted: 0 };
  const request = { changes: await (await fetching).asFile(), folder: work.folder };
  const { created, updated, deleted } = (await work.run('writeResults', request)).counts;
  return { created, updated, deleted };
}

/** The table may have been dropped while the plan waited. If the plan no longer fits, the next step starts again. */
async function stillFits(work: FeedWork, plan: Plan, look: TableLook, isOurs: (state: FeedState) => boolean) {
  const { settings, journal } = work;
  const { loaded } = journal.state;
  const dropped = loaded && droppedTable(work.feed, look, loaded, settings);
  if (dropped) throw new QuaysideError(dropped.type, dropped.message);
  await reloadFeedsOfSameTable(work, look);
  const { survivors = loaded?.target === plan.next.target ? recordsTaken(loaded) - plan.changes : 0 } = plan;
  const finding = loaded && survivors > 0 && findingIn(look, loaded, settings, survivors);
  if (finding && !(finding === 'columns' && plan.resend)) {
    await journal.wantReload(finding);
    await abandonPlan(work, structuredClone(journal.state.plan ?? plan));
    return false;
  }
  const isLost = look.state !== 'filled' && plan.sent > 0 && tableOf(settings)?.whenEmptied !== 'ignore';
  return !isLost || !(await work.commit({ type: 'restarted' }, isOurs));
}

async function finishLoad(
  work: FeedWork,
  plan: Plan,
  changes: PlannedChanges,
  before: TableLook | undefined,
): Promise<void> {
  const { at, kind, errorsKey, refusalKeys, next, report, conclusion, followers = [] } = plan;
  const { folder, settings } = work;
  const errors = errorsKey && (await work.fetch(errorsKey, join(folder, 'errors.jsonl')));
  const refusals = await pLimit(8).map(refusalKeys, (key, part) => work.fetch(key, join(folder, `refusals-${part}`)));
  const hasGrown = before?.isOurs && before.unmatched.length > 0;
  const look = hasGrown ? await lookAtTarget(settings, next.memory.names) : before;

  const count = followers.reduce((own, follower) => own - follower.count, plan.changes);
  const parts = [{ at, first: 0, start: 0, count, errors, report: { records: next.versionRecords, ...report } }];
  for (const follower of followers) {
    const previous = parts.at(-1)!;
    parts.push({
      ...follower,
      first: previous.first + previous.count,
      errors: undefined,
      report: { records: follower.count },
    });
  }
  const finished = await pLimit(PARTS_AT_ONCE).map(parts, async ({ at, errors, report, ...part }) => {
    const results = await changes.results({ errors, refusals, part });
    const failure =
      refusalIn(work.feed, results.counts.refused, results) ?? (at === plan.at ? conclusion?.gap?.failure : undefined);
    await storeResults(work.store, { feed: work.feed, at }, results.files, {
      ...results.counts,
      records: report.records,
      failure,
    });
    return {
      results,
      outcome: { at, kind, ...report, ...results.counts, left_out: leftOutOf(look, next.memory), failure },
    };
  });
  const refused = await keepRefused(
    work,
    finished.map(({ results }) => results),
  );
  // Before the load counts as finished, so that a crash cannot lose the request, and a command waits for its result.
  if (plan.changes > (refused?.count ?? 0)) await retryRelatives(work.services, work.source, work.feed);
  const [own, ...others] = finished.map(({ outcome }) => outcome);
  await work.finish([own!, ...others], { ...conclusion, loaded: { ...next, refused, ...work.seen(look) } });
}

async function keepRefused(work: FeedWork, parts: Results[]): Promise<Loaded['refused']> {
  const [first, ...others] = parts.filter(({ counts }) => counts.refused > 0);
  if (!first) return undefined;
  for (const { files } of others) await appendFile(first.files.refused, await readFile(files.refused));
  const count = others.reduce((sum, { counts }) => sum + counts.refused, first.counts.refused);
  return {
    changesKey: await work.keep('refused.tsv', first.files.refused),
    count,
    failure: refusalIn(work.feed, count, first),
  };
}

const refusalIn = (feed: string, count: number, { firstRefusal }: Results): Failure | undefined =>
  firstRefusal && {
    type: 'LoadRefused',
    message: `The target refused ${counted(count, 'record')}, which the next run tries again. To stop trying, run \`quayside dismiss ${feed}\`. The first${firstRefusal.line ? `, on line ${firstRefusal.line}` : ''}: ${firstRefusal.reason}`,
  };
