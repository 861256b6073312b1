import { Readable } from 'node:stream';
import { sumOf } from '../../domain/grouping.js';
import type { Store } from '../store/store.js';

/** A piece of this size is cheaper to send by itself than to copy. */
const LARGE_PIECE_BYTES = 64_000;

/** Stores the pieces, end to end, as one object. */
export function putPieces(store: Store, key: string, pieces: Uint8Array[]): Promise<void> {
  const size = sumOf(pieces, ({ length }) => length);
  return size < pieces.length * LARGE_PIECE_BYTES
    ? store.put(key, Buffer.concat(pieces, size))
    : store.putStream(key, size, () => Readable.from(pieces));
}
