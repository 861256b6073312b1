import { existsSync } from 'node:fs';
import pLimit from 'p-limit';
import { QuaysideError } from '../../domain/failures.js';
import { FORMAT_KEY, FORMAT_VERSION } from '../../domain/layout.js';
import { fileBytes } from '../../platform/file-ranges.js';
import type { Format } from '../../platform/store/open-store.js';
import type { Store } from '../../platform/store/store.js';
import { HOMES } from '../firehose/keys.js';
import { ledgerOf } from '../firehose/ledger-journal.js';
import {
  COPIES_AT_ONCE,
  damagedBackup,
  isTransientKey,
  pathOf,
  readManifest,
  sha256Of,
  type Copy,
  type Manifest,
} from './backup-folder.js';

/** Reads the whole backup, and throws unless every byte is as it was written. */
export async function verifyBackup(folder: string, signal?: AbortSignal): Promise<Manifest> {
  const manifest = await readManifest(folder);
  const { format } = manifest.summary;
  if (format > FORMAT_VERSION) {
    throw new QuaysideError(
      'BadConfiguration',
      `The backup in ${folder} is in format ${format}, and this release knows format ${FORMAT_VERSION}. Upgrade Quayside.`,
    );
  }
  await pLimit(COPIES_AT_ONCE).map(manifest.copies, async (copy) => {
    signal?.throwIfAborted();
    const path = pathOf(folder, copy);
    if (!existsSync(path)) throw damagedBackup(folder, `the copy of ${copy.key} is missing`);
    if ((await sha256Of(path)) !== copy.sha256) throw damagedBackup(folder, `the copy of ${copy.key} was changed`);
  });
  return manifest;
}

/**
 * Fills an empty bucket. Until the last object is there, the bucket's format says so, and no process will open it. A
 * restore that was cut off goes on when it is run again. Resolves to the last `{seq}` of each firehose that has one.
 */
export async function restore(
  store: Store,
  folder: string,
  { summary, copies }: Manifest,
): Promise<Record<string, number>> {
  const isResumed = (await store.getJson<Format>(FORMAT_KEY))?.restoring === summary.id;
  const present = new Set([FORMAT_KEY]);
  for await (const { key } of store.list('')) {
    if (!isResumed && key !== FORMAT_KEY && !isTransientKey(key)) {
      throw new QuaysideError(
        'BadConfiguration',
        `The bucket ${store.settings.bucket} is not empty: it holds ${key}. Nothing was changed. Set MINIO_BUCKET to a new bucket. Start no worker or API node on it until the restore has finished.`,
      );
    }
    present.add(key);
  }
  await store.putJson(FORMAT_KEY, { version: FORMAT_VERSION, restoring: summary.id } satisfies Format);
  const put = (copy: Copy) => store.putStream(copy.key, copy.size, fileBytes(pathOf(folder, copy)), copy.metadata);
  await pLimit(COPIES_AT_ONCE).map(
    copies.filter(({ key }) => !present.has(key)),
    put,
  );
  const lastSeqs = await noteRestore(store);
  await put(copies.find(({ key }) => key === FORMAT_KEY)!);
  return lastSeqs;
}

/** Nobody knows whether the windows since the backup were empty, so none of them may get a file that says so. */
async function noteRestore(store: Store): Promise<Record<string, number>> {
  const entries = await pLimit(COPIES_AT_ONCE).map(await store.folders(HOMES), async (id) => {
    const ledger = ledgerOf(store, id);
    await ledger.append(() => ({ type: 'restored', atMs: Date.now() }));
    const { lastSeq } = ledger.state;
    return lastSeq === undefined ? [] : [[id, lastSeq] as const];
  });
  return Object.fromEntries(entries.flat());
}
