import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import pLimit from 'p-limit';
import { RawHistory } from '../../adapters/history/raw-history.js';
import type { Failure } from '../../domain/failures.js';
import { hasNoPlan, type FeedState, type Plan } from '../../domain/feed/state.js';
import { counted } from '../../domain/quantities.js';
import type { FeedWork } from './feed-work.js';
import { sendChanges } from './send-changes.js';

/** Finishes the load that the feed's state holds, or else tries its refused records again. */
export async function loadChanges(work: FeedWork): Promise<void> {
  const { journal, folder } = work;
  if (!journal.state.plan) await planRetry(work);
  const sender = randomUUID();
  let found: Plan | undefined;
  const isClaimed = await work.commit({ type: 'claimed', sender }, ({ plan }) =>
    Boolean((found = structuredClone(plan))),
  );
  if (!isClaimed || !found) return;
  const isOurs = ({ plan }: FeedState) => plan?.sender === sender;
  try {
    const changes = await work.fetch(found.changesKey, join(folder, 'changes.tsv'));
    await sendChanges(work, found, changes, isOurs);
    const { plan } = await journal.refresh();
    if (plan?.sender === sender) await finishLoad(work, plan, changes);
  } catch (error) {
    await work.noteSetback(found.at, error, isOurs);
  }
}

/** The file is unchanged, so there is no version: the results get a time of their own. */
async function planRetry(work: FeedWork): Promise<void> {
  const { loaded, isRetryWanted } = work.journal.state;
  if (!isRetryWanted || !loaded?.refused) return;
  const at = await (await RawHistory.open(work.store, work.source)).takeTimestamp(work.feed);
  const { changesKey, count: changes } = loaded.refused;
  const plan: Plan = { at, kind: 'retry', changesKey, changes, sent: 0, refusalKeys: [], next: loaded };
  await work.commit({ type: 'planned', plan }, hasNoPlan);
}

async function finishLoad(
  work: FeedWork,
  { at, kind, errorsKey, refusalKeys, next }: Plan,
  changes: string,
): Promise<void> {
  const { folder } = work;
  const errors = errorsKey && (await work.fetch(errorsKey, join(folder, 'errors.jsonl')));
  const refusals = await pLimit(8).map(refusalKeys, (key, part) => work.fetch(key, join(folder, `refusals-${part}`)));
  const results = await work.run('writeResults', { changes, errors, refusals, folder });
  const { counts, files, firstRefusal } = results;
  const refused =
    counts.refused > 0
      ? { changesKey: await work.keep('refused.tsv', files.refused), count: counts.refused }
      : undefined;
  const failure: Failure | undefined = refused && {
    type: 'LoadRefused',
    message: `The target refused ${counted(refused.count, 'record')}, which the next run tries again. The first: ${firstRefusal}`,
  };
  await work.publish(at, results);
  await work.finish({ at, kind, records: next.versionRecords, ...counts, failure }, { ...next, refused });
}
