import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { pMapIterable } from 'p-map';
import { failureOf, QuaysideError } from '../../../domain/failures.js';
import { inLots } from '../../../domain/grouping.js';
import { timestampOf } from '../../../domain/layout.js';
import { statesSeq } from '../../../formats/firehose/control-text.js';
import { KeySet } from '../../../formats/firehose/key-set.js';
import type { Idempotency } from '../../../formats/firehose/segment.js';
import type { Services } from '../../../platform/services.js';
import { LOOK_AGAIN_AFTER_MS } from '../../../platform/store/store.js';
import { findFirehose } from '../firehoses.js';
import { keySetsPrefix, streamOf, type Segment, type Stored } from '../keys.js';
import { KEEP_MARKS_MS, type Claim, type Lane, type Ledger, type Mark } from '../ledger.js';
import { announceFiles, leaveNote, ledgerOf, type LedgerJournal } from '../ledger-journal.js';
import { finishNames, needsSeq, seqAfter } from '../names.js';
import { fillGaps, isClaimed, leftoversIn, listPending, type Pending } from '../pending.js';
import { fileSettingsOf, type FileSettings } from '../schema.js';

/** Another attempt has claimed since this one looked. Look again. */
export class Overtaken extends Error {}

/** The `{seq}` that the next file will get, unless another claim comes first. */
export interface SeqCounter {
  next: number;
}

const MOST_OVERTAKINGS = 100;
/** Requests are read oldest first, give or take this: a late write, or another node's clock. */
const CLOCK_SLACK_MS = 10 * 60_000;
const READ_LOT_BYTES = 8_000_000;
const READ_LOT_OBJECTS = 8;
const NOTHING: Pending = { notes: [], runs: [], segments: [], isComplete: true };

/** One attempt's look at a lane, and its right to turn what it saw into files, for as long as nobody else has. */
export class LaneReader {
  /** Unclaimed, oldest first. */
  segments: Segment[];
  private version: number;
  private keySet: string | undefined;
  private keys: KeySet | undefined;
  private hasNewKeys = false;
  /** Of the requests that wait beside those being read. */
  private othersFromMs = Infinity;

  private constructor(
    private readonly services: Services,
    private readonly id: string,
    private readonly lane: Lane,
    readonly ledger: LedgerJournal,
    readonly pending: Pending,
    private readonly lookedMs: number,
    private readonly missing: Segment | undefined,
  ) {
    const state = ledger.state.lanes[lane];
    ({ version: this.version, keySet: this.keySet } = state);
    this.segments = pending.segments.filter((segment) => !isClaimed(state, segment));
  }

  /** Also removes what an attempt that died left behind. */
  static async of(services: Services, id: string, lane: Lane, limit?: number): Promise<LaneReader> {
    const { store } = services;
    const lookedMs = Date.now();
    const ledger = ledgerOf(store, id);
    const { pending, missing } = await listWhole(services, id, lane, limit);
    const reader = new LaneReader(services, id, lane, ledger, pending, lookedMs, missing);
    const leftovers = leftoversIn(pending, ledger.state, lane);
    if (leftovers.length > 0 && ledger.state.outbox.size > 0) await announceFiles(services, id);
    await store.remove(leftovers);
    return reader;
  }

  /** A name for a run or a key set, which tells when it can no longer be part of a claim. */
  newName(): string {
    return `${this.version}-${randomUUID()}`;
  }

  async *read(sources: Stored[]): AsyncGenerator<Buffer> {
    if (this.missing) throw missingError(this.id, this.missing);
    this.othersFromMs = this.oldestBeside(sources);
    const lots = inLots(sources, READ_LOT_BYTES, ({ bytes }) => Math.max(bytes, READ_LOT_BYTES / READ_LOT_OBJECTS));
    const readLot = (lot: Stored[]) => Promise.all(lot.map(({ key }) => this.get(key)));
    for await (const lot of pMapIterable(lots, readLot, { concurrency: 3 })) yield* lot;
  }

  /** Whether this is the first request with its key. The next `claim` records that it was seen. */
  async admit(idempotency: Idempotency, acceptedMs: number): Promise<boolean> {
    if (!this.keys) {
      this.keys = new KeySet();
      if (this.keySet) this.keys.load(await this.get(this.keySet));
    }
    const isFirst = this.keys.admit(idempotency, acceptedMs, Math.min(acceptedMs, this.othersFromMs) - CLOCK_SLACK_MS);
    this.hasNewKeys ||= isFirst;
    return isFirst;
  }

  /** Takes back each `admit` since the last claim, so that the same requests can be read again. */
  forgetAdmitted(): void {
    [this.keys, this.hasNewKeys] = [undefined, false];
  }

  /** For files that hold their `{seq}`. Their claim stands only if these numbers are still the next ones. */
  async seqCounterFor(settings: FileSettings): Promise<SeqCounter | undefined> {
    if (!statesSeq(settings)) return undefined;
    const firstSeq = await this.firstSeq();
    return { next: seqAfter((await this.ledger.refresh()).lastSeq, firstSeq) };
  }

  /** In one step, `sources` are used up and what was made of them exists. Throws `Overtaken` if neither happened. */
  async claim(
    sources: (Segment | Stored)[],
    made: Partial<Pick<Claim, 'files' | 'forwarded' | 'inputRun' | 'sealedUntilMs'>> & { runs?: Stored[] },
  ): Promise<void> {
    const { services, id, lane } = this;
    const { files = [], runs: newRuns = [], forwarded, inputRun, sealedUntilMs } = made;
    const used = new Set(sources.map(({ key }) => key));
    const keySet = await this.saveKeys(sources);
    const entry: Claim = {
      type: 'claim',
      lane,
      atMs: Date.now(),
      marks: marksFor(sources.filter((source) => 'sequence' in source)),
      claimedBeforeMs: Math.min(this.lookedMs - KEEP_MARKS_MS, this.oldestBeside(sources)),
      keySet,
      newRuns,
      usedRuns: sources.filter((source) => !('sequence' in source)).map(({ key }) => key),
      files,
      forwarded,
      inputRun,
      sealedUntilMs,
    };
    const writtenSeq = files[0]?.name.values?.seq;
    const firstSeq =
      writtenSeq !== undefined || files.some(({ name }) => needsSeq(name)) ? await this.firstSeq() : undefined;
    const decide = ({ lanes, lastSeq }: Ledger) =>
      lanes[lane].version === this.version && (writtenSeq === undefined || writtenSeq === seqAfter(lastSeq, firstSeq))
        ? { ...entry, files: finishNames(files, lastSeq, firstSeq) }
        : undefined;
    if (!(await this.ledger.append(decide))) {
      await services.store.remove([...newRuns.map(({ key }) => key), ...(keySet ? [keySet] : [])]);
      throw new Overtaken();
    }
    // The note first: until it is there, the sources are what makes the sweep come back.
    if (files.length > 0)
      await (lane === 'documents' ? leaveNote(services.store, id, lane) : announceFiles(services, id));
    await services.store.remove([...used, ...(keySet && this.keySet ? [this.keySet] : [])]);
    this.version++;
    this.keySet = keySet ?? this.keySet;
    this.hasNewKeys = false;
    this.segments = this.segments.filter(({ key }) => !used.has(key));
  }

  /** Shows in the firehose's status until the next claim. */
  async reportFailure(error: unknown): Promise<void> {
    const [{ lane }, failure] = [this, failureOf(error)];
    this.services.log.error({ firehose: this.id }, `Firehose ${this.id} cannot make its files: ${failure.message}`);
    await this.ledger.append(({ lanes }) =>
      lanes[lane].failure?.message === failure.message ? undefined : { type: 'cannot-seal', lane, failure },
    );
  }

  /** By the current settings, so that a number that was raised also applies to the messages that were waiting. */
  private async firstSeq(): Promise<number | undefined> {
    const firehose = await findFirehose(this.services.vault, this.id);
    return firehose && fileSettingsOf(firehose.config).first_seq;
  }

  /** A key is kept for as long as a request that is still to be sealed could repeat it. */
  private async saveKeys(used: Stored[]): Promise<string | undefined> {
    if (!this.keys || !this.hasNewKeys) return undefined;
    const key = `${keySetsPrefix(this.id)}${this.lane}/${this.newName()}`;
    await this.services.store.put(key, this.keys.encode(this.oldestBeside(used) - CLOCK_SLACK_MS));
    return key;
  }

  /** When the oldest request was accepted that is still to be sealed after `sources`. */
  private oldestBeside(sources: Stored[]): number {
    const keys = new Set(sources.map(({ key }) => key));
    const unseenFromMs = this.pending.isComplete ? Date.now() : (this.pending.segments.at(-1)?.acceptedMs ?? 0);
    return [...this.ledger.state.runs, ...this.segments]
      .filter(({ key }) => !keys.has(key))
      .reduce((oldest, { acceptedMs }) => Math.min(oldest, acceptedMs), unseenFromMs);
  }

  private async get(key: string): Promise<Buffer> {
    const bytes = await this.services.store.get(key);
    if (bytes) return bytes;
    if ((await this.ledger.refresh()).lanes[this.lane].version !== this.version) throw new Overtaken();
    throw new QuaysideError('StoreRefused', `${key} is missing from the bucket.`);
  }
}

/** Lists the lane and then reads the ledger, again and again while they show a gap that is not known to last. */
async function listWhole({ store }: Services, id: string, lane: Lane, limit?: number) {
  for (const waitsMs = [0, ...LOOK_AGAIN_AFTER_MS]; ; await sleep(waitsMs.shift())) {
    const pending = lane === 'rows' ? NOTHING : await listPending(store, id, lane, limit);
    const ledger = await ledgerOf(store, id).refresh();
    const missing = lane === 'rows' ? undefined : await fillGaps(store, id, lane, pending, ledger);
    if (!missing || waitsMs.length === 0 || ledger.lanes[lane].failure) return { pending, missing };
  }
}

const missingError = (id: string, { acceptedMs }: Segment): QuaysideError =>
  new QuaysideError(
    'StoreRefused',
    `Messages that were accepted at ${timestampOf(acceptedMs)} are missing from the bucket. The firehose waits ` +
      `until they are back. If they are lost, go on without them: \`quayside firehose retry ${id} --skip-missing\`.`,
  );

function marksFor(segments: Segment[]): Record<string, Mark> {
  const marks: Record<string, Mark> = {};
  for (const segment of segments) {
    const keepUntilMs = Math.max(Date.now(), segment.endMs, segment.acceptedMs) + KEEP_MARKS_MS;
    marks[streamOf(segment)] = { sequence: segment.sequence, windowEndMs: segment.endMs, keepUntilMs };
  }
  return marks;
}

/** Runs `attempt` again for as long as another one overtakes it. */
export async function untilNotOvertaken<Result>(attempt: () => Promise<Result>): Promise<Result> {
  for (let tries = 0; tries < MOST_OVERTAKINGS; tries++) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof Overtaken)) throw error;
    }
  }
  throw new QuaysideError('StoreUnavailable', `Other attempts came first ${MOST_OVERTAKINGS} times in a row.`);
}
