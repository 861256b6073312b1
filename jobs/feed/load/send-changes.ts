import { join } from 'node:path';
import { setImmediate as yieldToLoop } from 'node:timers/promises';
import type {
  AppendContext,
  Delivery,
  Holdings,
  LoadContext,
  TargetWriter,
} from '../../../connectors/contracts/target.js';
import { allOf } from '../../../domain/concurrency.js';
import { QuaysideError } from '../../../domain/failures.js';
import { jsonKey } from '../../../domain/layout.js';
import { parseChange } from '../../../formats/diff/change.js';
import { refusalLine } from '../../../formats/diff/write-results.js';
import { fileLines } from '../../../formats/line-cursor.js';
import { itemOn } from '../../../formats/records/json-array.js';
import { sendMessages } from '../../firehose/intake/intake.js';
import { targetOf } from '../../sources/feed-schema.js';
import { appendedBatches } from '../appended-files.js';
import type { FeedWork } from '../feed-work.js';
import { childTablesOf } from '../needs.js';
import { doubtsAbout, type FeedEvent, type FeedState, type Plan } from '../state.js';
import { APPENDED } from '../target.js';
import { otherFeedsOfTable } from './check-target.js';
import type { PlannedChanges } from './planned-changes.js';

const BATCH_CHARACTERS = 4_000_000;
/** Reading must yield to the event loop, because this thread is also sending the previous batch. */
const YIELD_AFTER_CHARACTERS = 200_000;

/** Reading must yield to the event loop, because this thread also sends the activity's heartbeats. */
const YIELD_AFTER_LINES = 10_000;

/**
 * Sends the changes that the target has not answered yet. Two batches are open at a time, so that the target has work
 * while the answers to the first are awaited and recorded. `plan` is the plan before this attempt claimed it.
 */
export async function sendChanges(
  work: FeedWork,
  plan: Plan,
  changes: PlannedChanges,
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
  let recorded = plan.sent;
  async function noteAnswers(batch: Delivery[]): Promise<void> {
    const unanswered = batch[0]!.number === recorded ? batch.findIndex(({ answer }) => answer === undefined) : 0;
    const answered = unanswered < 0 ? batch : batch.slice(0, unanswered);
    const applied = batch
      .slice(answered.length)
      .flatMap(({ number, answer }) => (answer === true && !appliedEarlier.has(number) ? [number] : []));
    if (answered.length + applied.length === 0) return;
    const sent = recorded + answered.length;
    const refusals = answered.flatMap(({ number, answer }) =>
      typeof answer === 'string' ? [refusalLine(number, answer)] : [],
    );
    const refusalKey = refusals.length > 0 ? journal.newKey(work.turn, 'refusals.jsonl') : undefined;
    if (refusalKey) await work.store.put(refusalKey, refusals.join(''));
    await noteSent({ sent, refusalKey, applied });
  }
  async function noteSent(progress: Omit<FeedEvent & { type: 'sent' }, 'type'>): Promise<void> {
    if (!(await work.commit({ type: 'sent', ...progress }, isOurs))) throw overtaken();
    recorded = progress.sent;
    work.showProgress({ at: plan.at, stage: 'loading', sent: recorded, changes: plan.changes });
  }

  const { names, absent, types, isXml = false } = plan.next.memory;
  const earlierNames = new Set(journal.state.loaded?.memory.names);
  const context: LoadContext = {
    feed,
    sendMessages: (id, ndjson, key) => sendMessages(work.services, id, ndjson, key),
    id: plan.id ?? plan.at,
    append: plan.next.keyedBy === APPENDED ? await appendContextOf(work, plan) : undefined,
    childTables: childTablesOf(work.source, feed),
    names,
    absent,
    types,
    newNames: names.filter((name) => !earlierNames.has(name)),
    isXml,
    hasDoubts: doubtsAbout(journal.state, plan.next.target).length > 0,
    holdings: () => fetchHoldings(work, journal.state.plan ?? plan, changes),
    isResumed: Boolean(plan.sender),
    signal,
    confirmTurn,
  };
  const target = await targetOf(work.settings)?.open(work.settings, context);
  if (!target) return;
  const close = () => target.close().catch(() => {});
  const onAbort = () => void close();
  signal.addEventListener('abort', onAbort);
  /** When the answers to the last batch are recorded, and to the one before it. */
  let [last, beforeLast] = [Promise.resolve(), Promise.resolve()];
  let wasDeleting = false;
  try {
    // After an attempt that was cut off, only batches make progress that lasts.
    const all = plan.sent === 0 && !plan.unanswered && changes.created;
    if (all && (await target.fill?.({ path: all, count: plan.changes }))) return await noteSent({ sent: plan.changes });
    for await (const batch of readBatches(changes, plan.sent, target)) {
      const isDeleting = !batch[0]!.after;
      // A deletion may make room for a new record, and so must neither arrive after it nor be repeated after it.
      await (isDeleting === wasDeleting ? beforeLast : last);
      wasDeleting = isDeleting;
      for (const delivery of batch) if (appliedEarlier.has(delivery.number)) delivery.answer = true;
      [beforeLast, last] = [last, allOf([last, target.send(batch, last)]).finally(() => noteAnswers(batch))];
      last.catch(() => {});
    }
  } finally {
    await last.finally(() => {
      signal.removeEventListener('abort', onAbort);
      return close();
    });
  }
}

async function appendContextOf(
  work: FeedWork,
  { changes, resend, replaced = 0, clearKey, next }: Plan,
): Promise<AppendContext> {
  const samples = clearKey ? [...fileLines(await work.fetch(clearKey, join(work.folder, 'clear.tsv')))] : [];
  async function fileNames() {
    const earlier = await appendedBatches(work.services.store, work.feed, work.journal.state.loaded);
    return [...earlier, ...(next.added?.batches ?? [])].map(({ name }) => name);
  }
  const otherFeeds = async () => (await otherFeedsOfTable(work)).map(({ name }) => name);
  return {
    turn: work.turn,
    changes,
    isReload: resend === 'created',
    replaced,
    filesToClear: samples.map(parseChange),
    fileNames,
    otherFeeds,
  };
}

/** The same arguments must give the same batches, because a target may recognise a repeated batch by its start. */
async function* readBatches(
  changes: PlannedChanges,
  from: number,
  target: TargetWriter,
): AsyncGenerator<Delivery[], void> {
  let batch: Delivery[] = [];
  let [number, characters, sinceYield] = [-1, 0, 0];
  for (const { key, before, after, characters: length } of changes) {
    if ((sinceYield += length) > YIELD_AFTER_CHARACTERS) sinceYield = await yieldToLoop(0);
    if (++number < from) continue;
    const isFull = batch.length >= target.batchSize || characters + length > BATCH_CHARACTERS;
    if (batch[0] && (isFull || !batch[0].after !== !after)) {
      yield batch;
      [batch, characters] = [[], 0];
    }
    batch.push({ number, key, before, after, answer: undefined });
    characters += length;
  }
  if (batch.length > 0) yield batch;
}

async function* linesIn(path: string): AsyncGenerator<string> {
  let count = 0;
  for (const line of fileLines(path)) yield ++count % YIELD_AFTER_LINES === 0 ? await yieldToLoop(line) : line;
}

/** `plan` is the current plan. */
async function fetchHoldings(work: FeedWork, plan: Plan, changes: PlannedChanges): Promise<Holdings> {
  const { sent, refusalKeys, next } = plan;
  async function* linesUnder(keys: (string | undefined)[]) {
    for (const key of keys) if (key) yield* linesIn(await work.fetch(key, join(work.folder, 'holdings')));
  }
  const refused = new Set<number>();
  for await (const line of linesUnder(refusalKeys)) refused.add((JSON.parse(line) as [number, string])[0]);

  async function* records() {
    const layers = (await work.layersOf(next)).map(({ prefix }) => `${prefix}records`);
    for await (const line of linesUnder([...layers, next.recordsKey ?? jsonKey(work.feed, next.at), next.keptKey])) {
      const json = itemOn(line);
      if (json) yield json;
    }
  }
  async function* unapplied() {
    let number = 0;
    for await (const line of linesIn(await changes.asFile())) {
      if (number >= sent || refused.has(number)) yield parseChange(line);
      number++;
    }
  }
  return { records: records(), unapplied: unapplied() };
}
