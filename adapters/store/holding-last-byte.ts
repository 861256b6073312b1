import type { ByteSource } from './store.js';

/** Lets an upload run ahead while its object must not exist yet: the last byte goes only after `turn`. */
export function holdingLastByte(source: ByteSource, size: number, turn: Promise<unknown>): ByteSource {
  // It is awaited only at the last byte, which an upload that fails earlier never reaches.
  turn.catch(() => {});
  return async function* (start, end) {
    if (end < size) return yield* source(start, end);
    if (start < size - 1) yield* source(start, size - 1);
    await turn;
    yield* source(size - 1, size);
  };
}
