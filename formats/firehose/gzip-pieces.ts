import { constants, crc32, deflateRawSync } from 'node:zlib';
import { sumOf } from '../../domain/grouping.js';

/**
 * One deflate stream made of pieces that were compressed apart. Threads can then share the work, the size of a file is
 * known before a piece is added to it, and its first line can be written last.
 */

export interface Piece {
  /** It has its memory to itself, so a thread can hand it over. */
  stored: Uint8Array;
  /** The length and the CRC-32 before compression. Without compression, the checksum is 0. */
  plainBytes: number;
  checksum: number;
}

const GZIP_HEADER = Buffer.from([0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff]);
const LAST_BLOCK = Buffer.from([3, 0]);
const POLYNOMIAL = 0xed_b8_83_20;
export const GZIP_FRAME_BYTES = GZIP_HEADER.length + LAST_BLOCK.length + 8;

export function pieceOf(plain: Uint8Array, compresses: boolean, level?: number): Piece {
  if (!compresses || plain.length === 0)
    return { stored: new Uint8Array(plain), plainBytes: plain.length, checksum: 0 };
  const stored = new Uint8Array(deflateRawSync(plain, { finishFlush: constants.Z_SYNC_FLUSH, level }));
  return { stored, plainBytes: plain.length, checksum: crc32(plain) };
}

/** The most that compression adds to content that does not compress. */
export const mostGrowthOf = (bytes: number): number => bytes - Math.floor(bytes * 0.999) + 200;

export const storedBytesOf = (pieces: Piece[]): number => sumOf(pieces, ({ stored }) => stored.length);
export const plainBytesOf = (pieces: Piece[]): number => sumOf(pieces, ({ plainBytes }) => plainBytes);

export const storedOf = (pieces: Piece[]): Uint8Array[] =>
  pieces.map(({ stored }) => stored).filter(({ length }) => length > 0);

/** Ends the stream. */
export function deflated(pieces: Piece[]): { content: Uint8Array[]; plainBytes: number; checksum: number } {
  let [plainBytes, checksum] = [0, 0];
  for (const piece of pieces) {
    checksum = (shifted(checksum, piece.plainBytes) ^ piece.checksum) >>> 0;
    plainBytes += piece.plainBytes;
  }
  return { content: [...storedOf(pieces), LAST_BLOCK], plainBytes, checksum };
}

export function gzipped(pieces: Piece[]): Uint8Array[] {
  const { content, plainBytes, checksum } = deflated(pieces);
  const trailer = Buffer.alloc(8);
  trailer.writeUInt32LE(checksum);
  trailer.writeUInt32LE(plainBytes % 2 ** 32, 4);
  return [GZIP_HEADER, ...content, trailer];
}

/** What a checksum adds to that of the whole when this many bytes follow: it times x to the power of their bits. */
function shifted(checksum: number, bytes: number): number {
  for (let power = 1 << 23; bytes > 0; bytes >>>= 1, power = times(power, power))
    if (bytes & 1) checksum = times(checksum, power);
  return checksum;
}

/** Multiplies modulo the polynomial of CRC-32. The highest bit stands for 1. */
function times(one: number, other: number): number {
  let product = 0;
  for (one |= 0; one !== 0; one <<= 1, other = other & 1 ? (other >>> 1) ^ POLYNOMIAL : other >>> 1)
    if (one < 0) product ^= other;
  return product;
}
