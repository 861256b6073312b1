import { createHash } from 'node:crypto';
import { stat } from 'node:fs/promises';
import { fileBytes } from '../../platform/file-ranges.js';
import type { ByteSource } from '../../platform/store/store.js';

/** The fields of an `IncomingFile` that describe a file on disk. It must not change until it is recorded. */
export async function readLocalFile(path: string): Promise<{ size: number; sha256: string; content: ByteSource }> {
  const { size } = await stat(path);
  const content = fileBytes(path);
  const hash = createHash('sha256');
  for await (const chunk of content(0, size)) hash.update(chunk);
  return { size, sha256: hash.digest('hex'), content };
}
