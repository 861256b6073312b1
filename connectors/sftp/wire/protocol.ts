import { QuaysideError } from '../../../domain/failures.js';
import { readablePath } from '../../../domain/remote-paths.js';
import type { RemoteAttributes } from '../../contracts/place.js';
import type { Decoder } from './encoding.js';

/** The numbers of SFTP version 3 (draft-ietf-secsh-filexfer-02). */
export const REQUEST = {
  init: 1,
  open: 3,
  close: 4,
  read: 5,
  write: 6,
  fstat: 8,
  opendir: 11,
  readdir: 12,
  remove: 13,
  mkdir: 14,
  realpath: 16,
  stat: 17,
  rename: 18,
  extended: 200,
} as const;

export const REPLY = { version: 2, status: 101, handle: 102, data: 103, name: 104, attributes: 105 } as const;

/** 14 and 15 belong to later versions, but some servers send them anyway. */
export const STATUS = {
  ok: 0,
  eof: 1,
  noSuchFile: 2,
  permissionDenied: 3,
  failure: 4,
  noConnection: 6,
  connectionLost: 7,
  unsupported: 8,
  noSpace: 14,
  quotaExceeded: 15,
} as const;

export const OPEN = { read: 1, write: 2, create: 8, truncate: 16 } as const;
export const NO_ATTRIBUTES = 0;

export interface Attributes extends Omit<RemoteAttributes, 'kind'> {
  kind: RemoteAttributes['kind'] | 'link' | undefined;
}

const HAS = { size: 1, owner: 2, mode: 4, times: 8, extensions: 0x80000000 };
const KIND_BY_MODE: Record<number, Attributes['kind']> = { 0o10: 'file', 0o04: 'directory', 0o12: 'link' };
const FULL: number[] = [STATUS.noSpace, STATUS.quotaExceeded];
const BROKEN: number[] = [STATUS.noConnection, STATUS.connectionLost];

/** The server's error status for one request. `explainRefusal` converts it before it leaves this connector. */
export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message || `status ${status}`);
  }
}

export const isRefusal = (error: unknown, status?: number): error is Refusal =>
  error instanceof Refusal && (status === undefined || error.status === status);

/** For `catch`: a refusal becomes `undefined`, and a lost connection stays an error. */
export function ignoreRefusal(error: unknown): undefined {
  if (!isRefusal(error)) throw error;
}

export function decodeAttributes(reply: Decoder): Attributes {
  const flags = reply.uint32();
  const size = flags & HAS.size ? reply.uint64() : undefined;
  if (flags & HAS.owner) reply.skip(8);
  const type = flags & HAS.mode ? (reply.uint32() >> 12) & 0o17 : 0;
  let modifiedMs;
  if (flags & HAS.times) {
    reply.skip(4);
    modifiedMs = reply.uint32() * 1000;
  }
  if (flags & HAS.extensions) for (let strings = reply.uint32() * 2; strings > 0; strings--) reply.bytes();
  return {
    kind: type === 0 ? undefined : (KIND_BY_MODE[type] ?? 'other'),
    // An unknown size is sometimes sent as -1.
    size: Number.isSafeInteger(size) ? size : undefined,
    modifiedMs,
  };
}

/**
 * Turns the server's "no" into our failure, and leaves other errors alone. `action` completes "The server refused to …".
 * Version 3 has one status for a full disk, a failing one and much else, so once a file is open (`midway`) only a
 * denied permission is taken as final.
 */
export function explainRefusal(error: unknown, action: string, { midway = false } = {}): unknown {
  if (!isRefusal(error)) return error;
  const full =
    FULL.includes(error.status) || /no space|not enough space|disk (is )?full|quota exc/i.test(error.message);
  if (full || BROKEN.includes(error.status) || (midway && error.status !== STATUS.permissionDenied)) {
    const hint = full || action.startsWith('write') ? ' Its disk or quota may be full.' : '';
    return new QuaysideError('NetworkError', `The server failed to ${readablePath(action)}: ${error.message}.${hint}`);
  }
  return new QuaysideError('FileRefused', `The server refused to ${readablePath(action)}: ${error.message}.`);
}
