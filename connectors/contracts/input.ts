import type { z } from 'zod';
import type { ColumnType } from '../../formats/firehose/column-type.js';
import type { Partner } from '../../platform/partner-watch.js';
import type { Timing } from '../../platform/schemas/timing.js';
import type { Journal, JournalRules } from '../../platform/store/journal.js';

/**
 * An input brings rows to a firehose. Its connector finds what is new since its cursor, and reads that. The firehose owns
 * the rest: the schedule, storing the cursor, parking, the status and the outbox.
 */

/** One kind of input. Its module is loaded by every command, so it imports its driver only on use. */
export interface InputConnector<
  Settings extends z.ZodType = z.ZodType,
  Shape extends Record<string, z.ZodType> = Record<string, z.ZodType>,
> {
  /** A firehose's `input` is `{ type: '<NAME>', <name>: settings }`. */
  schema: Settings;
  /** The settings that stand beside `<name>`. */
  shape: Shape;
  /** In quayside.yaml each of these may be given as `<name>_file`. */
  fileSettings?: string[];
  inputOf(settings: z.output<Settings>, beside: z.output<z.ZodObject<Shape>>): Input;
}

export interface Input<Cursor extends object = object, Entry extends { type: string } = { type: string }> {
  /** Names it to people. It holds no secret. */
  name: string;
  partner: Partner;
  /** Undefined if it runs only when a person asks. */
  timing: Timing | undefined;
  /** What it logs in with, if it uses `guardLogin`. */
  account?: unknown;
  /** Each kind of input has its own, in the firehose's folder. It is stored, so it must not change. */
  cursorFolder: string;
  /** The firehose reserves the fields `trouble` and `lastPollMs`, and the entry types `trouble` and `polled`. */
  cursorRules: JournalRules<Cursor, Entry, object>;
  /** For an input that finds files. */
  reportOn?(cursor: Cursor): InputReport;
  /** The journal entry that retries the files that were set aside. Undefined if there are none. */
  retryEntry?(cursor: Cursor): Entry | undefined;
  /** For an input that makes a file at each time of its schedule. A poll at any other time must send nothing. */
  runs?: {
    /** The entry that notes a new schedule, if it is one. With `isNew`, nothing is owed from before. */
    scheduleEntry(cursor: Cursor, isNew: boolean): Entry | undefined;
    /** The entry that asks for a run now. That run has `atMs`, or a later one, as its `reached.requestMs`. */
    requestEntry(cursor: Cursor): Entry & { atMs: number };
    reportOn(cursor: Cursor, lastRun: Run | undefined): RunsReport;
  };
  /** Finds what is new, and records it in the cursor. This step mostly waits on the network. */
  findNew(poll: InputPoll<Cursor, Entry>): Promise<PollStep>;
  /** Sends some of what `findNew` found. This step can use a whole CPU core. */
  sendNew(poll: InputPoll<Cursor, Entry>): Promise<PollStep>;
  /** The first rows that a run now would send. It changes nothing, and `open` may be called more than once. */
  preview?(reading: InputReading, mostRows: number): Promise<Rows>;
  /** Tries what a run would do, and sends nothing. Rejects with the error that a run would get. */
  check?(reading: InputReading): Promise<InputCheck>;
}

export interface InputCheck {
  steps: string[];
  columns: string[];
  warning?: string;
}

/** more: call `sendNew`. changed: begin again with `findNew`. A `Pause`: do that later. */
export type PollStep = 'more' | 'changed' | 'done' | Pause;

/** The workflow sleeps, so no worker is busy meanwhile. */
export interface Pause {
  sleepMs: number;
  /** Completes "Waiting for …". */
  waitsFor: string;
}

/** What the firehose gives an input to read with. */
export interface InputReading {
  /** The time zone of the dates in the firehose's file names. */
  timezone: string;
  signal: AbortSignal;
  /** Holds the login back if this account was refused a short time ago. */
  guardLogin: <T>(login: { host: string; account: unknown }, logIn: () => Promise<T>) => Promise<T>;
  /** The last run that was sealed. */
  lastRun(): Promise<Run | undefined>;
}

/** What the firehose gives one step of a poll. A lasting failure of that step parks the input. */
export interface InputPoll<Cursor, Entry> extends InputReading {
  journal: Pick<Journal<Cursor, Entry>, 'state' | 'append'>;
  /** For scratch folders. */
  home: string;
  /** Logs a warning. The firehose's name is put in front of the message. */
  warn: (message: string) => void;
  /** Whether the firehose's configuration is no longer the one that this step began with. */
  hasChanged(): Promise<boolean>;
  /** Puts each of `files` in the outbox, all in one step or none. Rejects with `BadData` for a row that no file can hold. */
  sendRows(files: Rows[]): Promise<unknown>;
}

export interface Rows {
  /** An idempotency key. If it was already used in the last 30 days, no file is made. */
  key: string;
  /** Takes the place of the time window in the file name: `folder/file-<label>.csv`. Letters, digits and `-_.` only. */
  label: string;
  /** The column names, in order. `file.schema` overrides them. */
  columns: string[];
  /** The type of each of `columns`, where the input knows them. */
  types?: (ColumnType | undefined)[];
  /** The time that `{date}` in `file.path` shows. It is the time of the seal by default. */
  dateMs?: number;
  /** One valid JSON object per line, in buffers of any size. It is not called if the key was used. */
  open: () => AsyncIterable<Buffer>;
  /** Each buffer of `open` is about 2 MB of whole lines, and is given away. The firehose then need not copy it. */
  isChunked?: boolean;
  /** A name in `file.schema` that `columns` lacks is no mistake, as in an old file of a table that has gained columns. */
  mayLackColumns?: boolean;
  /** The firehose stores it in the same step as the files, and gives it back as `lastRun`. */
  run?: Run;
}

/** One run of a query. */
export interface Run {
  /** Counts the runs from 1. */
  number: number;
  /** Its scheduled time, or when a person asked for it. */
  dateMs: number;
  isManual: boolean;
  /** Without `fromMs`, it starts at the beginning of time. */
  window?: { fromMs?: number; toMs: number };
  /** What it and the runs before it have done: the last scheduled time, the last request, and the end of the last window. */
  reached: { scheduledMs?: number; requestMs?: number; toMs?: number };
}

export interface RunsReport {
  /** The next scheduled time. */
  nextMs?: number;
  /** A run's time has come, or a person has asked for one, and it is not yet sealed. */
  isDue: boolean;
  /** What that run waits for, and since when it should have been able to start. */
  waiting?: { cause: string; sinceMs: number };
}

export interface InputReport {
  version?: number;
  historyShared?: boolean;
  taken: number;
  waiting: number;
  held: SkippedFile[];
  setAside: SkippedFile[];
}

interface SkippedFile {
  id: string;
  partition: string;
  reason: string;
}
