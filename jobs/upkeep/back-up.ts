import { hash, randomUUID } from 'node:crypto';
import { appendFile, mkdir, open, readdir, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { QuaysideError } from '../../domain/failures.js';
import { sumOf } from '../../domain/grouping.js';
import { FORMAT_KEY, timestampOf } from '../../domain/layout.js';
import type { Format } from '../../platform/store/open-store.js';
import type { Store } from '../../platform/store/store.js';
import { isSegmentKey, segmentAt } from '../firehose/keys.js';
import {
  COPIES_AT_ONCE,
  copySchema,
  isTransientKey,
  linesOf,
  MANIFEST,
  OBJECTS,
  pathOf,
  sha256Of,
  writeManifest,
  type BackupSummary,
  type Copy,
} from './backup-folder.js';

interface BackupOptions {
  /** For how long, after the first copy, to look for a moment in which nothing changes. */
  waitMs: number;
  signal?: AbortSignal;
}

/** For each key, the file that this version of its object is copied to. */
type Listing = Map<string, string>;

/** The copies made so far, so that a backup that was refused or cut off need not start again. */
const PROGRESS = 'unfinished.jsonl';
/** S3 gives times in whole seconds. An object that is written again after this shows a later time than was listed. */
const CLOCK_TICK_MS = 1_100;

/**
 * Copies a consistent snapshot of the bucket into `folder`, without writing to the bucket. No order of copying is
 * consistent while work goes on: a journal would refer to objects that are already removed, or not yet copied. So this
 * copies what a listing shows, lists again, and copies the differences, until two listings agree. Every commit adds a
 * long-lived journal entry, so two equal listings prove that nothing was committed between them.
 */
export async function backUp(store: Store, folder: string, { waitMs, signal }: BackupOptions): Promise<BackupSummary> {
  let [atMs, listing] = [Date.now(), await listBucket(store)];
  if (listing.size <= 1)
    throw new QuaysideError('NotFound', `The bucket ${store.settings.bucket} is empty. Check MINIO_BUCKET.`);
  const copies = await openFolder(folder);
  for (let giveUpMs: number | undefined; ;) {
    await sleep(CLOCK_TICK_MS, undefined, { signal });
    const missing = [...listing].filter(([, file]) => !copies.has(file));
    await pLimit(COPIES_AT_ONCE).map(missing, async ([key, file]) => {
      const copy = await copyObject(store, folder, key, file);
      if (copy) copies.set(file, copy);
    });
    const format = await store.getJson<Format>(FORMAT_KEY);
    const [nextMs, next] = [Date.now(), await listBucket(store)];
    const changed = firstChange(listing, next) ?? missing.find(([, file]) => !copies.has(file))?.[0];
    if (changed === undefined)
      return finish(folder, copies, listing, { at: timestampOf(atMs), format: format!.version });
    if (giveUpMs !== undefined && Date.now() > giveUpMs) {
      throw new QuaysideError(
        'AlreadyRunning',
        `No backup was made, because the bucket kept changing, last at ${changed}. Give a longer --wait, or stop the workers; API nodes can keep running. Then run the backup again: it resumes from the files in ${folder}.`,
      );
    }
    giveUpMs ??= Date.now() + waitMs;
    [atMs, listing] = [nextMs, next];
  }
}

async function listBucket(store: Store): Promise<Listing> {
  const listing: Listing = new Map();
  for await (const { key, size, modifiedMs } of store.list('')) {
    if (isTransientKey(key)) continue;
    const digest = hash('sha256', JSON.stringify([key, size, modifiedMs]));
    listing.set(key, `${digest.slice(0, 2)}/${digest.slice(2)}`);
  }
  return listing;
}

/**
 * A new segment does not count as a change, because it simply arrived after the backup. It does count if the first
 * listing missed it but showed a later one, because the restored firehose would have a gap.
 */
function firstChange(before: Listing, after: Listing): string | undefined {
  for (const [key, file] of before) if (after.get(key) !== file) return key;
  const segmentsIn = (listing: Listing) => [...listing.keys()].filter(isSegmentKey).map((key) => segmentAt(key, 0));
  const lastOf = new Map(segmentsIn(before).map(({ writer, sequence }) => [writer, sequence]));
  for (const key of after.keys()) if (!before.has(key) && !isSegmentKey(key)) return key;
  return segmentsIn(after).find(({ key, writer, sequence }) => !before.has(key) && sequence < (lastOf.get(writer) ?? 0))
    ?.key;
}

/** Resolves to the copies that an earlier run made, by file. */
async function openFolder(folder: string): Promise<Map<string, Copy>> {
  await mkdir(folder, { recursive: true, mode: 0o700 });
  const names = await readdir(folder);
  if (names.includes(MANIFEST) || (names.length > 0 && !names.includes(PROGRESS))) {
    const holds = names.includes(MANIFEST) ? 'holds a backup already' : 'is not empty';
    throw new QuaysideError('BadConfiguration', `${folder} ${holds}. Give each backup a new folder.`);
  }
  await appendFile(join(folder, PROGRESS), '\n');
  const copies = new Map<string, Copy>();
  for await (const line of linesOf(join(folder, PROGRESS))) {
    try {
      const copy = copySchema.parse(JSON.parse(line));
      copies.set(copy.file, copy);
    } catch {
      // A crash cut the line. Its object is copied again.
    }
  }
  return copies;
}

/** Resolves to `undefined` if the object is gone. */
async function copyObject(store: Store, folder: string, key: string, file: string): Promise<Copy | undefined> {
  const path = pathOf(folder, { file });
  await mkdir(dirname(path), { recursive: true });
  const object = await store.stat(key);
  if (!object || !(await store.getFile(key, path))) return undefined;
  const handle = await open(path, 'r+');
  await handle.sync().finally(() => handle.close());
  const copy: Copy = { key, file, size: object.size, sha256: await sha256Of(path), metadata: object.metadata };
  await appendFile(join(folder, PROGRESS), `${JSON.stringify(copy)}\n`);
  return copy;
}

async function finish(
  folder: string,
  made: Map<string, Copy>,
  listing: Listing,
  facts: Pick<BackupSummary, 'at' | 'format'>,
): Promise<BackupSummary> {
  const wanted = new Set(listing.values());
  const copies = [...wanted].map((file) => made.get(file)!);
  const summary = { id: randomUUID(), ...facts, objects: copies.length, bytes: sumOf(copies, ({ size }) => size) };
  await writeManifest(folder, { summary, copies });
  await rm(join(folder, PROGRESS));
  for (const part of await readdir(join(folder, OBJECTS))) {
    const files = (await readdir(join(folder, OBJECTS, part))).map((name) => `${part}/${name}`);
    for (const file of files.filter((name) => !wanted.has(name))) await rm(pathOf(folder, { file }));
  }
  return summary;
}
