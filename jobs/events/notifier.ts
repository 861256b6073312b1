import { groupCommit } from '../../domain/concurrency.js';
import { failureOf } from '../../domain/failures.js';
import { redact } from '../../domain/redaction.js';
import type { StoreServices } from '../../platform/services.js';
import { eventLogOf } from './event-log.js';
import { positionOf, serveReader } from './readers.js';
import { listReceivers, readerFor, type StoredReceiver } from './receivers.js';

/** A worker learns of its own events at once. It asks for those of other processes only while there is a receiver. */
const LOOK_EVERY_MS = { withReceivers: 5_000, without: 60_000 };
/** While there is no receiver, an event matters only if it adds one. So a busy worker's events share one look. */
const FIND_FIRST_RECEIVER_MS = 1_000;

/** Without jitter, because every worker must come to the same time for the next attempt. */
const restMs = (attempts: number): number => Math.min(1_000 * 2 ** (attempts - 1), 30_000);

export interface Notifier {
  /** Looks for new events and changed receivers now. */
  wake(): void;
  stop(): Promise<void>;
}

/** Posts the log's events to the receivers of `notify`. Each has a task of its own, so none waits for another. */
export function startNotifier({ store, vault, log }: StoreServices): Notifier {
  const events = eventLogOf(store);
  /** By the receiver's settings. */
  const tasks = new Map<string, { ended: AbortController; done: Promise<void> }>();
  let receivers: StoredReceiver[] = [];
  let listed = { lastId: '', atMs: 0 };
  let [timer, dueMs, isStopped] = [undefined as NodeJS.Timeout | undefined, Infinity, false];
  const warn = (error: unknown) => log.warn(`Events wait to be posted: ${redact(failureOf(error).message)}`);

  const look = groupCommit(async () => {
    await events.refresh();
    // Each change to a receiver is an event.
    if (events.state.lastId !== listed.lastId || Date.now() - listed.atMs > LOOK_EVERY_MS.without) {
      const { lastId } = events.state;
      receivers = await listReceivers(vault);
      listed = { lastId, atMs: Date.now() };
    }
    const wanted = new Map(isStopped ? [] : receivers.map((receiver) => [JSON.stringify(receiver), receiver]));
    for (const [settings, { ended }] of tasks) if (!wanted.has(settings)) ended.abort();
    for (const [settings, receiver] of wanted) {
      if (tasks.has(settings)) continue;
      const ended = new AbortController();
      const done = serve(receiver, ended.signal).catch(warn);
      tasks.set(settings, { ended, done: done.finally(() => tasks.delete(settings)) });
    }
  });

  async function serve(stored: StoredReceiver, signal: AbortSignal): Promise<void> {
    const [reader, startedMs] = [readerFor(stored), Date.now()];
    await serveReader(store, reader, { signal, restMs });
    const { failure } = positionOf(store, reader.name).state.position;
    if (!failure || failure.atMs < startedMs) return;
    log.warn(`${stored.receiver.name} did not take an event, at attempt ${failure.attempts}: ${failure.message}`);
    wakeIn(restMs(failure.attempts) + 10);
  }

  function wakeIn(waitMs: number): void {
    if (isStopped || Date.now() + waitMs >= dueMs) return;
    clearTimeout(timer);
    dueMs = Date.now() + waitMs;
    timer = setTimeout(() => {
      dueMs = Infinity;
      void look()
        .catch(warn)
        .then(() => wakeIn(LOOK_EVERY_MS[receivers.length > 0 ? 'withReceivers' : 'without']));
    }, waitMs);
  }

  const wake = () => wakeIn(0);
  const onAdded = () => wakeIn(receivers.length > 0 ? 0 : FIND_FIRST_RECEIVER_MS);
  events.on('added', onAdded);
  wake();
  return {
    wake,
    async stop() {
      isStopped = true;
      clearTimeout(timer);
      events.off('added', onAdded);
      for (const { ended } of tasks.values()) ended.abort();
      await Promise.all([...tasks.values()].map(({ done }) => done));
    },
  };
}
