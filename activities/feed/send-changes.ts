import { openTarget } from '../../adapters/load/open-target.js';
import type { Delivery, Target } from '../../adapters/load/target.js';
import { QuaysideError } from '../../domain/failures.js';
import type { FeedState, Plan } from '../../domain/feed/state.js';
import { parseChange } from '../../formats/diff/change.js';
import { refusalLine } from '../../formats/diff/write-results.js';
import { fileLines } from '../../formats/lines.js';
import { showProgress } from '../activity-context.js';
import type { FeedWork } from './feed-work.js';

const BATCH_CHARACTERS = 4_000_000;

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

  const context = {
    feed,
    at: plan.at,
    names: plan.next.memory.names,
    isResumed: Boolean(plan.sender),
    signal,
    confirmTurn,
  };
  const target = await openTarget(work.services, work.settings, context);
  if (!target) return;
  const batches = batchesOf(path, plan.sent, target);
  const close = () => target.close().catch(() => {});
  const onAbort = () => void close();
  signal.addEventListener('abort', onAbort);
  try {
    for (let batch = batches.next().value; batch;) {
      const sending = batch;
      for (const delivery of sending) if (appliedEarlier.has(delivery.number)) delivery.answer = true;
      let next: IteratorResult<Delivery[], void> | undefined;
      const upcoming = () => (next ??= batches.next()).value ?? undefined;
      await target.send(sending, upcoming).finally(() => noteAnswers(sending));
      batch = upcoming();
    }
  } finally {
    signal.removeEventListener('abort', onAbort);
    batches.return();
    await close();
  }
}

/** From the same place and of the same size, the same batches: a target may know a repeat by where it starts. */
function* batchesOf(path: string, from: number, target: Target): Generator<Delivery[], void> {
  let batch: Delivery[] = [];
  let [number, characters] = [-1, 0];
  for (const text of fileLines(path)) {
    if (++number < from) continue;
    const delivery: Delivery = Object.assign(parseChange(text), { number });
    const [first] = batch;
    if (
      first &&
      (batch.length >= target.batchSize ||
        characters + text.length > BATCH_CHARACTERS ||
        !first.after !== !delivery.after)
    ) {
      yield batch;
      [batch, characters] = [[], 0];
    }
    batch.push(delivery);
    characters += text.length;
  }
  if (batch.length > 0) yield batch;
}
