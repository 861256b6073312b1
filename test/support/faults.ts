/** Strikes the read or write that covers this byte. An offset at a file's end is covered by the read that finds it. */
export interface AtOffset {
  during: 'read' | 'write';
  offset: number;
  /** Only in files whose path contains this. */
  name?: string;
  /** How often it strikes: once, unless told. */
  times?: number;
}

export interface Request {
  /** `open`, `read`, `write`, `close`, `stat`, `fstat`, `opendir`, `readdir`, `rename`, `remove` or `mkdir`. */
  type: string;
  /** As the client named it. */
  path: string;
  /** On disk. */
  file: string;
  /** Of a rename, as the client named it. */
  to?: string;
  offset?: number;
  length?: number;
  /** Whether the file is, or is being, opened to write. */
  writing?: boolean;
}

/** Cut the connection, never answer, or refuse with an SFTP status (2 no such file, 3 denied, 4 failure, 8 unsupported). */
export type Reaction = 'cut' | 'stall' | { status: number; message?: string } | undefined | void;

/**
 * What the fault server does wrong. Change it at any time. A fault that strikes adds its name to `fired`.
 * A count ("the next so many") runs down; `Infinity` lasts.
 */
export interface Faults {
  /** Resets the next so many connections at once. */
  dropConnections?: number;
  /** Accepts the next so many connections and says nothing. */
  silentConnections?: number;
  /** Resets connections beyond so many at a time. */
  maxConnections?: number;
  /** Refuses the right password while so many connections are logged in. */
  maxLogins?: number;
  maxChannels?: number;
  /** Over all connections. */
  maxHandles?: number;
  /** The same as SFTPGo has it: beyond so many, an open gets a plain "permission denied". */
  maxOpenFiles?: number;
  expiredPassword?: boolean;
  /** As OpenSSH with PAM: the login succeeds, and then the channel complains and closes. */
  expiredAfterLogin?: boolean;
  hangUpOnPassword?: boolean;
  /** Printed where SFTP should begin. */
  loginScript?: string;

  /** The bytes before the offset still get through. */
  cut?: AtOffset;
  stall?: AtOffset;
  /** Leaves a channel's reads unanswered once more than so many arrive together. */
  quietAboveReads?: number;
  /** The most bytes in one reply. */
  shortReads?: number | (() => number);
  /** Serves each handle as a stream, whatever offset is asked for. */
  ignoreOffsets?: boolean;
  /** Fails a read that starts before the end of the one before it, or anywhere but there. */
  refuseSeeks?: 'back' | 'all';
  /** Added to every time that the server reports. */
  clockOffsetMs?: number;
  /** What listings and stats say of every file's size. */
  reportedSize?: 0 | 'missing';
  /** A mailbox: a stat of an open file fails, and a file is gone once it is closed. */
  readOnce?: boolean;
  /** Added to every listing, each as a file of one byte. */
  extraNames?: string[];
  /** Denies opening, or renaming to, a path that contains one of these. */
  forbidden?: string[];
  diskFull?: boolean;
  /** As on Windows: what is written under a name with a colon is lost, and such a name cannot be renamed to. */
  windowsNames?: boolean;

  noRename?: boolean;
  /** Otherwise renaming onto a file fails. */
  renameOverwrites?: boolean;
  /** The next so many renames are not done, and the connection is cut. */
  cutBeforeRename?: number;
  /** The next so many renames are done, and the connection is cut in place of the reply. */
  loseRenameReply?: number;
  /** The next so many renames are done and answered, and then the connection is cut. */
  cutAfterRename?: number;

  /** Runs before each request is served: change a file, wait to freeze the transfer, or return a reaction. */
  before?: (request: Request) => Reaction | Promise<Reaction>;
  /** Runs once a request is done and before its reply: take a renamed file away, say. */
  after?: (request: Request) => void;
}

export interface FaultCounts {
  connections: number;
  /** Attempts that carried a password, right or wrong. */
  logins: number;
  channels: number;
  opens: number;
  reads: number;
  bytesRead: number;
  writes: number;
  renames: number;
  openSockets: number;
  mostOpenSockets: number;
  openHandles: number;
}

type Countdown = 'dropConnections' | 'silentConnections' | 'cutBeforeRename' | 'loseRenameReply' | 'cutAfterRename';

/** The faults of one server, and the record of what happened there. */
export class FaultScript {
  readonly fired: (keyof Faults)[] = [];
  readonly counts: FaultCounts = {
    connections: 0,
    logins: 0,
    channels: 0,
    opens: 0,
    reads: 0,
    bytesRead: 0,
    writes: 0,
    renames: 0,
    openSockets: 0,
    mostOpenSockets: 0,
    openHandles: 0,
  };

  constructor(public faults: Faults) {}

  /** Whether the fault is set and `applies`. If so, it is recorded. */
  strikes(name: keyof Faults, applies = true): boolean {
    const setting = this.faults[name];
    if (setting === undefined || setting === false || !applies) return false;
    this.fired.push(name);
    return true;
  }

  strikesNext(name: Countdown): boolean {
    if (!this.strikes(name, (this.faults[name] ?? 0) > 0)) return false;
    this.faults[name]!--;
    return true;
  }

  /** How many of the request's bytes get through, if the fault strikes it. */
  strikesAt(name: 'cut' | 'stall', { type, path, offset = 0, length = 0 }: Request): number | undefined {
    const fault = this.faults[name];
    if (fault?.during !== type || !path.includes(fault.name ?? '')) return undefined;
    const { times = 1 } = fault;
    if (!this.strikes(name, times > 0 && offset <= fault.offset && fault.offset < offset + length)) return undefined;
    fault.times = times - 1;
    return fault.offset - offset;
  }
}
