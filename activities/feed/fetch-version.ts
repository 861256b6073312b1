import { join } from 'node:path';
import { decrypted } from '../../adapters/feed/decrypted.js';
import { QuaysideError } from '../../domain/failures.js';
import { rawKey } from '../../domain/layout.js';
import type { RawVersion } from '../../domain/versions.js';
import type { NamedFile } from '../../formats/unpack/unpack.js';
import type { FeedWork } from './feed-work.js';

export async function fetchVersion(
  { store, folder, source }: FeedWork,
  { feed, at, extension, name }: RawVersion,
): Promise<NamedFile> {
  const raw = { name, path: join(folder, 'raw') };
  if (await store.getFile(rawKey(feed, at, extension), raw.path)) return decrypted(raw, folder, source.pgp);
  throw new QuaysideError('BadData', `${name}: its raw version is no longer in the bucket.`);
}
