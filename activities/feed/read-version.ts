import { join } from 'node:path';
import { decrypted } from '../../adapters/feed/decrypted.js';
import { QuaysideError } from '../../domain/failures.js';
import { rawKey } from '../../domain/layout.js';
import type { PendingVersion } from '../../domain/versions.js';
import type { RecordsRead } from '../../formats/read-records.js';
import type { FeedWork } from './feed-work.js';

export async function readVersion(work: FeedWork, { at, extension, name }: PendingVersion): Promise<RecordsRead> {
  const { feed, folder, source } = work;
  const raw = { name, path: join(folder, 'raw') };
  if (!(await work.store.getFile(rawKey(feed, at, extension), raw.path)))
    throw new QuaysideError('BadData', `${name}: its raw version is no longer in the bucket.`);
  const file = await decrypted(raw, folder, source.pgp);
  const { load: _load, ...settings } = work.settings;
  return work.run('readRecords', { file, folder, settings, memory: work.journal.state.loaded?.memory });
}
