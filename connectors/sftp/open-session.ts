import { setMaxListeners } from 'node:events';
import { QuaysideError } from '../../domain/failures.js';
import { readablePath } from '../../domain/remote-paths.js';
import type { PlaceSession } from '../contracts/place.js';
import { Dialer, type SftpOptions } from './login/dialer.js';
import { RemotePaths } from './remote-paths.js';
import type { Connection } from './schema.js';
import { ChannelPool } from './transfer/channel-pool.js';
import { FileQueue } from './transfer/file-queue.js';
import { FileReader } from './transfer/read-file.js';
import { writeFile } from './transfer/remote-file.js';
import { parallelismFor } from './transfer/tuning.js';
import { explainRefusal, isRefusal, OPEN, STATUS } from './wire/protocol.js';

/** Logs in, after waiting its turn if this process already has `max_connections` to the server. */
export async function openSession(connection: Connection, options: SftpOptions): Promise<PlaceSession> {
  const { signal } = options;
  const dialer = await Dialer.of(connection, options);
  signal?.throwIfAborted();
  const life = new AbortController();
  setMaxListeners(0, life.signal);
  const pool = new ChannelPool(connection, dialer, options, life);
  const abort = (): void => life.abort(signal?.reason);
  const close = (): Promise<void> => {
    signal?.removeEventListener('abort', abort);
    life.abort(new QuaysideError('NetworkError', `The session with ${connection.host} is closed.`));
    return pool.closed();
  };
  signal?.addEventListener('abort', abort);
  try {
    await pool.start();
  } catch (error) {
    await close();
    throw error;
  }
  return { hostKey: dialer.hostKey, ...operationsOn(pool), close };
}

function operationsOn(pool: ChannelPool): Omit<PlaceSession, 'hostKey' | 'close'> {
  const { tuning } = pool;
  const paths = new RemotePaths(pool.main, tuning);
  const queue = new FileQueue(pool);
  const reader = new FileReader(queue, tuning);
  return {
    list: (directory) => paths.list(directory),
    stat: (path) => paths.stat(path),
    dropsEmptyFolders: (directory) => paths.reportsMissingAsFolder(directory),
    realPath: (path) => paths.realPath(path),
    makeDirectories: (path) => paths.makeDirectories(path),
    remove: (path) => queue.closed(path).then(() => paths.remove(path)),
    rename: (from, to, options) => queue.closed(from).then(() => paths.rename(from, to, options?.overwrite ?? false)),

    expect: (work) => pool.grow(parallelismFor(work, tuning)),

    download: (path, listed, sink, fromOffset = 0) =>
      reader.read(path, listed, sink, fromOffset).catch((error: unknown) => explainOpenFailure(error, path, paths)),

    upload(path, content) {
      const size = Buffer.isBuffer(content) ? content.length : undefined;
      return queue
        .run(path, OPEN.write | OPEN.create | OPEN.truncate, size, (file, window) =>
          writeFile(file, tuning, content, window).catch((error: unknown) =>
            Promise.reject(explainRefusal(error, `write ${path}`, { midway: true })),
          ),
        )
        .catch((error: unknown) => Promise.reject(explainRefusal(error, `create ${path}`)));
    },
  };
}

async function explainOpenFailure(error: unknown, path: string, paths: RemotePaths): Promise<never> {
  if (isRefusal(error) && path.includes('\uFFFD'))
    throw new QuaysideError('FileRefused', `The server garbles the name of ${path}. Ask the partner to rename it.`);
  // Some servers have only the general failure to say that a file is gone.
  if (
    isRefusal(error, STATUS.noSuchFile) ||
    (isRefusal(error, STATUS.failure) && !(await paths.stat(path).catch(() => true)))
  )
    throw new QuaysideError('FileNotSteady', `${readablePath(path)} was removed before it could be read.`);
  throw explainRefusal(error, `open ${path}`);
}
