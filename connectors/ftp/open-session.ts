import { setMaxListeners } from 'node:events';
import { QuaysideError } from '../../domain/failures.js';
import type { PlaceSession, SessionOptions } from '../contracts/place.js';
import { Directories } from './directories.js';
import { LinePool, TURNS_PER_LOGIN } from './line-pool.js';
import { RemotePaths } from './remote-paths.js';
import type { Connection } from './schema.js';
import { Transfers } from './transfers.js';

const BYTES_PER_LOGIN = 4 << 20;

/** Logs in, after waiting its turn if this process already has `max_connections` to the server. */
export async function openSession(
  connection: Connection,
  sourceDirectory: string | undefined,
  options: SessionOptions,
): Promise<PlaceSession> {
  const { signal } = options;
  signal?.throwIfAborted();
  const life = new AbortController();
  setMaxListeners(0, life.signal);
  const pool = new LinePool(connection, options, life);
  const abort = (): void => life.abort(signal?.reason);
  const close = async (): Promise<void> => {
    signal?.removeEventListener('abort', abort);
    life.abort(new QuaysideError('NetworkError', `The session with ${connection.host} is closed.`));
  };
  signal?.addEventListener('abort', abort);
  await pool.start().catch((error: unknown) => close().then(() => Promise.reject(error)));

  const paths = new RemotePaths(pool);
  const directories = new Directories(pool, paths, sourceDirectory);
  const transfers = new Transfers(pool, paths);
  return {
    list: (directory) => directories.list(directory),
    stat: (path) => paths.stat(path),
    dropsEmptyFolders: () => Promise.resolve(false),
    realPath: (path) => paths.realPath(path),
    makeDirectories: (path) => paths.makeDirectories(path),
    remove: (path) => paths.remove(path),
    rename: (from, to, how) => paths.rename(from, to, how?.overwrite),
    expect: ({ files, bytes }) =>
      pool.grow(Math.min(files, Math.ceil(files / TURNS_PER_LOGIN + bytes / BYTES_PER_LOGIN))),
    download: async (path, listed, sink, fromOffset = 0) =>
      transfers.download(directories.reachable(path), listed, sink, fromOffset),
    upload: async (path, content) => transfers.upload(paths.absolute(path), content),
    close,
  };
}
