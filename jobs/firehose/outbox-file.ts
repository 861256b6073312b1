import type { Failure } from '../../domain/failures.js';
import type { Timestamp } from '../../domain/layout.js';
import { pathOf, type FileName } from './names.js';
import type { FileSettings } from './schema.js';

/** Where a file's bytes lie. Small files share a blob. */
export interface Extent {
  blob: string;
  /** For a large forwarded file, its version in history. No object then has the blob's name. */
  key?: string;
  offset: number;
  size: number;
  /** Of these bytes, which are the ones that the partner gets. Absent in what 0.1.0 sealed. */
  sha256?: string;
}

export interface FeedVersion {
  feed: string;
  at: Timestamp;
}

/** How a file is put on the server. */
export interface UploadMode {
  atomic: boolean;
  overwrite: boolean;
  doneFile?: string;
}

export interface SealedFile {
  name: FileName;
  /** The least index that its name may have: 1 for the parts of a split file. */
  firstIndex: number;
  /** Until then its name is not used again, even if the partner takes the file. Absent: only the server decides. */
  keepNameUntilMs?: number;
  content: Extent;
  /** The upload mode. The field is stored, so its name must not change. */
  manner: UploadMode;
  sealedMs: number;
  /** The source that forwarded it, whose partner chose its name. */
  source?: string;
  /** The version that was forwarded, or whose records the file holds. */
  version?: FeedVersion;
  /** Only for a resend's copy. `of` is the number of the first file with these bytes. */
  resent?: { of: number; by: string };
  /** Absent for a document. */
  rows?: number;
  /** Some of the fields that no column was made for. */
  droppedFields?: string[];
}

/** Recorded before the partner can see the file. From then on, only this upload may be given the file's name. */
export interface Intent {
  target: string;
  path: string;
  index: number;
  /** Absent where the file is written under its own name. */
  temporaryPath?: string;
  /** How far a create-only write has come. Only `sent` leaves it in doubt whether the file has appeared. */
  write?: 'sent' | 'created' | 'name-taken';
  /** Names the parts of a create-only write, which the place keeps until they are joined or abandoned. */
  upload?: string;
}

export interface OutboxFile extends SealedFile {
  /** Counts the firehose's files from 1. */
  number: number;
  /** Each try has its own temporary name, and a later try overrules an earlier one. */
  tries: number;
  intent?: Intent;
}

export type Fate = 'delivered' | 'unconfirmed' | 'set_aside' | 'dismissed';

export interface SettledFile extends OutboxFile {
  fate: Fate;
  settledMs: number;
  /** Why it was set aside. */
  failure?: Failure;
}

/** Longer than a daylight-saving change, after which two windows have the same label. */
export const KEEP_NAMES_MS = 3 * 3_600_000;

/** Where the file went, or else the first path that it will try. */
export const remotePathOf = (file: OutboxFile): string => file.intent?.path ?? pathOf(file.name, file.firstIndex);

/** The number that a file shares with its copies. */
export const originalOf = ({ number, resent }: OutboxFile): number => resent?.of ?? number;

export const uploadModeOf = (settings: FileSettings): UploadMode => ({
  atomic: settings.atomic,
  overwrite: settings.on_conflict === 'overwrite',
  doneFile: settings.done_file,
});
