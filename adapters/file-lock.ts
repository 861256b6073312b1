import lockfile from 'proper-lockfile';

const POLL_MS = 25;
const PATIENCE_MS = 15 * 60_000;

/** Runs `work` while no other process holds the lock on `path`. A killed holder's lock lapses after 10 s. */
export async function withLock<T>(path: string, work: () => Promise<T>): Promise<T> {
  const release = await lockfile.lock(path, {
    realpath: false,
    stale: 10_000,
    retries: { forever: true, retries: 1, minTimeout: POLL_MS, maxTimeout: POLL_MS, maxRetryTime: PATIENCE_MS },
  });
  try {
    return await work();
  } finally {
    await release();
  }
}
