import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { QuaysideError } from '../../../domain/failures.js';
import { rawKey } from '../../../domain/layout.js';
import { readFeedFile } from '../../../formats/read-feed.js';
import type { RecordsRead } from '../../../formats/read-records.js';
import type { FeedMemory } from '../../../formats/records/reading.js';
import type { RawVersion } from '../../history/versions.js';
import { fileDate } from '../../sources/file-patterns.js';
import { decrypted } from '../decrypted.js';
import type { FeedReader } from '../feed-reader.js';

/** Fetches a raw version, and reads it into `folder`. Records with a repeated key are still among the result. */
export async function readVersion(
  { store, source, run, signal, readSettings: settings }: FeedReader,
  version: RawVersion,
  memory: FeedMemory | undefined,
  folder: string,
): Promise<RecordsRead> {
  const { feed, at, extension, name, replayOf: received = at } = version;
  const raw = { name, path: join(folder, 'raw') };
  if (!(await store.getFile(rawKey(feed, at, extension), raw.path)))
    throw new QuaysideError('BadData', `${name}: its raw version is no longer in the bucket.`);
  const file = await decrypted(raw, folder, source.pgp);
  const facts = { name, date: fileDate(settings.match, { ...version, at: received }) };
  const read = await readFeedFile(run, { file, folder, settings, memory, facts }, signal);
  await rm(file.path);
  return read;
}
