import { getSystemErrorMap } from 'node:util';
import { parentPort, workerData } from 'node:worker_threads';
import { failureOf, QuaysideError, type Failure } from '../../domain/failures.js';
import { readablePath } from '../../domain/remote-paths.js';
import { Disk, type DiskOptions, type Operation, type Piece } from './disk.js';
import { UNREACHABLE } from './pin.js';

/** The program of a `DiskThread`. It answers each request, in order. */

export interface ThreadData extends DiskOptions {
  /** A counter that goes up while the disk answers. */
  progress: Int32Array;
}

export type Request = [operation: Operation, path: string, ...rest: unknown[]];
export type Reply = { value?: unknown; failure?: Failure };

/** These concern one path. Any other error, such as a full disk or a lost mount, may pass, and so is retried. */
const REFUSALS = [
  ...UNREACHABLE,
  'EEXIST',
  'EISDIR',
  'ENOTEMPTY',
  'EINVAL',
  'EILSEQ',
  'EFBIG',
  'EROFS',
  'ENOTSUP',
  'ENOSYS',
];

const VERBS: Partial<Record<Operation, string>> = {
  stat: 'look at',
  stampOf: 'look at',
  readMore: 'read',
  finish: 'write',
  abandon: 'close',
  makeDirectories: 'create the folder',
};

const { progress, ...options } = workerData as ThreadData;
let disk: Disk | undefined;

parentPort!.on('message', ([operation, path, ...rest]: Request) => {
  try {
    disk ??= new Disk(options, () => Atomics.add(progress, 0, 1));
    const value: unknown = disk.perform(operation, path, rest);
    const { bytes } = (value ?? {}) as Partial<Piece>;
    parentPort!.postMessage({ value } satisfies Reply, bytes && [bytes.buffer]);
  } catch (error) {
    parentPort!.postMessage({
      failure: explain(error, `${VERBS[operation] ?? operation} ${readablePath(path)}`),
    } satisfies Reply);
  }
  Atomics.add(progress, 0, 1);
});

/** The system's own message names a pin, which would mean nothing to the reader. */
function explain(error: unknown, action: string): Failure {
  const { errno, code = '' } = error as NodeJS.ErrnoException;
  if (error instanceof QuaysideError || errno === undefined) return failureOf(error);
  const reason = getSystemErrorMap().get(errno)?.[1];
  const advice = code === 'EACCES' ? " Check the permissions of the worker's user." : '';
  const message = `Cannot ${action}: ${reason ? `${reason} (${code})` : code}.${advice}`;
  if (!REFUSALS.includes(code)) return { type: 'NetworkError', message };
  return { type: disk ? 'FileRefused' : 'BadConfiguration', message };
}
