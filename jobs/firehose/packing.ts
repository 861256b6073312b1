import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { isFailure } from '../../domain/failures.js';
import { sumOf } from '../../domain/grouping.js';
import { MB } from '../../formats/firehose/limits.js';
import type { RowFormat } from '../../formats/firehose/row-format.js';
import { encryptBytes, encryptFile } from '../../platform/pgp/files.js';
import { encryptionOverheadBytes } from '../../platform/pgp/keys.js';
import type { OutboundPgp } from '../../platform/pgp/schema.js';
import { withScratch } from '../../platform/scratch.js';
import { layoutShape, type LayoutSettings } from './layout-schema.js';
import type { FileSettings } from './schema.js';

/** Compression and encryption of a file, before it goes into the outbox. */

export function rowFormatOf(settings: FileSettings): RowFormat {
  const layout = Object.fromEntries(Object.entries(settings).filter(([name]) => name in layoutShape)) as LayoutSettings;
  return { ...layout, timezone: settings.timezone, gzip: settings.gzip, limitBytes: limitBeforeEncryption(settings) };
}

const limitBeforeEncryption = ({ max_size_mb, pgp }: FileSettings): number =>
  max_size_mb * MB - (pgp ? encryptionOverheadBytes(max_size_mb * MB) : 0);

export const compressed = async (settings: FileSettings, body: Buffer): Promise<Buffer> =>
  settings.gzip ? promisify(gzip)(body) : body;

/** If a key has expired since the content was accepted, this uses the `latest` keys. It never sends plain text. */
export async function encrypted(
  home: string,
  content: Uint8Array[],
  { pgp }: FileSettings,
  latest: FileSettings,
): Promise<Uint8Array[]> {
  if (!pgp) return content;
  try {
    return [await encrypt(home, content, pgp)];
  } catch (error) {
    if (!latest.pgp || !isFailure(error, 'BadConfiguration')) throw error;
    return [await encrypt(home, content, latest.pgp)];
  }
}

/** In memory, the library holds several copies and blocks the event loop, so large content is streamed through files. */
async function encrypt(home: string, content: Uint8Array[], pgp: OutboundPgp): Promise<Buffer> {
  if (sumOf(content, ({ length }) => length) <= MB) return encryptBytes(Buffer.concat(content), pgp);
  return withScratch(home, async (folder) => {
    const [from, to] = [join(folder, 'plain'), join(folder, 'encrypted')];
    await writeFile(from, content);
    await encryptFile(from, to, pgp);
    return readFile(to);
  });
}
