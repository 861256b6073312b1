import { createHash } from 'node:crypto';
import { readFile, stat } from 'node:fs/promises';
import { allOf } from '../../../domain/concurrency.js';
import { jsonKey, jsonLatestKey, type Timestamp } from '../../../domain/layout.js';
import { fileBytes } from '../../../platform/file-ranges.js';
import { holdingLastByte } from '../../../platform/store/upload-stream.js';
import type { VersionSettings } from '../../sources/feed-schema.js';
import type { FeedWork } from '../feed-work.js';

/** Up to this size, a create-only write spares asking whether the object exists. */
const ONE_REQUEST_BYTES = 1_000_000;

/** Tells a later `diff` under which settings each of the records has a key of its own. A column's type may merge keys. */
export const uniqueBy = ({ key, columns }: VersionSettings): string =>
  createHash('sha256')
    .update(JSON.stringify([key, Object.entries(columns ?? {}).map(([name, { type }]) => [name, type])]))
    .digest('hex')
    .slice(0, 16);

/** Writes a version's `json` stage. Both objects stream in parallel, and `latest` appears second. */
export async function publishRecords(
  work: FeedWork,
  at: Timestamp,
  path: string,
  isSuperseded: boolean,
): Promise<void> {
  const { store, journal, feed } = work;
  const { size } = await stat(path);
  const [key, metadata] = [jsonKey(feed, at), { version: at, unique: uniqueBy(work.readSettings) }];
  async function putOnce(): Promise<void> {
    if (size <= ONE_REQUEST_BYTES) await store.create(key, await readFile(path), metadata);
    else if (!(await store.stat(key))) await store.putStream(key, size, fileBytes(path), metadata);
  }
  const inHistory = putOnce();
  if (isSuperseded) return inHistory;

  const announced = inHistory.then(() => work.commit({ type: 'transformed', at }, ({ latest = '' }) => latest < at));
  const puts = [
    announced,
    store.putStream(jsonLatestKey(feed), size, holdingLastByte(fileBytes(path), size, announced), metadata),
  ];
  await allOf(puts);
  // An attempt that timed out may still be running, and may have overwritten a newer version.
  for (let written = at, latest; (latest = (await journal.refresh()).latest ?? at) !== written; written = latest)
    await store.copy(jsonKey(feed, latest), jsonLatestKey(feed));
}
