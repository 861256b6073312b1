/** Full writes, and the replies to full reads, at the two block sizes. */
const SIZES = [33 * 1024, 256 * 1024];
const KEPT_BYTES_PER_SIZE = 32 * 1024 * 1024;

const free = new Map<number, ArrayBufferLike[]>(SIZES.map((size) => [size, []]));
const lent = new WeakSet<ArrayBufferLike>();

/** A fresh buffer for each block would have the garbage collector take a quarter of a transfer's time. */
export function borrowBuffer(length: number): Buffer {
  const size = SIZES.find((candidate) => length <= candidate && length > candidate * 0.9);
  if (!size) return Buffer.allocUnsafe(length);
  const memory = free.get(size)!.pop() ?? Buffer.allocUnsafeSlow(size).buffer;
  lent.add(memory);
  return Buffer.from(memory, 0, length);
}

/** Takes any view of a borrowed buffer. One that is never given back is simply collected. */
export function giveBack({ buffer: memory }: Buffer): void {
  if (!lent.delete(memory)) return;
  const list = free.get(memory.byteLength);
  if (list && list.length * memory.byteLength < KEPT_BYTES_PER_SIZE) list.push(memory);
}
