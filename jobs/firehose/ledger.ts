import type { Run } from '../../connectors/contracts/input.js';
import type { Failure } from '../../domain/failures.js';
import { sumOf } from '../../domain/grouping.js';
import { writerOf, type IntakeLane, type Stored } from './keys.js';
import { pathOf, type FileName } from './names.js';
import type { Fate, Intent, UploadMode, OutboxFile, SealedFile, SettledFile } from './outbox-file.js';

/** How data enters a firehose. `rows` come from an input, and have no segments. */
export type Lane = IntakeLane | 'rows';

/** A writer's segments of one batch are claimed up to `sequence`. One at or below it is never read again. */
export interface Mark {
  sequence: number;
  windowEndMs: number;
  keepUntilMs: number;
}

/** A mark is kept for this long after its last segment: longer than a write takes, or two nodes' clocks differ. */
export const KEEP_MARKS_MS = 3_600_000;
const MOST_RETIRED_WRITERS = 100;

/**
 * A summary of old marks. A restore can bring back a claimed segment at any time, so the ledger must recognise it for
 * ever. It does so by the writer's sequence, which needs no clock, or by time for writers that are long gone.
 */
interface Retired {
  /** All of a writer's segments are claimed up to `sequence`. None of those was accepted after `lastMs`. */
  writers: Record<string, { sequence: number; lastMs: number }>;
  /** Every segment that was accepted before this is claimed. */
  beforeMs: number;
}

export interface LaneState {
  /** Counts the claims. A claim is accepted only if no other was made since its reader read the lane. */
  version: number;
  marks: Record<string, Mark>;
  /** Absent until the first claim in format 2. */
  retired?: Retired;
  /** The object that holds the idempotency keys seen so far. */
  keySet?: string;
  /** Why what was accepted cannot be made into files. */
  failure?: Failure;
}

/** Why nothing is being sent. It applies only until the configuration changes. */
export interface DeliveryRetryState {
  failure: Failure;
  configVersion: string;
  sinceMs: number;
  attempts: number;
  /** Absent if the firehose is parked. */
  nextTryMs?: number;
}

/** Its files have the numbers from `firstFile` on. */
export interface SealedRun extends Run {
  sealedMs: number;
  rows: number;
  firstFile: number;
  files: number;
}

/** Enough for a person who waits for one run to find it among the scheduled ones. */
const RECENT_RUNS = 10;

/** All that is known of one firehose's messages and files: the state of its journal. */
export interface Ledger {
  lanes: Record<Lane, LaneState>;
  runs: Stored[];
  fileCount: number;
  /** The greatest `{seq}` that a file has been given. */
  lastSeq?: number;
  /** The end of the latest window of messages that has had its file. */
  sealedUntilMs?: number;
  /** By number, and so oldest first. */
  outbox: Map<number, OutboxFile>;
  /** Set aside or unconfirmed, until somebody acts. */
  held: Map<number, SettledFile>;
  /** The latest settled files, oldest first. Earlier ones are in receipts. */
  recent: SettledFile[];
  /** By the path without an index. */
  names: Map<string, { nextIndex: number; keepUntilMs: number }>;
  /** The retry state. The field is stored, so its name must not change. */
  trouble?: DeliveryRetryState;
  /** The firehose was removed on purpose with what it had not delivered. */
  isDiscarded?: true;
  /** An operator has given up the segments that are missing from before this time. */
  skipGapsBeforeMs?: number;
  /** For each source that forwards to the firehose, the number of the last file that is in the outbox or has been. */
  forwarded?: Record<string, number>;
  totals: { files: number; rows: number; bytes: number };
  /** The latest runs of its input, oldest first. The next run starts where the last of them ended. */
  inputRuns?: SealedRun[];
}

export interface Claim {
  type: 'claim';
  lane: Lane;
  atMs: number;
  marks: Record<string, Mark>;
  /** With this claim, every segment that was accepted before this time is claimed. Absent in format 1. */
  claimedBeforeMs?: number;
  keySet?: string;
  newRuns: Stored[];
  usedRuns: string[];
  forwarded?: Ledger['forwarded'];
  files: SealedFile[];
  inputRun?: Run;
  /** The end of the latest window of messages that these files are for. */
  sealedUntilMs?: number;
}

export interface Outcome {
  number: number;
  fate: Fate;
  /** The file's intent after this outcome. */
  intent?: Intent;
  failure?: Failure;
}

export type LedgerEntry =
  | Claim
  | { type: 'cannot-seal'; lane: Lane; failure: Failure }
  | { type: 'try'; numbers: number[] }
  | { type: 'intend'; intents: [number, Intent][] }
  | { type: 'settle'; atMs: number; outcomes: Outcome[] }
  | { type: 'trouble'; trouble: DeliveryRetryState }
  | { type: 'retry'; files: { number: number; name: FileName; manner: UploadMode }[]; skipGapsBeforeMs?: number }
  | { type: 'resend'; file: SealedFile }
  | { type: 'discard' }
  | { type: 'restored'; atMs: number }
  | { type: 'forget'; numbers: number[] };

export function applyEntry(ledger: Ledger, entry: LedgerEntry): void {
  const { outbox, held } = ledger;
  switch (entry.type) {
    case 'claim':
      return applyClaim(ledger, entry);
    case 'cannot-seal':
      ledger.lanes[entry.lane].failure = entry.failure;
      return;
    case 'try':
      for (const number of entry.numbers) outbox.get(number)!.tries++;
      return;
    case 'intend':
      for (const [number, intent] of entry.intents) intend(ledger, outbox.get(number)!, intent);
      return;
    case 'settle':
      for (const outcome of entry.outcomes) settle(ledger, outcome, entry.atMs);
      return;
    case 'trouble':
      ledger.trouble = entry.trouble;
      return;
    case 'retry':
      ledger.trouble = undefined;
      ledger.skipGapsBeforeMs = entry.skipGapsBeforeMs ?? ledger.skipGapsBeforeMs;
      for (const lane of Object.values(ledger.lanes)) lane.failure = undefined;
      for (const changes of entry.files) {
        outbox.set(changes.number, { ...held.get(changes.number)!, ...changes });
        held.delete(changes.number);
        noteSeq(ledger, changes.name);
      }
      ledger.outbox = new Map([...outbox].sort(([one], [other]) => one - other));
      return;
    case 'resend':
      return enqueue(ledger, entry.file);
    case 'restored':
      ledger.sealedUntilMs = Math.max(ledger.sealedUntilMs ?? 0, entry.atMs);
      return;
    case 'discard':
      ledger.isDiscarded = true;
      return;
    case 'forget': {
      const numbers = new Set(entry.numbers);
      ledger.recent = ledger.recent.filter(({ number }) => !numbers.has(number));
    }
  }
}

function applyClaim(ledger: Ledger, claim: Claim): void {
  const lane = ledger.lanes[claim.lane];
  const { marks, retired } = claim.claimedBeforeMs === undefined ? lane : retireMarks(lane, claim.claimedBeforeMs);
  ledger.lanes[claim.lane] = {
    version: lane.version + 1,
    marks: { ...marks, ...claim.marks },
    retired,
    keySet: claim.keySet ?? lane.keySet,
  };
  if (claim.forwarded) ledger.forwarded = { ...ledger.forwarded, ...claim.forwarded };
  const used = new Set(claim.usedRuns);
  ledger.runs = [...ledger.runs.filter(({ key }) => !used.has(key)), ...claim.newRuns];
  if (claim.inputRun) {
    const made = { firstFile: ledger.fileCount + 1, files: claim.files.length, sealedMs: claim.atMs };
    const sealed = { ...claim.inputRun, ...made, rows: sumOf(claim.files, ({ rows = 0 }) => rows) };
    ledger.inputRuns = [...(ledger.inputRuns ?? []), sealed].slice(-RECENT_RUNS);
  }
  for (const file of claim.files) enqueue(ledger, file);
  if (claim.sealedUntilMs) ledger.sealedUntilMs = Math.max(ledger.sealedUntilMs ?? 0, claim.sealedUntilMs);
  if (claim.files.some(({ keepNameUntilMs }) => keepNameUntilMs)) forgetOldNames(ledger, claim.atMs);
}

/** A writer's segments are accepted in order, so none that still waits can lie below a mark from before `claimedBeforeMs`. */
function retireMarks(lane: LaneState, claimedBeforeMs: number): Pick<LaneState, 'marks' | 'retired'> {
  const marks: LaneState['marks'] = {};
  const writers = { ...lane.retired?.writers };
  for (const [stream, mark] of Object.entries(lane.marks)) {
    const [writer, lastMs] = [writerOf(stream), mark.keepUntilMs - KEEP_MARKS_MS];
    const known = writers[writer] ?? { sequence: 0, lastMs: 0 };
    if (lastMs >= claimedBeforeMs) marks[stream] = mark;
    else
      writers[writer] = { sequence: Math.max(known.sequence, mark.sequence), lastMs: Math.max(known.lastMs, lastMs) };
  }
  const newestFirst = Object.entries(writers).sort(([, one], [, other]) => other.lastMs - one.lastMs);
  const forgottenMs = newestFirst[MOST_RETIRED_WRITERS]?.[1].lastMs ?? -1;
  // Format 1 dropped its old marks without a trace.
  const beforeMs = lane.retired?.beforeMs ?? (lane.version > 0 ? claimedBeforeMs : 0);
  return {
    marks,
    retired: {
      writers: Object.fromEntries(newestFirst.slice(0, MOST_RETIRED_WRITERS)),
      beforeMs: Math.max(beforeMs, forgottenMs + 1),
    },
  };
}

function enqueue(ledger: Ledger, file: SealedFile): void {
  const number = ++ledger.fileCount;
  ledger.outbox.set(number, { ...file, number, tries: 0 });
  noteSeq(ledger, file.name);
}

function noteSeq(ledger: Ledger, { values }: FileName): void {
  if (values?.seq !== undefined) ledger.lastSeq = Math.max(ledger.lastSeq ?? 0, values.seq);
}

function forgetOldNames({ names, outbox, held }: Ledger, nowMs: number): void {
  const waiting = new Set([...outbox.values(), ...held.values()].map(({ name }) => pathOf(name)));
  for (const [path, { keepUntilMs }] of names) if (keepUntilMs < nowMs && !waiting.has(path)) names.delete(path);
}

function intend({ names }: Ledger, file: OutboxFile, intent: Intent): void {
  file.intent = intent;
  if (file.keepNameUntilMs === undefined) return;
  const known = names.get(pathOf(file.name));
  names.set(pathOf(file.name), {
    nextIndex: Math.max(known?.nextIndex ?? 0, intent.index + 1),
    keepUntilMs: Math.max(known?.keepUntilMs ?? 0, file.keepNameUntilMs),
  });
}

function settle(ledger: Ledger, { number, fate, intent, failure }: Outcome, settledMs: number): void {
  const { outbox, held, totals } = ledger;
  const file = outbox.get(number) ?? held.get(number);
  if (!file) return;
  // A name that the server refused was never used, so a retry may have it.
  const known = fate === 'set_aside' && !intent && ledger.names.get(pathOf(file.name));
  if (known && file.intent?.index === known.nextIndex - 1) known.nextIndex--;
  outbox.delete(number);
  held.delete(number);
  const settled = { ...file, fate, intent, failure, settledMs };
  if (fate === 'set_aside' || fate === 'unconfirmed') held.set(number, settled);
  else ledger.recent.push(settled);
  if (fate !== 'dismissed') ledger.trouble = undefined;
  if (fate !== 'delivered') return;
  // A retry must not put an older file of the same name over this one.
  for (const older of file.manner.overwrite ? held.values() : [])
    if (older.number < number && pathOf(older.name) === pathOf(file.name))
      older.manner = { ...older.manner, overwrite: false };
  totals.files++;
  totals.rows += file.rows ?? 0;
  totals.bytes += file.content.size;
}
