import type { z } from 'zod';
import type { ColumnType } from '../../formats/firehose/column-type.js';
import type { Partner } from '../../platform/partner-watch.js';
import { Journal, type JournalRules } from '../../platform/store/journal.js';
import type { Timing } from '../../platform/temporal/schedules.js';

/**
 * An input brings rows to a firehose. Its connector finds what is new since its cursor, and reads that. The firehose owns
 * the rest: the schedule, storing the cursor, parking, the status and the outbox.
 */

/** One kind of input. Its module is loaded by every command, so it imports its driver only on use. */
export interface InputConnector<Settings extends z.ZodType = z.ZodType> {
  /** A firehose's `input` is `{ type: '<NAME>', <name>: settings }`. */
  schema: Settings;
  /** In quayside.yaml each of these may be given as `<name>_file`. */
  fileSettings?: string[];
  inputOf(settings: z.output<Settings>): Input;
}

export interface Input<Cursor extends object = object, Entry extends { type: string } = { type: string }> {
  /** Names it to people. It holds no secret. */
  name: string;
  partner: Partner;
  timing: Timing;
  /** The firehose reserves the fields `trouble` and `lastPollMs`, and the entry types `trouble` and `polled`. */
  cursorRules: JournalRules<Cursor, Entry, object>;
  reportOn(cursor: Cursor): InputReport;
  /** The journal entry that retries the files that were set aside. Undefined if there are none. */
  retryEntry(cursor: Cursor): Entry | undefined;
  /** Finds new files, and records them in the cursor. This step mostly waits on the network. */
  findNew(poll: InputPoll<Cursor, Entry>): Promise<PollStep>;
  /** Sends some of the files that `findNew` found. This step can use a whole CPU core. */
  sendNew(poll: InputPoll<Cursor, Entry>): Promise<PollStep>;
}

/** more: call `sendNew`. changed: begin again with `findNew`. */
export type PollStep = 'more' | 'changed' | 'done';

/** What the firehose gives one step of a poll. A lasting failure of that step parks the input. */
export interface InputPoll<Cursor, Entry> {
  journal: Pick<Journal<Cursor, Entry>, 'state' | 'append'>;
  /** The time zone of the dates in the firehose's file names. */
  timezone: string;
  /** For scratch folders. */
  home: string;
  signal: AbortSignal;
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
  types?: ColumnType[];
  /** The time that `{date}` in `file.path` shows. It is the time of the seal by default. */
  dateMs?: number;
  /** One valid JSON object per line, in buffers of any size. It is not called if the key was used. */
  open: () => AsyncIterable<Buffer>;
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
