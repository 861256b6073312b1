import { createWriteStream } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { createGzip } from 'node:zlib';
import { pMapIterable } from 'p-map';
import { isFailure } from '../../../domain/failures.js';
import { inLots } from '../../../domain/grouping.js';
import { timestampInKey } from '../../../domain/layout.js';
import { encryptFile } from '../../../platform/pgp/files.js';
import { withScratch } from '../../../platform/scratch.js';
import type { Services } from '../../../platform/services.js';
import type { QueuedFile } from '../../history/forward-queue.js';
import { cachedSourceJournal } from '../../history/source-journal.js';
import { justWrittenAt } from '../../history/version-writer.js';
import { describeVersion } from '../../history/versions.js';
import { BlobWriter, extentAt, readWhole, SMALL_FILE_BYTES } from '../blobs.js';
import type { Firehose } from '../firehoses.js';
import { nameOfDocument } from '../names.js';
import { uploadModeOf, type Extent, type FeedVersion, type SealedFile } from '../outbox-file.js';
import { compressed, encrypted } from '../packing.js';
import { fileSettingsOf, type FileSettings } from '../schema.js';
import type { LaneReader } from './lane-reader.js';

const FILES_AT_ONCE = 500;
/** Of the bytes that are read to make the files. */
const BYTES_AT_ONCE = 32_000_000;
const READS_AT_ONCE = 16;

/** Whether the outbox reads the file from history, where it is already, and stores no copy. */
const staysInHistory = ({ size }: QueuedFile, { gzip, pgp }: FileSettings): boolean =>
  size > SMALL_FILE_BYTES && !gzip && !pgp;

const versionOf = ({ key }: QueuedFile): FeedVersion => ({
  feed: key.slice('raw/'.length, key.lastIndexOf('/history/')),
  at: timestampInKey(key)!,
});

/** Moves the oldest files that a source forwards into the outbox. Resolves to how many it took, and how many are left. */
export async function sealForwarded(
  services: Services,
  firehose: Firehose,
  reader: LaneReader,
  source: string,
  onFile: (bytes: number) => void,
): Promise<{ taken: number; left: number }> {
  const { id, deletedMs = Infinity } = firehose;
  const settings = fileSettingsOf(firehose.config);
  const journal = cachedSourceJournal(services.store, source);
  await journal.refresh();
  const queued = journal.forwards.get(id)?.waiting ?? [];
  let upTo = reader.ledger.state.forwarded?.[source] ?? 0;
  const due = queued.filter(({ number, arrivedMs }) => number > upTo && arrivedMs <= deletedMs);
  const bytesToRead = (file: QueuedFile) => (staysInHistory(file, settings) ? 0 : file.size);
  const [lot = []] = inLots(due.slice(0, FILES_AT_ONCE), BYTES_AT_ONCE, bytesToRead);
  if (lot.length > 0) {
    onFile(lot[0]!.size);
    const blobs = new BlobWriter(services.store, id);
    const files: SealedFile[] = [];
    const read = async (file: QueuedFile) => ({ file, store: await prepare(services, settings, blobs, file) });
    for await (const { file, store } of pMapIterable(lot, read, { concurrency: READS_AT_ONCE })) {
      files.push({
        name: nameOfDocument(settings, undefined, file.name, file.arrivedMs),
        firstIndex: 0,
        content: await store(),
        manner: uploadModeOf(settings),
        sealedMs: file.arrivedMs,
        source,
        version: versionOf(file),
      });
    }
    await blobs.finish();
    upTo = lot.at(-1)!.number;
    await reader.claim([], { files, forwarded: { [source]: upTo } });
  }
  if ((queued[0]?.number ?? Infinity) <= upTo) await journal.commit(() => [{ op: 'taken', firehose: id, upTo }]);
  return { taken: lot.length, left: due.length - lot.length };
}

/** Small files are read side by side. Resolves to the step that stores the content, which takes one file at a time. */
async function prepare(
  services: Services,
  settings: FileSettings,
  blobs: BlobWriter,
  file: QueuedFile,
): Promise<() => Promise<Extent>> {
  const { key, size } = file;
  if (staysInHistory(file, settings)) {
    // The pull has hashed these bytes already.
    const version = await describeVersion(services.store, versionOf(file).feed, key);
    return async () => extentAt(key, size, version?.sha256);
  }
  // Somebody removed the version. With an extent that leads nowhere, the delivery sets this file aside and goes on.
  const lost = (error: unknown) =>
    isFailure(error, 'FileRefused') ? extentAt(undefined, size) : Promise.reject(error);
  if (size > SMALL_FILE_BYTES) return () => packLarge(services, settings, blobs, file).catch(lost);
  try {
    const bytes = justWrittenAt(services.store, key) ?? (await buffer(readWhole(services.store, key, 0, size)));
    const body = await compressed(settings, bytes);
    const content = await encrypted(services.settings.home, [body], settings, settings);
    return () => blobs.add(content);
  } catch (error) {
    return () => Promise.resolve(lost(error));
  }
}

/** Through files on disk, because the store must know an object's size before its first byte. */
function packLarge(
  { store, settings: { home } }: Services,
  { gzip, pgp }: FileSettings,
  blobs: BlobWriter,
  { key, size }: QueuedFile,
): Promise<Extent> {
  return withScratch(home, async (folder) => {
    const [plain, sealed] = [join(folder, 'plain'), join(folder, 'encrypted')];
    const [bytes, file] = [readWhole(store, key, 0, size), createWriteStream(plain)];
    await (gzip ? pipeline(bytes, createGzip({ chunkSize: 1 << 20 }), file) : pipeline(bytes, file));
    if (pgp) await encryptFile(plain, sealed, pgp);
    return blobs.addFile(pgp ? sealed : plain);
  });
}
