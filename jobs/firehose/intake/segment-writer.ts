import { randomBytes } from 'node:crypto';
import { Readable } from 'node:stream';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { groupCommit } from '../../../domain/concurrency.js';
import { QuaysideError } from '../../../domain/failures.js';
import { sumOf } from '../../../domain/grouping.js';
import { encodeSegment, type Accepted } from '../../../formats/firehose/segment.js';
import type { Services } from '../../../platform/services.js';
import type { Store } from '../../../platform/store/store.js';
import { batchOf, segmentName, segmentsPrefix, SMALL_SEGMENT_BYTES, type IntakeLane, type Segment } from '../keys.js';
import { wakeLane } from '../ledger-journal.js';
import type { FileSettings } from '../schema.js';
import { windowAt, type Window } from '../windows.js';

export interface Revision {
  revision: string;
  settings: FileSettings;
}

const SEGMENT_BYTES = 16_000_000;
const LONGEST_GATHERING_MS = 10;
/** A write costs about as much as this many requests. */
const ENOUGH_REQUESTS = 100;
/** Far shorter than the ledger remembers a claim, so a late retry cannot bring back a sealed segment. */
const WRITE_DEADLINE_MS = 20_000;
/** The worker is woken to join small segments once there are so many, or they hold so much. */
const COMPACT_EVERY = { segments: 1_000, bytes: 16_000_000 };
/** Temporal takes about five signals a second for one workflow. */
const WAKE_EVERY_MS = 1_000;
/** Below this size, it is faster to concatenate the pieces than to stream them. */
const LARGE_PIECE_BYTES = 1_000_000;
const NO_WINDOW: Window = { startMs: 0, endMs: 0 };

/** The requests that will share a segment. */
class Group {
  readonly requests: Accepted[] = [];
  bytes = 0;
  settleAs!: (write: Promise<void>) => void;
  readonly stored = new Promise<void>((resolve) => (this.settleAs = resolve));

  constructor(readonly under: Revision) {}
}

/** Stores one firehose's requests of one lane. Those that arrive during a write share the next one. */
export class SegmentWriter {
  private readonly waiting: Group[] = [];
  private arrivals = 0;
  private isWriting = false;
  private endGathering = (): void => {};
  private readonly writer = randomBytes(6).toString('hex');
  private sequence = 0;
  private acceptedMs = 0;
  /** In small segments, since the last wake-up. */
  private smallBytes = 0;
  /** By batch, until its window ends. */
  private readonly lastStored = new Map<string, Pick<Segment, 'sequence' | 'acceptedMs' | 'endMs'>>();
  private open = { revision: '', window: NO_WINDOW };
  private isOpenWindowAnnounced = false;

  private readonly wake = groupCommit(async () => {
    if (!(await wakeLane(this.services, this.id, this.lane))) this.isOpenWindowAnnounced = false;
    await sleep(WAKE_EVERY_MS, undefined, { ref: false });
  });

  constructor(
    private readonly services: Services,
    private readonly id: string,
    private readonly lane: IntakeLane,
    private readonly lingerMs: number,
  ) {}

  write(accepted: Accepted, under: Revision): Promise<void> {
    let group = this.waiting.at(-1);
    if (group?.under.revision !== under.revision || group.bytes + accepted.body.length > SEGMENT_BYTES)
      this.waiting.push((group = new Group(under)));
    group.requests.push(accepted);
    group.bytes += accepted.body.length;
    this.arrivals++;
    if (!this.isWriting) void this.writeAll();
    else if (group.requests.length === ENOUGH_REQUESTS) this.endGathering();
    return group.stored;
  }

  private async writeAll(): Promise<void> {
    this.isWriting = true;
    for (;;) {
      if (!this.hasEnough) await this.gather();
      const group = this.waiting.shift();
      if (!group) break;
      const written = this.storeSegment(group);
      // The next write leaves first, so that the store works while these requests are answered.
      group.settleAs(written.then(() => nextTurn()));
      await written.catch(() => {});
    }
    this.isWriting = false;
  }

  /** If there is a second group, the first takes no more requests. */
  private get hasEnough(): boolean {
    return (
      this.waiting.length > 1 || (this.lingerMs === 0 && (this.waiting[0]?.requests.length ?? 0) >= ENOUGH_REQUESTS)
    );
  }

  /**
   * Waits while each turn of the event loop brings more requests, so that the producers that were just answered can share
   * the write. A larger crowd is cut in two: one part is read and answered while the other is stored.
   */
  private async gather(): Promise<void> {
    await (this.lingerMs > 0 ? sleep(this.lingerMs) : nextTurn());
    const untilMs = performance.now() + LONGEST_GATHERING_MS;
    for (let seen = -1; this.arrivals > seen && !this.hasEnough && performance.now() < untilMs;) {
      seen = this.arrivals;
      await new Promise<void>((resolve) => setImmediate((this.endGathering = resolve)));
    }
  }

  private async storeSegment({ requests, bytes, under }: Group): Promise<void> {
    // Keys must keep the order of writing, whatever the clock does.
    const acceptedMs = (this.acceptedMs = Math.max(this.acceptedMs, Date.now()));
    const window = this.windowFor(acceptedMs, under);
    const count = sumOf(requests, (request) => request.count);
    const [writer, sequence] = [this.writer, ++this.sequence];
    const segment = { ...window, revision: under.revision, acceptedMs, sequence, writer, count };
    const name = segmentName({ ...segment, previous: this.lastStored.get(batchOf(segment)) });
    await this.put(segmentsPrefix(this.id, this.lane) + name, encodeSegment(requests, acceptedMs));
    this.lastStored.set(batchOf(segment), segment);

    if (bytes < SMALL_SEGMENT_BYTES) this.smallBytes += bytes;
    const isCrowded = sequence % COMPACT_EVERY.segments === 0 || this.smallBytes >= COMPACT_EVERY.bytes;
    // The workflow sleeps until the window ends, so it needs no wake-up for each segment.
    if (!this.isOpenWindowAnnounced || Date.now() >= window.endMs || isCrowded) {
      this.smallBytes = 0;
      this.isOpenWindowAnnounced = true;
      void this.wake();
    }
  }

  private windowFor(timeMs: number, { revision, settings }: Revision): Window {
    if (this.lane === 'messages' && (timeMs >= this.open.window.endMs || revision !== this.open.revision)) {
      this.open = { revision, window: windowAt(timeMs, settings.period, settings.timezone) };
      this.isOpenWindowAnnounced = false;
      for (const [batch, { endMs }] of this.lastStored) if (endMs <= timeMs) this.lastStored.delete(batch);
    }
    return this.open.window;
  }

  private async put(key: string, segment: Buffer[]): Promise<void> {
    const deadline = new AbortController();
    const timer = setTimeout(() => {
      deadline.abort(
        new QuaysideError('StoreUnavailable', `The store did not answer in ${WRITE_DEADLINE_MS / 1000} s.`),
      );
    }, WRITE_DEADLINE_MS);
    try {
      await putPieces(this.services.store.with({ signal: deadline.signal }), key, segment);
    } catch (error) {
      deadline.signal.throwIfAborted();
      throw error;
    } finally {
      clearTimeout(timer);
    }
  }
}

function putPieces(store: Store, key: string, pieces: Buffer[]): Promise<void> {
  const size = sumOf(pieces, ({ length }) => length);
  return size < pieces.length * LARGE_PIECE_BYTES
    ? store.put(key, Buffer.concat(pieces, size))
    : store.putStream(key, size, () => Readable.from(pieces));
}
