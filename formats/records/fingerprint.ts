import type { ByteWriter } from './byte-writer.js';

/**
 * A 64-bit digest of a record: the sum of a hash of each value under its path, so the order of fields plays no part.
 * Records with one key and one digest are taken as equal. Those whose digests differ are compared field by field.
 */
export class Fingerprint {
  high = 0;
  low = 0;

  /** Takes in what was written to `out` from `start` on. */
  add(seed: number, { view, length: end }: Pick<ByteWriter, 'view' | 'length'>, start: number): void {
    let high = seed;
    let low = Math.imul(seed, 0x9e3779b1) ^ (end - start);
    for (let at = start; at < end; at += 4) {
      const read = view.getInt32(at, true);
      const word = end - at >= 4 ? read : read & ((1 << ((end - at) << 3)) - 1);
      high = Math.imul(high ^ word, 0xcc9e2d51);
      high ^= high >>> 15;
      low = Math.imul(((low << 13) | (low >>> 19)) + word, 0x1b873593) ^ high;
    }
    low = Math.imul(low ^ (low >>> 16), 0x85ebca6b);
    low ^= low >>> 15;
    high = Math.imul(high + low, 0xc2b2ae35);
    this.addDigest(high ^ (high >>> 16), low);
  }

  /** Takes in all the values that another digest has. */
  addDigest(high: number, low: number): void {
    this.high = (this.high + high) | 0;
    this.low = (this.low + low) | 0;
  }

  clear(): void {
    this.high = this.low = 0;
  }
}

/** The seed for what lies under `step`, a name's seed or a position, within what has the seed `parent`. */
export const seedUnder = (parent: number, step: number): number => scramble(Math.imul(parent, 0x01000193) + step + 1);

export function seedOfName(name: string): number {
  let seed = 0;
  for (let index = 0; index < name.length; index++) seed = seedUnder(seed, name.charCodeAt(index));
  return seed;
}

function scramble(word: number): number {
  word = Math.imul(word ^ (word >>> 16), 0x85ebca6b);
  word = Math.imul(word ^ (word >>> 13), 0xc2b2ae35);
  return word ^ (word >>> 16);
}
