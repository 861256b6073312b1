import { hash } from 'node:crypto';
import type { Idempotency } from './segment.js';

/** An entry is three words of the key's hash, and then the second at which the key expires. That second is never 0. */
const WORDS = 4;
const ENTRY_BYTES = 4 * WORDS;
const LEAST_SLOTS = 1024;
const FULLEST = 0.7;

/**
 * Idempotency keys at 16 bytes each, outside the JavaScript heap, because a window may hold millions. Expired keys are
 * dropped when the table is rebuilt.
 */
export class KeySet {
  private table = new Uint32Array(LEAST_SLOTS * WORDS);
  private size = 0;

  get slots(): number {
    return this.table.length / WORDS;
  }

  /**
   * Adds the key, and returns false if it was there already and had not lapsed by `acceptedMs`. No later call will ask
   * about a time before `earliestMs`.
   */
  admit({ key, lifeMs }: Idempotency, acceptedMs: number, earliestMs = 0): boolean {
    if (this.size >= this.slots * FULLEST) this.rebuild(earliestMs);
    const digest = hash('sha256', key, 'buffer');
    const slot = this.slotOf(digest.readUInt32LE(0), digest.readUInt32LE(4), digest.readUInt32LE(8));
    if (this.table[slot + 3]! * 1000 > acceptedMs) return false;
    this.table[slot + 3] = Math.ceil((acceptedMs + lifeMs) / 1000);
    return true;
  }

  /** Takes in what `encode` gave. */
  load(bytes: Buffer): void {
    // They come in the order of their slots. In a table that grew meanwhile they would pile up, in quadratic time.
    this.rebuild(0, bytes.length / ENTRY_BYTES);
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
    const { table } = this;
    const mask = table.length - 1;
    for (let slot = (a * WORDS) & mask; ; slot = (slot + WORDS) & mask) {
      if (table[slot + 3] === 0) {
        table[slot] = a;
        table[slot + 1] = b;
        table[slot + 2] = c;
        this.size++;
      }
      if (table[slot] === a && table[slot + 1] === b && table[slot + 2] === c) return slot;
    }
  }

  /** Keeps the keys that lapse after `afterMs`, in a table that is at most half full once `more` are added. */
  private rebuild(afterMs: number, more = 0): void {
    const old = this.table;
    let kept = 0;
    for (let slot = 0; slot < old.length; slot += WORDS) if (old[slot + 3]! * 1000 > afterMs) kept++;
    const slots = Math.max(LEAST_SLOTS, 2 ** Math.ceil(Math.log2(2 * (kept + more))));
    [this.table, this.size] = [new Uint32Array(slots * WORDS), 0];
    for (let slot = 0; slot < old.length; slot += WORDS)
      if (old[slot + 3]! * 1000 > afterMs)
        this.table[this.slotOf(old[slot]!, old[slot + 1]!, old[slot + 2]!) + 3] = old[slot + 3]!;
  }
}
