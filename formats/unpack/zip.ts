import { createReadStream } from 'node:fs';
import { PassThrough, Readable } from 'node:stream';
import { crc32, createInflateRaw } from 'node:zlib';
import yauzl from 'yauzl';
import { LIMITS, unreadable } from '../limits.js';
import { CHUNK_BYTES, inflateInto, refuseDamaged, type InflationBudget } from './inflate.js';

export interface Zip {
  /** The paths of the archive's files. Folders are left out. */
  names: string[];
  /** Resolves to the path of a scratch file. An entry's own name never becomes a path. */
  extract(name: string): Promise<string>;
}

export async function withZip<T>(
  path: string,
  { folder, inflation }: { folder: string; inflation: InflationBudget },
  work: (zip: Zip) => Promise<T>,
): Promise<T> {
  // Left to decode the names, yauzl refuses a whole archive for one that is an absolute path.
  const archive = await yauzl
    .openPromise(path, { autoClose: false, decodeStrings: false })
    .catch(refuseDamaged('zip archive'));
  try {
    const entries = await filesIn(archive).catch(refuseDamaged('zip archive'));

    async function extract(name: string): Promise<string> {
      const entry = entries.get(name);
      if (!entry) throw unreadable(`the archive lacks ${name}.`);
      if (entry.isEncrypted())
        throw unreadable('the archive has a password. Ask the partner to send it without one, or with PGP.');
      if (!entry.canDecodeFileData())
        throw unreadable('the archive does not use Deflate compression. Ask the partner to send it as gzip.');
      const { compressedSize, uncompressedSize, compressionMethod } = entry;
      // An entry may not outgrow its stated size, so a bomb is refused before a byte is inflated.
      inflation.use(uncompressedSize);
      // yauzl's own streams have no setting for the size of their chunks.
      const { fileDataStart: start } = await archive.readLocalFileHeaderPromise(entry, { minimal: true });
      const packed =
        compressedSize > 0
          ? createReadStream(path, { start, end: start + compressedSize - 1, highWaterMark: CHUNK_BYTES })
          : Readable.from([]);
      const inflater = compressionMethod === 0 ? new PassThrough() : createInflateRaw({ chunkSize: CHUNK_BYTES });
      let [size, sum] = [0, 0];
      const extracted = await inflateInto(folder, packed, inflater, (chunk) => {
        [size, sum] = [size + chunk.length, crc32(chunk, sum)];
        if (size > uncompressedSize) throw new Error('an entry is longer than it says');
      });
      if (size < uncompressedSize || sum !== entry.crc32) throw new Error('wrong checksum');
      return extracted;
    }

    return await work({
      names: [...entries.keys()],
      extract: (name) => extract(name).catch(refuseDamaged('zip archive')),
    });
  } finally {
    archive.close();
  }
}

async function filesIn(archive: yauzl.ZipFile): Promise<Map<string, yauzl.Entry>> {
  if (archive.entryCount > LIMITS.archiveEntries)
    throw unreadable(`the archive has more than ${LIMITS.archiveEntries} entries, which is the limit.`);
  const entries = new Map<string, yauzl.Entry>();
  for await (const entry of archive.eachEntry()) {
    const name = yauzl.getFileNameLowLevel(entry.generalPurposeBitFlag, entry.fileNameRaw, entry.extraFields, false);
    if (!name.endsWith('/')) entries.set(name.replace(/^\//, ''), entry);
  }
  return entries;
}
