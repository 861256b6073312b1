import { createReadStream, createWriteStream } from 'node:fs';
import { mkdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import type { DuckDBConnection } from '@duckdb/node-api';
import pLimit from 'p-limit';
import { allOf } from '../../../domain/concurrency.js';
import { jsonKey } from '../../../domain/layout.js';
import type { Baseline } from '../../../formats/diff/baseline.js';
import {
  countUntouched,
  keyRangeOf,
  layersWithFreshKeys,
  mergeLayers,
  overlap,
  writeLayer,
  type LayerFiles,
} from '../../../formats/diff/layers.js';
import { fileBytes } from '../../../platform/file-ranges.js';
import type { FeedReader } from '../feed-reader.js';
import { recordsIn, type Doubt, type Layer, type Loaded } from '../state.js';
import { keyedBy } from '../target.js';

/** A baseline, and what stays under it once a version has been compared with it. */
export interface Comparand {
  baseline: Baseline;
  keepLayers?: () => Promise<Loaded['layers']>;
}

/** Fewer records are quicker to write again than to keep apart. The share keeps the number of layers in the hundreds. */
const LEAST_FOR_A_LAYER = { records: 20_000, share: 1 / 128 };
const DOWNLOADS_AT_ONCE = 8;

/**
 * Fetches what was loaded, without its layers. It runs while the new version is read, which is faster than fetching only
 * the changed records once they are known.
 */
export async function fetchLoaded(work: FeedReader, loaded: Loaded): Promise<Baseline> {
  await mkdir(folderOf(work));
  const fetch = (key: string, name: string) => work.fetch(key, join(folderOf(work), name));
  const records = await fetch(loaded.recordsKey ?? jsonKey(work.feed, loaded.at), 'loaded.json');
  if (loaded.keptKey) await appendTo(records, await fetch(loaded.keptKey, 'kept.jsonl'));
  const refused = loaded.refused && (await fetch(loaded.refused.changesKey, 'changes.tsv'));
  const index = await fetch(loaded.indexKey!, 'index.parquet');
  return { records, refused, index, ranks: loaded.filesKey && index };
}

/** Every loaded record, indexed by the feed's present key. `top` is from `fetchLoaded`. */
export async function wholeBaseline(work: FeedReader, db: DuckDBConnection, loaded: Loaded, top: Baseline) {
  const [folder, settings] = [folderOf(work), work.readSettings];
  let baseline = top;
  if (loaded.layers) {
    const layers = await fetchLayers(work, await work.layersOf(loaded));
    ({ baseline } = await mergeLayers(db, work.run, {
      baseline,
      layers,
      from: { baseline: 'all', layers: 'all' },
      folder,
    }));
  }
  if (loaded.keyedBy === keyedBy(settings)) return baseline;
  const { records, refused, ranks } = baseline;
  return { ...(await work.run('rekey', { records, refused, settings, folder })), ranks };
}

/**
 * For a version that deletes nothing, and is `fresh` in `db`. It gives at least the loaded records that have one of the
 * version's keys. The others stay in layers, so that a version's cost does not grow with the records that came before.
 */
export async function partialBaseline(
  work: FeedReader,
  db: DuckDBConnection,
  loaded: Loaded,
  top: Baseline,
): Promise<Comparand> {
  const [total, inTop] = [recordsIn(loaded), loaded.versionRecords + loaded.keptRecords];
  const earlier = await work.layersOf(loaded);
  // Most of what the layers hold has been replaced by newer records, so they are joined into one again.
  if (earlier.reduce((sum, { records }) => sum + records, 0) > 2 * total)
    return { baseline: await wholeBaseline(work, db, loaded, top) };
  const least = Math.max(LEAST_FOR_A_LAYER.records, total * LEAST_FOR_A_LAYER.share, inTop / 2);
  const becomesLayer = inTop >= least && (await countUntouched(db, top)) >= least;
  if (!becomesLayer && !loaded.layers) return { baseline: top };

  const { size } = await stat(top.records);
  const layers = await fetchLayers(work, await touchedLayers(work, db, earlier));
  const from = { baseline: becomesLayer ? 'fresh' : 'all', layers: 'fresh' } as const;
  const { baseline, count } = await mergeLayers(db, work.run, { baseline: top, layers, from, folder: folderOf(work) });

  async function addLayer(): Promise<string> {
    const { store, journal, turn } = work;
    const [prefix, listKey] = [journal.newLayerPrefix(turn), journal.newKey(turn, 'layers.json')];
    const records = work.meanwhile(store.putStream(`${prefix}records`, size, fileBytes(top.records)));
    const { index, hashes, range } = await writeLayer(db, top, earlier.length, work.folder);
    await allOf([
      records,
      store.putFile(`${prefix}index`, index),
      store.putFile(`${prefix}hashes`, hashes),
      store.putJson(listKey, [...earlier, { prefix, records: inTop, range } satisfies Layer]),
    ]);
    return listKey;
  }
  return {
    baseline,
    keepLayers: async () => ({
      listKey: becomesLayer ? await addLayer() : loaded.layers!.listKey,
      records: total - count,
    }),
  };
}

async function touchedLayers(work: FeedReader, db: DuckDBConnection, layers: Layer[]): Promise<Layer[]> {
  const range = layers.length > 0 && (await keyRangeOf(db, 'fresh'));
  const near = layers.filter((layer) => range && overlap(layer.range, range));
  const hashes = await pLimit(DOWNLOADS_AT_ONCE).map(near, ({ prefix }, place) =>
    work.fetch(`${prefix}hashes`, join(folderOf(work), `hashes-${place}.parquet`)),
  );
  const numbers = new Set(await layersWithFreshKeys(db, hashes));
  return layers.filter((_, number) => numbers.has(number));
}

const fetchLayers = (work: FeedReader, layers: Layer[]): Promise<LayerFiles[]> =>
  pLimit(DOWNLOADS_AT_ONCE).map(layers.toReversed(), async ({ prefix }, age) => ({
    index: await work.fetch(`${prefix}index`, join(folderOf(work), `index-${age}.parquet`)),
    records: () => work.fetch(`${prefix}records`, join(folderOf(work), 'layer.json')),
  }));

/** The records of these doubts, indexed by the feed's present key. */
export async function fetchDoubted(work: FeedReader, doubts: Doubt[]): Promise<Baseline | undefined> {
  const keys = doubts.flatMap(({ recordsKey }) => recordsKey ?? []);
  if (keys.length === 0) return undefined;
  const folder = join(work.folder, 'doubted');
  await mkdir(folder);
  const records = join(folder, 'doubted.jsonl');
  for (const key of keys) await appendTo(records, await work.fetch(key, join(folder, 'part')));
  return work.run('rekey', { records, refused: undefined, settings: work.readSettings, folder });
}

const folderOf = (work: FeedReader): string => join(work.folder, 'loaded');

export const appendTo = (to: string, from: string): Promise<void> =>
  pipeline(createReadStream(from), createWriteStream(to, { flags: 'a' }));
