import { isAscii, isUtf8, transcode } from 'node:buffer';
import { getBOMEncoding, normalizeEncoding, TextDecoder } from '@exodus/bytes/encoding.js';
import { QuaysideError } from '../domain/failures.js';
import { quoted } from '../domain/feed/names.js';
import { fileChunks, fileStart } from './file-chunks.js';
import { unreadable } from './limits.js';

/** A file's text as valid UTF-8, without its byte-order mark, in chunks that end between characters. */
export function* utf8Chunks(path: string, declared = 'utf-8'): Generator<Buffer, void> {
  const marked = getBOMEncoding(fileStart(path));
  const encoding = marked ?? normalizeEncoding(declared);
  if (!encoding || encoding === 'replacement')
    throw new QuaysideError('BadConfiguration', `\`encoding\` is ${quoted(declared)}, which is not a known encoding.`);
  try {
    yield* encoding === 'utf-8' ? validated(path, marked ? 3 : 0) : transcoded(path, encoding);
  } catch (error) {
    if (!(error instanceof TypeError)) throw error;
    throw unreadable(
      `its bytes are not valid ${encoding.toUpperCase()}. Set \`encoding\` to the one it was saved in, such as windows-1252.`,
    );
  }
}

export function* textChunks(path: string, encoding?: string): Generator<string, void> {
  // Several times faster than `toString()`, as soon as one character is not ASCII.
  for (const chunk of utf8Chunks(path, encoding))
    yield isAscii(chunk) ? chunk.toString('latin1') : transcode(chunk, 'utf8', 'utf16le').toString('utf16le');
}

function* validated(path: string, markBytes: number): Generator<Buffer> {
  let rest: Buffer | undefined;
  for (const chunk of fileChunks(path)) {
    const bytes = rest ? (rest.length > 0 ? Buffer.concat([rest, chunk]) : chunk) : chunk.subarray(markBytes);
    // The last character may be cut: from its first byte on, it waits for the next chunk.
    let end = bytes.length;
    while (end > bytes.length - 3 && (bytes[end - 1] ?? 0) >> 6 === 0b10) end--;
    if ((bytes[end - 1] ?? 0) >> 6 === 0b11) end--;
    rest = Buffer.from(bytes.subarray(end));
    yield valid(bytes.subarray(0, end));
  }
  if (rest) yield valid(rest);
}

function valid(bytes: Buffer): Buffer {
  if (isUtf8(bytes)) return bytes;
  throw new TypeError('not UTF-8');
}

function* transcoded(path: string, encoding: string): Generator<Buffer> {
  const decoder = new TextDecoder(encoding, { fatal: true });
  for (const chunk of fileChunks(path)) yield Buffer.from(decoder.decode(chunk, { stream: true }));
  yield Buffer.from(decoder.decode());
}
