import { buffer } from 'node:stream/consumers';
import { constants, createGunzip } from 'node:zlib';
import type { FileReport, FileStart } from './reports.js';

const SHOWN_BYTES = 64_000;
const ENCRYPTED = /\.(pgp|gpg|asc)$/i;

interface OpenFile {
  report: FileReport;
  read: (mostBytes: number) => AsyncIterable<Buffer>;
}

/** The start of a sent file, for a person to read. */
export async function readStart({ report, read }: OpenFile): Promise<FileStart> {
  if (ENCRYPTED.test(report.path)) return { kind: 'encrypted', text: '', has_more: true };
  const stored = await buffer(read(SHOWN_BYTES));
  const bytes = stored[0] === 0x1f && stored[1] === 0x8b ? await startOfGzip(stored).catch(() => stored) : stored;
  const hasMore = report.bytes > stored.length || bytes.length > SHOWN_BYTES;
  const text = decoded(bytes.subarray(0, SHOWN_BYTES), hasMore);
  // A PDF file may start with plain text.
  if (text.includes('\0') || text.startsWith('%PDF')) return { kind: 'binary', text: '', has_more: true };
  return { kind: 'text', text: hasMore ? text.slice(0, text.lastIndexOf('\n') + 1) || text : text, has_more: hasMore };
}

/** Stops early, because a few bytes may unpack to a great many. */
async function startOfGzip(packed: Buffer): Promise<Buffer> {
  let bytes = Buffer.alloc(0);
  for await (const chunk of createGunzip({ finishFlush: constants.Z_SYNC_FLUSH }).end(packed)) {
    bytes = Buffer.concat([bytes, chunk as Buffer]);
    if (bytes.length > SHOWN_BYTES) break;
  }
  return bytes;
}

/** A file's encoding is not recorded, and a forwarded file's is not known. */
function decoded(bytes: Buffer, isCut: boolean): string {
  const marked = { fffe: 'utf-16le', feff: 'utf-16be' }[bytes.toString('hex', 0, 2)];
  try {
    return new TextDecoder(marked ?? 'utf-8', { fatal: true }).decode(bytes, { stream: isCut });
  } catch {
    return new TextDecoder('windows-1252').decode(bytes);
  }
}
