import { closeSync, constants, openSync, readlinkSync, realpathSync } from 'node:fs';
import { bytesOfName, nameOfBytes } from '../raw-names.js';

/**
 * A partner can swap a name for a link between a check and an open. So Quayside pins what a path leads to, checks the pin,
 * and then works through the pin, which no rename can redirect. Node has no `openat`, but on Linux `/proc/self/fd` does the
 * same. Other systems can only resolve the path once.
 */
export interface Pin {
  /** Without links. */
  real: string;
  /** The path to give to the system. */
  handle: string;
}

const IS_LINUX = process.platform === 'linux';
/** Gives a descriptor without opening the file, so a FIFO or a device does not notice. Node has no name for it. */
const O_PATH = 0o10000000;

/** For opening a pin's `handle`, which on Linux is itself a link. */
export const READ_PINNED = constants.O_RDONLY | (IS_LINUX ? 0 : constants.O_NOFOLLOW | constants.O_NONBLOCK);

/** A folder's path must end in a slash, or an automounter would not mount it. */
export function withPin<T>(path: string, use: (pin: Pin) => T): T {
  if (!IS_LINUX) {
    const real = realPathOf(path);
    return use({ real, handle: real });
  }
  const descriptor = openSync(bytesOfName(path), O_PATH);
  try {
    const handle = `/proc/self/fd/${descriptor}`;
    return use({ real: pathOfBytes(readlinkSync(handle, 'buffer')), handle });
  } finally {
    closeSync(descriptor);
  }
}

export const realPathOf = (path: string): string => pathOfBytes(realpathSync.native(bytesOfName(path), 'buffer'));

/** Name by name, so that one name that is not UTF-8 does not change how the folders above it are spelled. */
export const pathOfBytes = (bytes: Buffer): string =>
  bytes
    .toString('latin1')
    .split('/')
    .map((name) => nameOfBytes(Buffer.from(name, 'latin1')))
    .join('/');

export const codeOf = (error: unknown): string => (error as NodeJS.ErrnoException).code ?? '';

/** Returns `undefined` if `work` fails with one of the system's error `codes`. */
export function ignoring<T>(codes: string[], work: () => T): T | undefined {
  try {
    return work();
  } catch (error) {
    if (codes.includes(codeOf(error))) return undefined;
    throw error;
  }
}

export const MISSING = ['ENOENT', 'ENOTDIR'];
/** The path is missing, or this user cannot get there. */
export const UNREACHABLE = [...MISSING, 'EACCES', 'EPERM', 'ELOOP', 'ENAMETOOLONG'];
