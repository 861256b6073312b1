import { posix } from 'node:path';

/**
 * To most servers a name is bytes, which need not be UTF-8. As in Python, each high byte of such a name is carried in a
 * string as a lone surrogate, which no real text holds. So the server gets back exactly what it sent.
 */
export const RAW_BYTE = /[\udc80-\udcff]/u;
export const RAW_BYTE_BASE = 0xdc00;
/** A firehose's temporary name begins in the same way. A source that reads the folder must not take that for a claim. */
const CLAIM = /(?<=^|\/)\.quayside-[0-9a-f]{8}-(?![0-9a-f]{4}-\d+-\d+\.part(\.replaced)?$)(?=[^/]+$)/;

/** A path as it is recorded and shown: in a name that is not UTF-8, each high byte and each `%` is written as `%XX`. */
export function readablePath(remotePath: string): string {
  if (!RAW_BYTE.test(remotePath)) return remotePath;
  const escaped = (name: string) =>
    name.replace(/[%\udc80-\udcff]/gu, (byte) => `%${(byte.charCodeAt(0) & 0xff).toString(16).toUpperCase()}`);
  return remotePath.replace(/[^/]+/g, (name) => (RAW_BYTE.test(name) ? escaped(name) : name));
}

/** The hidden name that a file has between its final check and `after`, so that no new upload can replace it. */
export const claimedPath = (path: string): string =>
  `${posix.dirname(path)}/.quayside-${crypto.randomUUID().slice(0, 8)}-${posix.basename(path)}`.replace(/^\/\//, '/');

/** The reverse of `claimedPath`. Any other path is returned as it is. */
export const unclaimedPath = (path: string): string => path.replace(CLAIM, '');

export const joinRemote = (directory: string, name: string): string => `${directory.replace(/\/+$/, '')}/${name}`;

export const isWithin = (path: string, folder: string): boolean => `${path}/`.startsWith(joinRemote(folder, ''));

/** What `latest` and the history objects end in: `.txt`, or `.csv.gz.pgp` whole, since a reader needs all of it. */
export const extensionOf = (path: string): string =>
  /(\.(?=\d*[a-z])[a-z0-9]{1,10})?(\.gz|\.zip)?(\.pgp|\.gpg|\.asc)?$/i.exec(path)?.[0] ?? '';
