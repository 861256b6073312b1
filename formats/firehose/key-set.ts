import { hash } from 'node:crypto';
import type { Idempotency } from './segment.js';

/** Three words of a key's digest, then the second at which it lapses, which is never 0. */
const WORDS = 4;
const ENTRY_BYTES = 4 * WORDS;

/** Idempotency keys at 16 bytes each, outside the JavaScript heap: a window may hold millions. */
export class KeySet {
  private table = new Uint32Array(1024 * WORDS);
  private size = 0;

  /** Adds the key, and returns false if it was there already and had not lapsed by `acceptedMs`. */
  admit({ key, lifeMs }: Idempotency, acceptedMs: number): boolean {
    const digest = hash('sha256', key, 'buffer');
    const slot = this.slotOf(digest.readUInt32LE(0), digest.readUInt32LE(4), digest.readUInt32LE(8));
    if (this.table[slot + 3]! * 1000 > acceptedMs) return false;
    this.table[slot + 3] = Math.ceil((acceptedMs + lifeMs) / 1000);
    return true;
  }

  /** Takes in what `encode` gave. */
  load(bytes: Buffer): void {
    for (let at = 0; at < bytes.length; at += ENTRY_BYTES) {
      const slot = this.slotOf(bytes.readUInt32LE(at), bytes.readUInt32LE(at + 4), bytes.readUInt32LE(at + 8));
      this.table[slot + 3] = Math.max(this.table[slot + 3]!, bytes.readUInt32LE(at + 12));
    }
  }

  /** The keys that lapse after `afterMs`. */
  encode(afterMs: number): Buffer {
    const bytes = Buffer.allocUnsafe(this.size * ENTRY_BYTES);
    let at = 0;
    for (let slot = 0; slot < this.table.length; slot += WORDS) {
      if (this.table[slot + 3]! * 1000 <= afterMs) continue;
      for (let word = 0; word < WORDS; word++) at = bytes.writeUInt32LE(this.table[slot + word]!, at);
    }
    return bytes.subarray(0, at);
  }

  /** Where the digest stands. If it is new, the caller must give it its time. */
  private slotOf(a: number, b: number, c: number): number {
    if (this.size * WORDS > this.table.length * 0.7) this.grow();
    const { table } = this;
    for (let slot = (a * WORDS) % table.length; ; slot = (slot + WORDS) % table.length) {
      if (table[slot + 3] === 0) {
        table[slot] = a;
        table[slot + 1] = b;
        table[slot + 2] = c;
        this.size++;
      }
      if (table[slot] === a && table[slot + 1] === b && table[slot + 2] === c) return slot;
    }
  }

  private grow(): void {
    const old = this.table;
    [this.table, this.size] = [new Uint32Array(old.length * 2), 0];
    for (let slot = 0; slot < old.length; slot += WORDS)
      if (old[slot + 3] !== 0) this.table[this.slotOf(old[slot]!, old[slot + 1]!, old[slot + 2]!) + 3] = old[slot + 3]!;
  }
}
