import type { ReadableStream } from 'node:stream/web';
import type { OutboundPgp } from '../../domain/schemas/pgp.js';
import { withFileStream, writeWhole } from './file-streams.js';
import { outboundKeys } from './keys.js';
import { loadOpenPgp } from './library.js';

/** Writes a binary OpenPGP message, signed if there is a `sign_key`. It is not compressed, so its size is predictable. */
export function encryptFile(from: string, to: string, settings: OutboundPgp): Promise<void> {
  return withFileStream(from, async (plain) => writeWhole(to, await encrypt(plain, settings)));
}

/** Like `encryptFile`, in memory. */
export async function encryptBytes(plain: Buffer, settings: OutboundPgp): Promise<Buffer> {
  const { buffer, byteOffset, length } = await encrypt<Uint8Array>(plain, settings);
  return Buffer.from(buffer, byteOffset, length);
}

async function encrypt<T extends Uint8Array | ReadableStream<Uint8Array>>(
  binary: T,
  settings: OutboundPgp,
): Promise<T> {
  const openpgp = await loadOpenPgp();
  const { ours, theirs } = await outboundKeys(settings);
  const message = await openpgp.createMessage({ binary });
  return (await openpgp.encrypt({ message, encryptionKeys: theirs, signingKeys: ours, format: 'binary' })) as T;
}
