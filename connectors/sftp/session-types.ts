/**
 * What the rest of Quayside knows of an SFTP server. Every method rejects with a `QuaysideError`: `FileRefused` when
 * the server says no to that path (the session is still good), otherwise a connection failure (it is not).
 */
export interface SftpSession {
  /** The key that the server showed. */
  readonly hostKey: HostKey;
  /** Links are resolved to their targets. Resolves to `undefined` if there is no such directory. */
  list(directory: string): Promise<RemoteEntry[] | undefined>;
  stat(path: string): Promise<RemoteAttributes | undefined>;
  /** Whether a folder there is gone once its last file is, as in an object store. */
  dropsEmptyFolders(directory: string): Promise<boolean>;
  /** The absolute path, or `undefined` if the server will not say. Not every server resolves the links in it. */
  realPath(path: string): Promise<string | undefined>;
  /** Says how much is about to move, so that further channels and connections open only when they pay. */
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

/** Remembers the first key seen at each `host:port`. */
export interface HostKeyPins {
  get(address: string): Promise<HostKey | undefined>;
  /** Resolves to the key that stands, which is another one if somebody pinned first. */
  pin(address: string, key: HostKey): Promise<HostKey>;
}

export interface SessionOptions {
  pins: HostKeyPins;
  /** Aborting it closes every socket, and fails what is in flight with its reason. */
  signal?: AbortSignal;
  /** Keeps fewer requests in flight, for the attempt after a `Stalled` one. */
  afterStall?: boolean;
  /** Called whenever the server answers something, and each second while the session waits for a connection. */
  onProgress?: () => void;
  /** Takes the SSH trace, without secrets. */
  trace?: (line: string) => void;
}
