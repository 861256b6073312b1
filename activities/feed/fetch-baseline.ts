import { createReadStream } from 'node:fs';
import { mkdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { foldName } from '../../domain/feed/names.js';
import type { Loaded } from '../../domain/feed/state.js';
import { jsonKey } from '../../domain/layout.js';
import type { ReadSettings } from '../../domain/schemas/feed.js';
import type { Baseline } from '../../formats/diff/baseline.js';
import type { Seekable } from '../../formats/diff/pick-lines.js';
import { missingObject, type FeedWork } from './feed-work.js';

/** Without a key, the fingerprint is the key, and that depends on what is ignored. */
export const keyedBy = ({ key = [], ignore = [] }: ReadSettings): string =>
  JSON.stringify(key.length > 0 ? { key: key.map(foldName) } : { ignore: ignore.map(foldName).sort() });

export async function fetchBaseline(work: FeedWork, loaded: Loaded): Promise<Baseline> {
  const { store, readSettings: settings } = work;
  const folder = join(work.folder, 'loaded');
  await mkdir(folder);
  const fetch = (key: string, name: string) => work.fetch(key, join(folder, name));
  const recordKeys = [jsonKey(work.feed, loaded.at), ...(loaded.keptKey ? [loaded.keptKey] : [])];
  const refused = loaded.refused && (await fetch(loaded.refused.changesKey, 'changes.tsv'));

  if (loaded.keyedBy !== keyedBy(settings)) {
    const files = await Promise.all(recordKeys.map((key, part) => fetch(key, `part-${part}`)));
    const { records: path, ...rest } = await work.run('rekey', { records: files, refused, settings, folder });
    return {
      ...rest,
      records: [{ size: (await stat(path)).size, from: async (start) => createReadStream(path, { start }) }],
    };
  }

  async function inBucket(key: string): Promise<Seekable> {
    const { size } = (await store.stat(key)) ?? missingObject(key);
    return { size, from: async (start) => (await store.openStream(key, { start, end: size })) ?? missingObject(key) };
  }
  const [index, ...records] = await Promise.all([fetch(loaded.indexKey, 'index.parquet'), ...recordKeys.map(inBucket)]);
  return { index, records, refused };
}
