import { MessageChannel } from 'node:worker_threads';

const { port1: closedPort } = new MessageChannel();
closedPort.close();

/** Smaller ones may be shared, and are not worth it. */
const LEAST_BYTES = 32_000;

/**
 * Frees at once those of `buffers` that have their memory to themselves, and leaves them empty. V8 would wait until much more
 * had been allocated. What is sent to a closed port is dropped, and Node 20 has no other way.
 */
export function release(buffers: Uint8Array[]): void {
  const own = buffers.filter(({ length, buffer }) => length >= LEAST_BYTES && length === buffer.byteLength);
  closedPort.postMessage(undefined, [...new Set(own.map(({ buffer }) => buffer as ArrayBuffer))]);
}

/** Below this, a file's pieces stay where they are. */
const SLAB_FROM_BYTES = 8_000_000;

/**
 * Gathers the pieces of one large file in a single allocation, which goes back to the system when it is released. Hundreds of
 * pieces from other threads would stay in those threads' heaps, where this one cannot use them.
 */
export class Slab {
  private memory: Uint8Array | undefined;
  private used = 0;

  constructor(private readonly size: number) {}

  /** `bytes` is empty afterwards, unless it is returned. */
  take(bytes: Uint8Array): Uint8Array {
    const start = this.used;
    this.used += bytes.length;
    if (start < SLAB_FROM_BYTES || this.used > this.size) return bytes;
    (this.memory ??= Buffer.allocUnsafeSlow(this.size)).set(bytes, start);
    release([bytes]);
    return this.memory.subarray(start, this.used);
  }

  release(): void {
    if (this.memory) release([this.memory]);
  }
}
