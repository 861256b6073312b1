import { openTarget } from '../../adapters/load/open-target.js';
import { readBatches } from '../../adapters/load/read-batches.js';
import type { Delivery, LoadContext } from '../../adapters/load/target.js';
import { QuaysideError } from '../../domain/failures.js';
import type { FeedState, Plan } from '../../domain/feed/state.js';
import { doubtsAbout } from '../../domain/feed/target.js';
import { refusalLine } from '../../formats/diff/write-results.js';
import { showProgress } from '../activity-context.js';
import type { FeedWork } from './feed-work.js';
import { fetchHoldings } from './fetch-holdings.js';

/** Sends what the target has not yet answered, and notes each batch's answers before the next. `plan` is as it was found. */
export async function sendChanges(
  work: FeedWork,
  plan: Plan,
  path: string,
  isOurs: (state: FeedState) => boolean,
): Promise<void> {
  const { feed, journal, signal } = work;
  const overtaken = () => new QuaysideError('AlreadyRunning', `${feed}: another attempt has taken over this load.`);
  let confirmed = { atMs: Date.now(), asking: Promise.resolve() };
  function confirmTurn(ageMs: number): Promise<void> {
    signal.throwIfAborted();
    if (Date.now() - confirmed.atMs >= ageMs)
      confirmed = {
        atMs: Date.now(),
        asking: journal.refresh().then((state) => (isOurs(state) ? undefined : Promise.reject(overtaken()))),
      };
    return confirmed.asking;
  }

  const appliedEarlier = new Set(plan.applied);
  async function noteAnswers(batch: Delivery[]): Promise<void> {
    const unanswered = batch.findIndex(({ answer }) => answer === undefined);
    const answered = unanswered < 0 ? batch : batch.slice(0, unanswered);
    const applied = batch
      .slice(answered.length)
      .flatMap(({ number, answer }) => (answer === true && !appliedEarlier.has(number) ? [number] : []));
    if (answered.length + applied.length === 0) return;
    const sent = batch[0]!.number + answered.length;
    const refusals = answered.flatMap(({ number, answer }) =>
      typeof answer === 'string' ? [refusalLine(number, answer)] : [],
    );
    const refusalKey = refusals.length > 0 ? journal.newKey(work.turn, 'refusals.jsonl') : undefined;
    if (refusalKey) await work.store.put(refusalKey, refusals.join(''));
    if (!(await work.commit({ type: 'sent', sent, refusalKey, applied }, isOurs))) throw overtaken();
    showProgress({ at: plan.at, stage: 'loading', sent, changes: plan.changes });
  }

  const { names, absent, isXml = false } = plan.next.memory;
  const earlierNames = new Set(journal.state.loaded?.memory.names);
  const context: LoadContext = {
    feed,
    id: plan.id ?? plan.at,
    names,
    absent,
    newNames: names.filter((name) => !earlierNames.has(name)),
    isXml,
    hasDoubts: doubtsAbout(journal.state, plan.next.target).length > 0,
    holdings: () => fetchHoldings(work, journal.state.plan ?? plan, path),
    isResumed: Boolean(plan.sender),
    signal,
    confirmTurn,
  };
  const target = await openTarget(work.services, work.settings, context);
  if (!target) return;
  const batches = readBatches(path, plan.sent, target);
  async function readNext(): Promise<Delivery[] | void> {
    const { value: batch } = await batches.next();
    if (batch) await target?.prepare?.(batch);
    return batch;
  }
  const close = () => target.close().catch(() => {});
  const onAbort = () => void close();
  signal.addEventListener('abort', onAbort);
  try {
    for (let upcoming = readNext(), batch; (batch = await upcoming);) {
      const sending = batch;
      // Its failure is thrown when its turn comes.
      (upcoming = readNext()).catch(() => {});
      for (const delivery of sending) if (appliedEarlier.has(delivery.number)) delivery.answer = true;
      await target.send(sending).finally(() => noteAnswers(sending));
    }
  } finally {
    signal.removeEventListener('abort', onAbort);
    await Promise.all([batches.return(), close()]);
  }
}
