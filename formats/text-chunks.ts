import { isAscii, isUtf8 } from 'node:buffer';
import { statSync } from 'node:fs';
import { getBOMEncoding, normalizeEncoding, TextDecoder } from '@exodus/bytes/encoding.js';
import { QuaysideError } from '../domain/failures.js';
import { quoted } from '../domain/text.js';
import { LF } from './ascii.js';
import { fileChunks, fileStart } from './file-chunks.js';
import { unreadable } from './limits.js';

const MARK_BYTES = 3;
/** It ends a file that was written for DOS, and is given to readers as a line end. */
export const DOS_END = '\x1a';

/** A partner's file as text. Node's own decoder is not used, because it reads windows-1252 as Latin-1. */
export function* textChunks(path: string, declared?: string): Generator<string, void> {
  const decoder = new TextDecoder(encodingOf(path, declared), { fatal: true });
  try {
    let left = statSync(path).size;
    for (const chunk of fileChunks(path, 1 << 16)) {
      const stream = (left -= chunk.length) > 0;
      const text = decoder.decode(chunk, { stream });
      yield stream ? text : text.slice(0, startOfDosEnd(text)).padEnd(text.length, '\n');
    }
  } catch (error) {
    throw error instanceof TypeError ? notValid(decoder.encoding) : error;
  }
}

/** Like `textChunks`, but yields UTF-8 bytes. A file that is already UTF-8 is only validated. */
export function* utf8Chunks(path: string, declared?: string): Generator<Buffer, void> {
  if (encodingOf(path, declared) !== 'utf-8') {
    for (const text of textChunks(path, declared)) yield Buffer.from(text);
    return;
  }
  let start = getBOMEncoding(fileStart(path)) ? MARK_BYTES : 0;
  let left = statSync(path).size;
  for (const chunk of fileChunks(path, undefined, startOfLastCharacter)) {
    if (!isUtf8(chunk)) throw notValid('utf-8');
    if ((left -= chunk.length) === 0) chunk.fill(LF, startOfDosEnd(chunk.toString('latin1')));
    yield chunk.subarray(start);
    start = 0;
  }
}

/** Whether the file's start has accents that are valid UTF-8, although it is read in another encoding. */
export function isMislabelledUtf8(path: string, declared?: string): boolean {
  if (encodingOf(path, declared) === 'utf-8') return false;
  const [start] = fileChunks(path, undefined, startOfLastCharacter);
  return start !== undefined && !isAscii(start) && isUtf8(start);
}

function startOfDosEnd(text: string): number {
  let start = text.length;
  while (text[start - 1] === DOS_END) start--;
  return start;
}

const startOfLastCharacter = (chunk: Buffer): number =>
  Math.max(
    0,
    chunk.findLastIndex((byte) => byte >> 6 !== 0b10),
  );

function encodingOf(path: string, declared = 'utf-8'): string {
  const encoding = getBOMEncoding(fileStart(path)) ?? normalizeEncoding(declared);
  if (encoding && encoding !== 'replacement') return encoding;
  throw new QuaysideError('BadConfiguration', `\`encoding\` is ${quoted(declared)}, which is not a known encoding.`);
}

const notValid = (encoding: string): QuaysideError =>
  unreadable(
    `its bytes are not valid ${encoding.toUpperCase()}. Set \`encoding\` to the one it was saved in, such as windows-1252.`,
  );
