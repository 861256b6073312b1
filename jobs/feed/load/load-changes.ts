import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import pLimit from 'p-limit';
import type { TableLook } from '../../../connectors/contracts/target.js';
import { QuaysideError, type Failure } from '../../../domain/failures.js';
import { counted } from '../../../domain/text.js';
import type { FeedWork } from '../feed-work.js';
import { retryRelatives } from '../needs.js';
import { hasNoPlan, recordsTaken, type FeedState, type Plan } from '../state.js';
import { droppedTable, findingIn, isOutdated, leftOutOf, lookAtTarget, tableOf } from '../target.js';
import { reloadFeedsOfSameTable } from './check-target.js';
import { abandonPlan } from './plan-load.js';
import { sendChanges } from './send-changes.js';

/** Finishes the load that the feed's state holds, or else brings the target in line with what was loaded. */
export async function loadChanges(work: FeedWork): Promise<void> {
  const { journal, folder, settings } = work;
  const { loaded, isRetryWanted } = journal.state;
  if (!journal.state.plan && isRetryWanted && loaded) {
    // Imported on use, so that a worker that never compares never loads DuckDB.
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
  try {
    const isCurrent = !isOutdated(found, journal.state, settings);
    const [changes, look] = await Promise.all([
      work.meanwhile(work.fetch(found.changesKey, join(folder, 'changes.tsv'))),
      isCurrent ? lookAtTarget(settings, found.next.memory.names) : undefined,
    ]);
    if (look && !(await stillFits(work, found, look, isOurs))) return;
    sentNothing = false;
    if (isCurrent) await sendChanges(work, found, changes, isOurs);
    const { plan } = await journal.refresh();
    if (plan?.sender === sender) await finishLoad(work, plan, changes, look);
  } catch (error) {
    await work.noteFailure(found.at, error, isOurs, sentNothing);
  }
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

async function finishLoad(work: FeedWork, plan: Plan, changes: string, before: TableLook | undefined): Promise<void> {
  const { at, kind, errorsKey, refusalKeys, next, report, conclusion } = plan;
  const { folder, settings } = work;
  const errors = errorsKey && (await work.fetch(errorsKey, join(folder, 'errors.jsonl')));
  const refusals = await pLimit(8).map(refusalKeys, (key, part) => work.fetch(key, join(folder, `refusals-${part}`)));
  const results = await work.run('writeResults', { changes, errors, refusals, folder });
  const { counts, files, firstRefusal } = results;
  const refusal: Failure = {
    type: 'LoadRefused',
    message: `The target refused ${counted(counts.refused, 'record')}, which the next run tries again. To stop trying, run \`quayside dismiss ${work.feed}\`. The first${firstRefusal?.line ? `, on line ${firstRefusal.line}` : ''}: ${firstRefusal?.reason}`,
  };
  const refused =
    counts.refused > 0
      ? { changesKey: await work.keep('refused.tsv', files.refused), count: counts.refused, failure: refusal }
      : undefined;
  const hasGrown = before?.isOurs && before.unmatched.length > 0;
  const look = hasGrown ? await lookAtTarget(settings, next.memory.names) : before;
  const outcome = {
    at,
    kind,
    records: next.versionRecords,
    ...report,
    ...counts,
    left_out: leftOutOf(look, next.memory),
  };
  await work.publish(at, results);
  // Before the load counts as finished, so that a crash cannot lose the request, and a command waits for its result.
  if (plan.changes > counts.refused) await retryRelatives(work.services, work.source, work.feed);
  await work.finish(
    { ...outcome, failure: refused?.failure ?? conclusion?.gap?.failure },
    { ...conclusion, loaded: { ...next, refused, ...work.seen(look) } },
  );
}
