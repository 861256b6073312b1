import { randomUUID } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { crc32 } from 'node:zlib';
import yauzl from 'yauzl';
import { LIMITS, unreadable } from '../limits.js';
import type { Inflation } from './inflation.js';

export interface Zip {
  /** Of its files, without folders. */
  names: string[];
  /** Resolves to the path of a scratch file. An entry's own name never becomes a path. */
  extract(name: string): Promise<string>;
}

export async function withZip<T>(
  path: string,
  { folder, inflation }: { folder: string; inflation: Inflation },
  work: (zip: Zip) => Promise<T>,
): Promise<T> {
  const archive = await yauzl.openPromise(path, { autoClose: false }).catch(refuseDamaged('zip archive'));
  try {
    if (archive.entryCount > LIMITS.archiveEntries)
      throw unreadable(`the archive has more than ${LIMITS.archiveEntries} entries, which is the limit.`);
    const entries = new Map<string, yauzl.Entry>();
    const list = async () => {
      for await (const entry of archive.eachEntry())
        if (!entry.fileName.endsWith('/')) entries.set(entry.fileName, entry);
    };
    await list().catch(refuseDamaged('zip archive'));

    async function extract(name: string): Promise<string> {
      const entry = entries.get(name);
      if (!entry) throw unreadable(`the archive lacks ${name}.`);
      if (entry.isEncrypted()) throw unreadable('the archive has a password. Have it sent without one, or with PGP.');
      // yauzl fails an entry that outgrows its stated size, so a bomb is refused before a byte is inflated.
      inflation.use(entry.uncompressedSize);
      const extracted = join(folder, randomUUID());
      const checked = async function* (chunks: AsyncIterable<Buffer>) {
        let sum = 0;
        for await (const chunk of chunks) {
          sum = crc32(chunk, sum);
          yield chunk;
        }
        if (sum !== entry.crc32) throw new Error('wrong checksum');
      };
      await pipeline(await archive.openReadStreamPromise(entry), checked, createWriteStream(extracted));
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

/** A fault of the local disk is not the file's fault, and may pass. */
export const refuseDamaged =
  (kind: string) =>
  (error: Error): never => {
    if ('syscall' in error || error.name === 'BadData') throw error;
    throw unreadable(`the ${kind} is damaged or cut short (${error.message}). Have it sent again.`);
  };
