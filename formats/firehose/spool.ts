import { open, type FileHandle } from 'node:fs/promises';
import { inLots, sumOf } from '../../domain/grouping.js';
import { release } from '../release.js';
import { CHUNK_BYTES } from './write-parts.js';

interface Spilled {
  position: number;
  length: number;
}

const MOST_HELD_BYTES = 32_000_000;
/** What a view of a buffer costs on the heap. */
const VIEW_BYTES = 100;

/** The bodies that are bound for one file, in order. */
export class Pile {
  spilled: Spilled[] = [];
  held: Buffer[] = [];
}

/** Sorts a window's bodies into piles, in memory while they are few, and otherwise in one scratch file. */
export class Spool {
  heldBytes = 0;
  private readonly holding = new Set<Pile>();
  private buffers: Buffer[] = [];
  private file: FileHandle | undefined;
  private fileBytes = 0;

  constructor(private readonly path: string) {}

  add(pile: Pile, body: Buffer): void {
    pile.held.push(body);
    this.holding.add(pile);
  }

  /**
   * Call it with the size of each buffer that bodies were cut from, since they keep all of it in memory. If the buffer is
   * `given`, it is freed as soon as its bodies have left.
   */
  async took(bufferBytes: number, bodies: number, given?: Buffer): Promise<void> {
    if (given) this.buffers.push(given);
    this.heldBytes += bufferBytes + bodies * VIEW_BYTES;
    if (this.heldBytes < MOST_HELD_BYTES) return;
    const buffers: Buffer[] = [];
    const position = this.fileBytes;
    for (const pile of this.holding) {
      for (const body of pile.held) {
        const last = pile.spilled.at(-1);
        const follows = last && last.position + last.length === this.fileBytes;
        if (follows && last.length + body.length <= CHUNK_BYTES) last.length += body.length;
        else pile.spilled.push({ position: this.fileBytes, length: body.length });
        this.fileBytes += body.length;
        buffers.push(body);
      }
    }
    this.file ??= await open(this.path, 'w+', 0o600);
    const { bytesWritten } = await this.file.writev(buffers, position);
    if (position + bytesWritten < this.fileBytes) throw new Error(`The disk that holds ${this.path} is full.`);
    this.dropHeld();
  }

  /** Takes out all that the spool holds, which must be this pile's. */
  async *drain(pile: Pile): AsyncGenerator<Buffer> {
    yield* this.chunksOf(pile);
    pile.spilled = [];
    this.fileBytes = 0;
    this.dropHeld();
  }

  async *chunksOf(pile: Pile): AsyncGenerator<Buffer> {
    for (const lot of inLots([...pile.spilled, ...pile.held], CHUNK_BYTES, ({ length }) => length)) {
      const chunk = Buffer.allocUnsafeSlow(sumOf(lot, ({ length }) => length));
      const reads: Promise<unknown>[] = [];
      let at = 0;
      for (const piece of lot) {
        if (Buffer.isBuffer(piece)) chunk.set(piece, at);
        else reads.push(this.file!.read(chunk, at, piece.length, piece.position));
        at += piece.length;
      }
      await Promise.all(reads);
      yield chunk;
    }
  }

  async close(): Promise<void> {
    await this.file?.close();
  }

  private dropHeld(): void {
    for (const pile of this.holding) pile.held = [];
    this.holding.clear();
    release(this.buffers);
    [this.buffers, this.heldBytes] = [[], 0];
  }
}
