import { createReadStream, createWriteStream } from 'node:fs';
import { mkdir, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import pLimit from 'p-limit';
import { allOf } from '../../../domain/concurrency.js';
import { jsonKey } from '../../../domain/layout.js';
import type { Baseline } from '../../../formats/diff/baseline.js';
import { overlap, type PickRequest } from '../../../formats/diff/layers.js';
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
  const fetchingIndex = work.meanwhile(fetch(loaded.indexKey!, 'stored-index'));
  const records = await fetch(loaded.recordsKey ?? jsonKey(work.feed, loaded.at), 'loaded.json');
  if (loaded.keptKey) await appendTo(records, await fetch(loaded.keptKey, 'kept.jsonl'));
  const refused = loaded.refused && (await fetch(loaded.refused.changesKey, 'changes.tsv'));
  let index = await fetchingIndex;
  if (loaded.indexKey!.endsWith('.parquet')) {
    const { convertParquetIndex } = await import('../../../formats/diff/parquet-index.js');
    index = await convertParquetIndex(work.run, index, work.signal);
  }
  return { records, refused, index, hasRanks: Boolean(loaded.filesKey) };
}

/** Every loaded record, indexed by the feed's present key. `top` is from `fetchLoaded`. */
export async function wholeBaseline(work: FeedReader, loaded: Loaded, top: Baseline) {
  const [folder, settings] = [folderOf(work), work.readSettings];
  const baseline = loaded.layers ? (await mergeLayers(work, top, await work.layersOf(loaded), {})).baseline : top;
  if (loaded.keyedBy === keyedBy(settings)) return baseline;
  const { records, refused, index, hasRanks } = baseline;
  return work.run('rekey', { records, refused, ranks: hasRanks ? index : undefined, settings, folder });
}

/**
 * For a version that deletes nothing, and has the index `fresh`. It gives at least the loaded records that have one of the
 * version's keys. The others stay in layers, so that a version's cost does not grow with the records that came before.
 */
export async function partialBaseline(
  work: FeedReader,
  fresh: string,
  loaded: Loaded,
  top: Baseline,
): Promise<Comparand> {
  const [total, inTop] = [recordsIn(loaded), loaded.versionRecords + loaded.keptRecords];
  const earlier = await work.layersOf(loaded);
  // Most of what the layers hold has been replaced by newer records, so they are joined into one again.
  if (earlier.reduce((sum, { records }) => sum + records, 0) > 2 * total)
    return { baseline: await wholeBaseline(work, loaded, top) };
  const least = Math.max(LEAST_FOR_A_LAYER.records, total * LEAST_FOR_A_LAYER.share, inTop / 2);
  const becomesLayer =
    inTop >= least && inTop - (await work.run('countShared', { fresh, loaded: top.index })).known >= least;
  if (!becomesLayer && !loaded.layers) return { baseline: top };

  const { size } = await stat(top.records);
  const only = { baseline: becomesLayer ? fresh : undefined, layers: fresh };
  const { baseline, count } = await mergeLayers(work, top, await touchedLayers(work, fresh, earlier), only);

  async function addLayer(): Promise<string> {
    const { store, journal, turn } = work;
    const [prefix, listKey] = [journal.newLayerPrefix(turn), journal.newKey(turn, 'layers.json')];
    const records = work.meanwhile(store.putStream(`${prefix}records`, size, fileBytes(top.records)));
    const { index, hashes, range } = await work.run('writeLayer', { baseline: top, folder: work.folder });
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

async function touchedLayers(work: FeedReader, index: string, layers: Layer[]): Promise<Layer[]> {
  const range = layers.length > 0 && (await work.run('keyRangeOf', { index }));
  const near = layers.filter((layer) => range && overlap(layer.range, range));
  if (near.length === 0) return [];
  const isTouched = await work.run('layersWithKeys', { index, hashes: await fetchOfLayers(work, near, 'hashes') });
  return near.filter((_, place) => isTouched[place]);
}

const fetchOfLayers = (work: FeedReader, layers: Layer[], name: 'hashes' | 'index'): Promise<string[]> =>
  pLimit(DOWNLOADS_AT_ONCE).map(layers, ({ prefix }, place) =>
    work.fetch(prefix + name, join(folderOf(work), `${name}-${place}`)),
  );

/** Makes one baseline of a baseline and the layers under it. The layers' records are added to its file of records. */
async function mergeLayers(work: FeedReader, top: Baseline, layers: Layer[], only: PickRequest['only']) {
  const folder = folderOf(work);
  const indexes = (await fetchOfLayers(work, layers, 'index')).toReversed();
  const [own, ...picked] = await work.run('pickRecords', { baseline: top, layers: indexes, only, folder });
  const baseline: Baseline = { ...top, index: own!.index };
  // Oldest first, so that a reload sends the records in the order in which they came.
  for (const [place, { index: list, count }] of picked.toReversed().entries()) {
    if (count === 0) continue;
    const from = await work.fetch(`${layers[place]!.prefix}records`, join(folder, 'layer.json'));
    await work.run('copyRecords', { from, list, to: baseline });
    await rm(from);
  }
  return { baseline, count: picked.reduce((sum, { count }) => sum + count, own!.count) };
}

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
