import type { z } from 'zod';
import type { Partner } from '../../platform/partner-watch.js';
import type { Timing } from '../../platform/schemas/timing.js';
import { Journal, type JournalRules } from '../../platform/store/journal.js';

/**
 * An input brings rows to a firehose. Its connector finds what is new since its cursor, and reads that. The firehose owns
 * the rest: the schedule, storing the cursor, parking, the status and the outbox.
 */

/** One kind of input. Its module is loaded by every command, so it imports its driver only on use. */
export interface InputConnector<Settings extends z.ZodType = z.ZodType> {
  /** A firehose's `input` is `{ type: '<NAME>', <name>: settings }`. */
  schema: Settings;
  inputOf(settings: z.output<Settings>): Input;
}

export interface Input<Cursor extends object = object, Entry extends { type: string } = { type: string }> {
  /** Names it to people. It holds no secret. */
  name: string;
  partner: Partner;
  timing: Timing;
  /** The fields `trouble` and `lastPollMs`, and the entries `trouble` and `polled`, are the firehose's own. */
  cursorRules: JournalRules<Cursor, Entry, object>;
  reportOn(cursor: Cursor): InputReport;
  /** The entry that has what was set aside tried again, if anything was. */
  retryEntry(cursor: Cursor): Entry | undefined;
  /** Notes what is new in the cursor. It mostly waits on the network. */
  findNew(poll: InputPoll<Cursor, Entry>): Promise<PollStep>;
  /** Sends some of what was found. It may fill a core. */
  sendNew(poll: InputPoll<Cursor, Entry>): Promise<PollStep>;
}

/** more: call `sendNew`. changed: begin again with `findNew`. */
export type PollStep = 'more' | 'changed' | 'done';

/** What the firehose gives one step of a poll. A lasting failure of that step parks the input. */
export interface InputPoll<Cursor, Entry> {
  journal: Pick<Journal<Cursor, Entry>, 'state' | 'append'>;
  /** Of the firehose's file names. */
  timezone: string;
  /** For scratch folders. */
  home: string;
  signal: AbortSignal;
  /** The message follows the firehose's name. */
  warn: (message: string) => void;
  /** Whether the firehose's configuration is no longer the one that this step began with. */
  hasChanged(): Promise<boolean>;
  /** Puts each of `files` in the outbox, all in one step or none. Rejects with `BadData` for a row that no file can hold. */
  sendRows(files: Rows[]): Promise<unknown>;
}

export interface Rows {
  /** Of the calls with one key within 30 days, only the first makes files. */
  key: string;
  /** Stands in the name where a window would: `folder/file-<label>.csv`. Letters, digits and `-_.` only. */
  label: string;
  /** In order. `file.schema` wins over them. */
  columns: string[];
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
