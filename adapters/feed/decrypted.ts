import { join } from 'node:path';
import { isFailure, failureOf, QuaysideError } from '../../domain/failures.js';
import type { InboundPgp } from '../../domain/schemas/pgp.js';
import type { NamedFile } from '../../formats/unpack/unpack.js';
import { decryptFile } from '../pgp/decrypt-file.js';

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
