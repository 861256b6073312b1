import { createReadStream, createWriteStream } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { foldName } from '../../domain/feed/names.js';
import type { Loaded } from '../../domain/feed/state.js';
import { jsonKey } from '../../domain/layout.js';
import type { ReadSettings } from '../../domain/schemas/feed.js';
import type { Baseline } from '../../formats/diff/baseline.js';
import type { FeedWork } from './feed-work.js';

/** Without a key, the fingerprint is the key, and that depends on what is ignored. */
export const keyedBy = ({ key = [], ignore = [] }: ReadSettings): string =>
  JSON.stringify(key.length > 0 ? { key: key.map(foldName) } : { ignore: ignore.map(foldName).sort() });

/** Runs while the new version is read. That is sooner than fetching only the changed records once they are known. */
export async function fetchBaseline(work: FeedWork, loaded: Loaded): Promise<Baseline> {
  const { readSettings: settings } = work;
  const folder = join(work.folder, 'loaded');
  await mkdir(folder);
  const fetch = (key: string, name: string) => work.fetch(key, join(folder, name));
  const records = await fetch(jsonKey(work.feed, loaded.at), 'loaded.json');
  if (loaded.keptKey) {
    const kept = await fetch(loaded.keptKey, 'kept.jsonl');
    await pipeline(createReadStream(kept), createWriteStream(records, { flags: 'a' }));
  }
  const refused = loaded.refused && (await fetch(loaded.refused.changesKey, 'changes.tsv'));
  if (loaded.keyedBy !== keyedBy(settings)) return work.run('rekey', { records, refused, settings, folder });
  return { records, refused, index: await fetch(loaded.indexKey, 'index.parquet') };
}
