import { createReadStream, createWriteStream } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import type { Doubt, Loaded } from '../../domain/feed/state.js';
import { keyedBy } from '../../domain/feed/target.js';
import { jsonKey } from '../../domain/layout.js';
import type { Baseline } from '../../formats/diff/baseline.js';
import type { FeedWork } from './feed-work.js';

/** Runs while the new version is read. That is sooner than fetching only the changed records once they are known. */
export async function fetchBaseline(work: FeedWork, loaded: Loaded): Promise<Baseline> {
  const { readSettings: settings } = work;
  const folder = join(work.folder, 'loaded');
  await mkdir(folder);
  const fetch = (key: string, name: string) => work.fetch(key, join(folder, name));
  const records = await fetch(loaded.recordsKey ?? jsonKey(work.feed, loaded.at), 'loaded.json');
  if (loaded.keptKey) await append(await fetch(loaded.keptKey, 'kept.jsonl'), records);
  const refused = loaded.refused && (await fetch(loaded.refused.changesKey, 'changes.tsv'));
  const index = await fetch(loaded.indexKey, 'index.parquet');
  const ranks = loaded.filesKey && index;
  if (loaded.keyedBy === keyedBy(settings)) return { records, refused, index, ranks };
  return { ...(await work.run('rekey', { records, refused, settings, folder })), ranks };
}

/** The records of these doubts, indexed by the feed's present key. */
export async function fetchDoubted(work: FeedWork, doubts: Doubt[]): Promise<Baseline | undefined> {
  if (doubts.length === 0) return undefined;
  const folder = join(work.folder, 'doubted');
  await mkdir(folder);
  const records = join(folder, 'doubted.jsonl');
  for (const { recordsKey } of doubts) await append(await work.fetch(recordsKey, join(folder, 'part')), records);
  return work.run('rekey', { records, refused: undefined, settings: work.readSettings, folder });
}

const append = (from: string, to: string): Promise<void> =>
  pipeline(createReadStream(from), createWriteStream(to, { flags: 'a' }));
