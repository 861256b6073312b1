import { randomUUID } from 'node:crypto';
import { open, rename, rm, type FileHandle } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { ReadableStream, TextDecoderStream } from 'node:stream/web';
import type { Key, Message, PrivateKey } from 'openpgp';
import { QuaysideError } from '../../domain/failures.js';
import { inboundKeys, loadOpenPgp, outboundKeys } from './keys.js';
import type { InboundPgp, OutboundPgp } from './schema.js';

const CHUNK_BYTES = 256 * 1024;

/** A file may grow to the larger of these. Real exports shrink by 5 to 50; a bomb by 1,000 or, nested, by millions. */
const MAX_GROWTH = 200;
const ALWAYS_ALLOWED_BYTES = 256 * 1024 * 1024;
/** The sender's clock may be ahead of ours. */
const CLOCK_SLACK_MS = 24 * 60 * 60_000;

type AnyMessage = Message<ReadableStream<Uint8Array> | ReadableStream<string>>;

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

/**
 * Opens a binary or armoured message that is encrypted, signed or both. `to` appears only once the integrity check and
 * the signature have passed. Otherwise it rejects with `BadData`, whose message leaves naming the file to the caller.
 */
export async function decryptFile(from: string, to: string, settings: InboundPgp): Promise<void> {
  const { ours, theirs } = await inboundKeys(settings);
  await withFileStream(from, async (stream, file) => {
    const maxBytes = Math.max(ALWAYS_ALLOWED_BYTES, MAX_GROWTH * (await file.stat()).size);
    try {
      await writeWhole(to, await contentOf(await readMessage(stream, file, maxBytes), ours, theirs, maxBytes));
    } catch (error) {
      if (error instanceof QuaysideError || (error as NodeJS.ErrnoException).syscall) throw error;
      throw explain((error as Error).message, maxBytes);
    }
  });
}

/** Gives `work` the file as a stream that reads only on demand, and closes it however `work` ends. */
async function withFileStream<T>(
  path: string,
  work: (stream: ReadableStream<Uint8Array>, file: FileHandle) => Promise<T>,
): Promise<T> {
  const file = await open(path);
  const stream = new ReadableStream<Uint8Array>({
    async pull(controller) {
      const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(CHUNK_BYTES));
      if (bytesRead > 0) controller.enqueue(buffer.subarray(0, bytesRead));
      else controller.close();
    },
  });
  try {
    return await work(stream, file);
  } finally {
    await file.close();
  }
}

/** `path` appears only if the stream ends well. */
async function writeWhole(path: string, content: AsyncIterable<Uint8Array>): Promise<void> {
  const partial = join(dirname(path), `.pgp-${randomUUID()}`);
  try {
    const file = await open(partial, 'wx');
    await pipeline(content, file.createWriteStream({ highWaterMark: 4 * CHUNK_BYTES }));
    await rename(partial, path);
  } catch (error) {
    await rm(partial, { force: true });
    throw error;
  }
}

async function readMessage(
  stream: ReadableStream<Uint8Array>,
  file: FileHandle,
  maxBytes: number,
): Promise<AnyMessage> {
  const openpgp = await loadOpenPgp();
  const config = { maxDecompressedMessageSize: maxBytes };
  const { buffer: start } = await file.read(Buffer.alloc(4096), 0, 4096, 0);
  if (start.includes('-----BEGIN PGP SIGNED MESSAGE'))
    throw badFile('is clear-signed, which does not keep its bytes. Ask the partner for `gpg --sign`.');
  // Every packet starts with its top bit set, as a byte-order mark does.
  const binary = start[0]! >= 0x80 && start.toString('utf8', 0, 3) !== '\uFEFF';
  if (binary) return openpgp.readMessage({ binaryMessage: stream, config });
  if (!start.includes('-----BEGIN PGP MESSAGE'))
    throw badFile('is not a PGP message. If it is meant to be unencrypted, skip it with exclude.');
  return openpgp.readMessage({ armoredMessage: stream.pipeThrough(new TextDecoderStream()), config });
}

async function contentOf(
  message: AnyMessage,
  ours: PrivateKey[],
  theirs: Key[],
  maxBytes: number,
): Promise<AsyncIterable<Uint8Array>> {
  const openpgp = await loadOpenPgp();
  const options = {
    message,
    verificationKeys: theirs,
    expectSigned: theirs.length > 0,
    format: 'binary' as const,
    date: new Date(Date.now() + CLOCK_SLACK_MS),
    config: { maxDecompressedMessageSize: maxBytes },
  };
  const recipients = message.getEncryptionKeyIDs();
  if (recipients.length === 0) {
    const { data, signatures } = await openpgp.verify(options);
    if (signatures.length === 0) throw badFile('is neither encrypted nor signed.');
    return data as AsyncIterable<Uint8Array>;
  }
  const names = recipients.map((id) => id.toHex().toUpperCase());
  if (!ours.some((key) => recipients.some((id, index) => /^0+$/.test(names[index]!) || key.getKeys(id).length > 0)))
    throw badFile(`is encrypted to the key ${names.join(' and ')}, which pgp.private_key does not hold.`);
  return (await openpgp.decrypt({ ...options, decryptionKeys: ours })).data as AsyncIterable<Uint8Array>;
}

function explain(cause: string, maxBytes: number): QuaysideError {
  if (/maximum decompressed/i.test(cause))
    return badFile(
      `unpacks to more than ${maxBytes} bytes, the limit for its size. Ask the partner not to compress it.`,
    );
  if (/not signed/.test(cause)) return badFile('is not signed, and pgp.verify_key demands a signature.');
  if (/find signing key/.test(cause)) return badFile(`is not signed by pgp.verify_key (${cause}).`);
  return badFile(`cannot be decrypted or verified (${cause}). Ask the partner to send it again.`);
}

const badFile = (why: string): QuaysideError => new QuaysideError('BadData', `The file ${why}`);
