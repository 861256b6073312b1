import { constants, crc32, deflateRawSync } from 'node:zlib';

/**
 * One gzip stream made of pieces that were compressed apart. Threads can then share the work, and the size of a file is
 * known before a piece is added to it.
 */

/** `stored` is `plain` after compression. Without compression, they are the same bytes. */
export interface Piece {
  plain: Uint8Array;
  stored: Uint8Array;
}

const HEADER = Buffer.from([0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff]);
const LAST_BLOCK = Buffer.from([3, 0]);
const GZIP_FRAME_BYTES = HEADER.length + LAST_BLOCK.length + 8;

export const pieceOf = (plain: Uint8Array, gzip: boolean): Piece => ({
  plain,
  stored: gzip && plain.length > 0 ? deflateRawSync(plain, { finishFlush: constants.Z_SYNC_FLUSH }) : plain,
});

/** Gathers a file's pieces, keeping only what will be stored. */
export class PieceFile {
  size: number;
  private readonly stored: Uint8Array[];
  private checksum = 0;
  private plainBytes = 0;

  constructor(private readonly gzip: boolean) {
    this.stored = gzip ? [HEADER] : [];
    this.size = gzip ? GZIP_FRAME_BYTES : 0;
  }

  add({ plain, stored }: Piece): this {
    if (plain.length === 0) return this;
    this.stored.push(stored);
    this.size += stored.length;
    this.plainBytes += plain.length;
    if (this.gzip) this.checksum = crc32(plain, this.checksum);
    return this;
  }

  finish(): Uint8Array[] {
    if (!this.gzip) return this.stored;
    const trailer = Buffer.alloc(8);
    trailer.writeUInt32LE(this.checksum);
    trailer.writeUInt32LE(this.plainBytes % 2 ** 32, 4);
    return [...this.stored, LAST_BLOCK, trailer];
  }
}
