import { once } from 'node:events';
import { basename } from 'node:path';
import { Worker } from 'node:worker_threads';
import { readLocalFile } from '../../jobs/history/local-file.js';
import { fileBytes } from '../../platform/file-ranges.js';
import type { JsonOption } from '../output.js';
import { requireFile } from './require-file.js';

type Digest = { size: number; sha256: string };

/** From this size on, hashing takes longer than starting a thread, and is done while the clients load. */
const HASH_IN_THREAD_BYTES = 20_000_000;

export async function ingest(feed: string, path: string, options: JsonOption): Promise<void> {
  const digest = (await requireFile(path)).size < HASH_IN_THREAD_BYTES ? readLocalFile(path) : hashInThread(path);
  digest.catch(() => {});
  const [{ ingestVersion }, { reportVersion }] = await Promise.all([
    import('../../jobs/feed/add-version.js'),
    import('./operate.js'),
  ]);
  return reportVersion(options, async (services) =>
    ingestVersion(services, { feed, name: basename(path), ...(await digest), content: fileBytes(path) }),
  );
}

async function hashInThread(path: string): Promise<Digest> {
  const [digest] = await once(new Worker(new URL('hash-thread.js', import.meta.url), { workerData: path }), 'message');
  return digest as Digest;
}
