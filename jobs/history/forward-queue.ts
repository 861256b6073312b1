import type { EventFacts } from '../../domain/events.js';

/**
 * The files that a source owes each firehose. The journal entry that records a version also queues it, so no file is in
 * history without being due. The firehose's ledger holds the last number that it has taken, so none is taken twice.
 */

export interface QueuedFile {
  /** It rises through a queue. It starts from the clock, so a journal that begins anew does not repeat a number. */
  number: number;
  name: string;
  /** Of its version under `raw/`. */
  key: string;
  size: number;
  arrivedMs: number;
}

export interface ForwardQueue {
  lastNumber: number;
  /** Oldest first. The firehose may have taken the first ones already. */
  waiting: QueuedFile[];
  /** How many files the run that started at `runMs` has added, in all its attempts. */
  lastRun?: { runMs?: number; files: number };
}

/** By firehose. A queue stays when it is empty, because the firehose may still need bytes in the source's history. */
export type ForwardQueues = Map<string, ForwardQueue>;

/** A person forwards a version from history. */
interface Requeued {
  op: 'requeued';
  to: string[];
  file: Omit<QueuedFile, 'number'>;
  event: EventFacts;
}

export type QueueChange = Requeued | Dequeued;

type Dequeued = { firehose: string; upTo: number } & (
  | { op: 'taken' }
  /** The firehose is gone. Each of `to` gets the files with these numbers in its place. */
  | { op: 'rerouted'; to: { firehose: string; numbers: number[] }[] }
);

export function enqueue(queues: ForwardQueues, firehose: string, file: Omit<QueuedFile, 'number'>, runMs?: number) {
  const queue = queues.get(firehose) ?? { lastNumber: 0, waiting: [] };
  queues.set(firehose, queue);
  queue.lastNumber = Math.max(queue.lastNumber + 1, file.arrivedMs);
  queue.waiting.push({ ...file, number: queue.lastNumber });
  if (runMs === undefined) return;
  queue.lastRun = { runMs, files: (queue.lastRun && queue.lastRun.runMs === runMs ? queue.lastRun.files : 0) + 1 };
}

export function applyToQueues(queues: ForwardQueues, change: QueueChange): void {
  if (change.op === 'requeued') return change.to.forEach((firehose) => enqueue(queues, firehose, change.file));
  const queue = queues.get(change.firehose);
  if (!queue) return;
  for (const { firehose, numbers } of change.op === 'rerouted' ? change.to : []) {
    const chosen = new Set(numbers);
    for (const file of queue.waiting) if (chosen.has(file.number)) enqueue(queues, firehose, file);
  }
  queue.waiting = queue.waiting.filter(({ number }) => number > change.upTo);
}
