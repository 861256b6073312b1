import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { foldName } from '../../domain/feed/names.js';
import type { Loaded } from '../../domain/feed/state.js';
import { jsonKey } from '../../domain/layout.js';
import type { ReadSettings } from '../../domain/schemas/feed.js';
import type { Baseline } from '../../formats/diff/baseline.js';
import type { FeedWork } from './feed-work.js';

/** Without a key, the fingerprint is the key, and that depends on what is ignored. */
export const keyedBy = ({ key = [], ignore = [] }: ReadSettings): string =>
  JSON.stringify(key.length > 0 ? { key: key.map(foldName) } : { ignore: ignore.map(foldName).sort() });

export async function fetchBaseline(work: FeedWork, loaded: Loaded): Promise<Baseline> {
  const folder = join(work.folder, 'loaded');
  await mkdir(folder);
  const fetch = (key: string, name: string) => work.fetch(key, join(folder, name));
  const [records, index, kept, refused] = await Promise.all([
    fetch(jsonKey(work.feed, loaded.at), 'version.json'),
    fetch(loaded.indexKey, 'index.parquet'),
    loaded.keptKey && fetch(loaded.keptKey, 'kept.jsonl'),
    loaded.refused && fetch(loaded.refused.changesKey, 'changes.tsv'),
  ]);
  const baseline = { records, index, kept, refused };
  const settings = work.readSettings;
  return loaded.keyedBy === keyedBy(settings) ? baseline : work.run('rekey', { baseline, settings, folder });
}
