import type { z } from 'zod';
import { QuaysideError } from '../../domain/failures.js';
import type { Partner } from '../../platform/partner-watch.js';
import type { ByteSource, Store } from '../../platform/store/store.js';
import type { DirectorySettings } from '../directory-settings.js';

/**
 * A place is where a partner's files are. Its connector lists, reads and writes them. The jobs own the rest: choosing files,
 * readiness, retries, temporary names and `after`.
 */

/** One kind of place. Its module is loaded by every command, so it imports its driver only on use. */
export interface PlaceConnector<
  Shape extends z.ZodRawShape = z.ZodRawShape,
  Output extends OutputConnector | undefined = OutputConnector | undefined,
> {
  /** The settings that it adds to a source. The first has the connector's name, and the others go only with that one. */
  sourceShape: Shape;
  /** In quayside.yaml each of these may be given as `<name>_file`. */
  fileSettings?: string[];
  placeOfSource(source: z.output<z.ZodObject<Shape>>): SourcePlace | undefined;
  /** Absent if no firehose can deliver there. */
  output: Output;
}

/** A firehose's `output` is `{ type: '<NAME>', ...shape, <name>: { ...settingsShape, file, period, retention } }`. */
export interface OutputConnector<
  Shape extends z.ZodRawShape = z.ZodRawShape,
  Settings extends z.ZodRawShape = z.ZodRawShape,
> {
  shape: Shape;
  settingsShape: Settings;
  /** Only if quayside.yaml has other settings under `<name>` than `settingsShape`. `outputOf` gets them as written. */
  declared?: { schema: z.ZodType; outputOf(settings: object): { output?: object; settings?: object } };
  placeOfOutput(output: z.output<z.ZodObject<Shape>>, settings: z.output<z.ZodObject<Settings>>): FolderPlace;
}

export type SourcePlace = (FolderPlace & { selection: FileSelection }) | FilePlace;

interface Place {
  /** Names it in messages and in the status. It holds no secret. */
  name: string;
  partner: Partner;
  /** The address and credentials. Sources and firehoses with an equal `account` share one guard against lock-out. */
  account: unknown;
  /** Finds, without connecting, what would make every login fail, or every delivery to `filePath`. Rejects with `BadConfiguration`. */
  checkSettings?(filePath?: string): Promise<void>;
}

/** A place with folders, such as an SFTP server. */
export interface FolderPlace extends Place {
  /** Two places on one server with the same user name see the same folders. */
  username: string;
  /** Where paths start, if that is the same for every user. */
  root?: string;
  /** The same for all the addresses of one server, as far as earlier logins tell. */
  identifyServer(store: Store): Promise<string>;
  open(options: SessionOptions): Promise<PlaceSession>;
}

/** A place that is one file, such as a URL. */
export interface FilePlace extends Place {
  /** `consume` gets nothing if the file is still the one that had these `validators`. */
  fetch<T>(
    options: { validators?: Validators; signal: AbortSignal },
    consume: (file?: FetchedFile) => Promise<T>,
  ): Promise<T>;
}

/** Values that change when the file changes, such as an ETag. They are stored, so they must hold no secret. */
export type Validators = Record<string, string>;

export interface FetchedFile {
  /** Empty, or with its dot. */
  extension: string;
  size: number | undefined;
  validators: Validators;
  body: AsyncIterable<Buffer>;
  /** What `quayside check` prints, and what it gives with `--json`. */
  report: { line: string; facts: object };
}

/** Which files of a place a source takes, and what becomes of them. */
export interface FileSelection extends Omit<DirectorySettings, 'directory'> {
  /** Where the files may be, in the order to try. */
  directories: string[];
  /** Names the settings that the user should check if none of `directories` exists. */
  directorySettings: string;
  /** A mailbox that serves each file once. */
  isReadOnce: boolean;
  /** A file appears there whole or not at all, so nothing waits to see whether it is still being written. */
  hasWholeWrites?: boolean;
}

export interface SessionOptions {
  /** For what a connector remembers between logins, such as host keys. */
  store: Store;
  /** Trust the key that the server shows now, in place of the one that was seen before. */
  acceptHostKey?: boolean;
  /** Aborting it closes every socket, and fails what is in flight with its reason. */
  signal?: AbortSignal;
  /** Keeps fewer requests in flight, for the attempt after a `Stalled` one. */
  afterStall?: boolean;
  /** Called whenever the server answers something, and each second while the session waits for a connection. */
  onProgress?: () => void;
  /** Takes the protocol's trace, without secrets. */
  trace?: (line: string) => void;
}

/**
 * One login to a place. Every method rejects with a `QuaysideError`: `FileRefused` when
 * the server says no to that path (the session is still good), otherwise a connection failure (it is not).
 */
export interface PlaceSession {
  /** The key that the server showed, if it has one. */
  readonly hostKey?: HostKey;
  /** Present where there is no rename. The jobs then use these in place of temporary and hidden names. */
  readonly conditional?: ConditionalWrites;
  /**
   * Links are resolved to their targets. Resolves to `undefined` if there is no such directory. `knownNames` were there
   * before, and only tell a place that lists in pages where it can split a long listing.
   */
  list(directory: string, knownNames?: string[]): Promise<RemoteEntry[] | undefined>;
  /**
   * Lists everything below a directory in pages, where that needs no request for each folder. A name is then a path below
   * the directory, and there are no entries at all if the directory is missing. `unwantedFolderOf` gives the folder above
   * a path that the caller will not look into, if any, so that the listing can leap over the rest of it.
   */
  listTree?(
    directory: string,
    unwantedFolderOf: (path: string) => string | undefined,
    knownNames?: string[],
  ): AsyncIterable<RemoteEntry[]>;
  stat(path: string): Promise<RemoteAttributes | undefined>;
  /** Whether a folder there is gone once its last file is, as in an object store. */
  dropsEmptyFolders(directory: string): Promise<boolean>;
  /** The absolute path, or `undefined` if the server will not say. Not every server resolves the links in it. */
  realPath(path: string): Promise<string | undefined>;
  /** Announces the size of the coming transfers, so that the session opens more connections only if they save time. */
  expect(work: Work): void;
  /**
   * Reads a file to its end and resolves to its length. Call it for many files at once: the session queues them and
   * bounds the bytes in flight. Rejects with `FileNotSteady` if the file no longer matches `listed` once it is read.
   */
  download(path: string, listed: RemoteAttributes, sink: DownloadSink, fromOffset?: number): Promise<number>;
  /** Creates or truncates `path`, writes all of `content`, and closes it. Queued like `download`. */
  upload(path: string, content: Buffer | AsyncIterable<Buffer>): Promise<void>;
  /** Without `overwrite`, what happens to an existing `to` is up to the server: look first. */
  rename(from: string, to: string, options?: { overwrite?: boolean }): Promise<void>;
  /** Resolves too if the file is already gone. */
  remove(path: string): Promise<void>;
  makeDirectories(path: string): Promise<void>;
  /** Resolves once every socket is closed. Never rejects. */
  close(): Promise<void>;
}

/** Writes that happen whole or not at all, and only if the place is as the caller expects. */
export interface ConditionalWrites {
  /** Some stores ignore the condition of `create`. If this one is not known to keep it, the caller must test that. */
  isKnownCreateOnly: boolean;
  /** Resolves to false if the name is taken. It sends the file once, and never again after a failure. */
  create(path: string, file: NewFile): Promise<boolean>;
  /** Drops the parts of an upload that `onUpload` announced. Resolves too if they are gone. */
  abandon(path: string, upload: string): Promise<void>;
  /** Resolves to false if `from` is no longer as `listed`, or if `to` is taken. */
  copy(from: string, listed: RemoteAttributes, to: string): Promise<boolean>;
  /** Resolves to false if another file has replaced the `listed` one, and to true if that one is gone. */
  remove(path: string, listed: RemoteAttributes): Promise<boolean>;
}

export interface NewFile {
  size: number;
  content: ByteSource;
  overwrite?: boolean;
  /** Stored with the file, and shown by `stat`. It tells this write from another of the same name. */
  mark?: string;
  /** Awaited before the first part of a file that goes in parts. The place keeps them until they are abandoned. */
  onUpload?: (upload: string) => Promise<void>;
  /** Awaited when all but the end of the file has been sent. Until it resolves, the file cannot appear. */
  beforeEnd?: () => Promise<void>;
}

/** A write failed after its end was sent, so the file may have appeared. After any other failure it has not. */
export class NoReply extends QuaysideError {}

export interface Work {
  files: number;
  bytes: number;
  upload?: boolean;
}

/**
 * Takes a file's bytes in order, without gaps, one call at a time. The chunks' memory is reused once the promise
 * settles, so a sink that keeps them must copy them.
 */
export type DownloadSink = (chunks: Buffer[]) => Promise<void> | void;

export interface RemoteAttributes {
  kind: 'file' | 'directory' | 'other';
  /** A hint: servers omit it, or report 0 for a file with content. */
  size: number | undefined;
  modifiedMs: number | undefined;
  /** Differs whenever the content does, as an ETag does. A file with a known tag is not fetched again. */
  tag?: string;
  /** What `create` stored with the file. */
  mark?: string;
}

export interface RemoteEntry extends RemoteAttributes {
  /** As the server sent it: it may hold `/`, `..`, or bytes that are not UTF-8 (see `RAW_BYTE`). */
  name: string;
  isLink?: true;
}

export interface HostKey {
  /** Such as `ssh-ed25519`. */
  type: string;
  /** `SHA256:…`, as `ssh-keygen -l` prints it. */
  fingerprint: string;
}
