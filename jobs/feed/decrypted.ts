import { join } from 'node:path';
import { failureOf, isFailure, QuaysideError } from '../../domain/failures.js';
import type { NamedFile } from '../../formats/unpack/unpack.js';
import { decryptFile } from '../../platform/pgp/files.js';
import type { InboundPgp } from '../../platform/pgp/schema.js';

/** The file that a source's feeds read: decrypted and verified into `folder`, if the source has `pgp`. */
export async function decrypted(file: NamedFile, folder: string, pgp: InboundPgp | undefined): Promise<NamedFile> {
  if (!pgp) return file;
  const path = join(folder, 'decrypted');
  await decryptFile(file.path, path, pgp).catch((error: unknown) => {
    throw isFailure(error, 'BadData')
      ? new QuaysideError('BadData', `${file.name}: ${failureOf(error).message}`)
      : error;
  });
  return { path, name: file.name.replace(/\.(pgp|gpg|asc)$/i, '') };
}
