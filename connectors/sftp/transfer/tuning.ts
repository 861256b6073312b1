import type { Work } from '../../contracts/place.js';
import type { Connection } from '../schema.js';

export const KIB = 1024;
export const MIB = 1024 * KIB;

/** How much is sent to one server in parallel. */
export interface Tuning {
  /** The bytes in one read or write. */
  blockBytes: number;
  /** The bytes in flight over all files. A file may always have one request in flight. */
  windowBytes: number;
  /** Open files, and also requests about names, on one channel. */
  filesPerChannel: number;
  listingsInFlight: number;
  channelsPerConnection: number;
  connections: number;
  /** Whether one file may be open on several channels. */
  striped: boolean;
  /** Whether a request may rely on those sent before it being done. */
  inOrder: boolean;
  statAfterRead: boolean;
}

const CAUTIOUS: Tuning = {
  // The most that every server must accept.
  blockBytes: 32 * KIB,
  windowBytes: 0,
  filesPerChannel: 1,
  listingsInFlight: 1,
  channelsPerConnection: 1,
  connections: 1,
  striped: false,
  inOrder: false,
  statAfterRead: false,
};

const AFTER_STALL: Tuning = { ...CAUTIOUS, windowBytes: 256 * KIB, filesPerChannel: 4, statAfterRead: true };

/** A server that answered two reads of one listing at the same time could skip names without a sign. */
const LISTS_IN_ORDER = /^(mod_sftp|rclone|SFTPGo)/;

/** A login takes about ten round trips, so an extra connection saves time only for this much work. */
const BYTES_PER_CONNECTION = 128 * MIB;
const ROUNDS_OF_FILES_PER_CONNECTION = 16;
/** What a server usually lets us send on one channel in a round trip. */
const GRANTED_BYTES = 2 * MIB;

export function tuningFor(
  { transfer, max_connections }: Connection,
  server: { software: string; extensions: Set<string>; roundTripMs: number },
  afterStall: boolean,
): Tuning {
  if (transfer === 'cautious') return CAUTIOUS;
  if (afterStall) return AFTER_STALL;
  // sshd can front another vendor's SFTP server, and other servers borrow its name.
  const openSsh = server.software.startsWith('OpenSSH') && server.extensions.has('fsync@openssh.com');
  const striped = openSsh || transfer === 'striped';
  return {
    // The releases that can state their limits all take 255 KiB.
    blockBytes: (openSsh && server.extensions.has('limits@openssh.com') ? 255 : 32) * KIB,
    // What the link cannot hold waits in the server, and OpenSSH gets slower the more of it there is.
    windowBytes: Math.min(striped ? 24 : 8, Math.max(4, Math.round(server.roundTripMs))) * MIB,
    filesPerChannel: openSsh ? 512 : 64,
    listingsInFlight: openSsh || LISTS_IN_ORDER.test(server.software) ? 128 : 1,
    // OpenSSH allows ten by default.
    channelsPerConnection: openSsh ? 8 : 4,
    connections: max_connections,
    striped,
    inOrder: openSsh,
    statAfterRead: true,
  };
}

/** How many connections, and channels on each, would pay for themselves. */
export function parallelismFor(
  { files, bytes, upload }: Work,
  { filesPerChannel, windowBytes, striped }: Tuning,
): { connections: number; channels: number } {
  const rounds = files / filesPerChannel;
  const mostLanes = striped ? Infinity : files;
  const connections = Math.max(1 + bytes / BYTES_PER_CONNECTION, rounds / ROUNDS_OF_FILES_PER_CONNECTION);
  const forDownload = bytes >= 2 * BYTES_PER_CONNECTION && striped ? 2 : 1;
  const forUpload = Math.min(mostLanes, Math.ceil(Math.min(bytes / 2, windowBytes) / GRANTED_BYTES));
  return {
    connections: Math.min(Math.floor(connections), mostLanes),
    channels: Math.max(Math.min(Math.floor(rounds), 4), upload ? forUpload : forDownload),
  };
}
