import { randomUUID } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { join } from 'node:path';
import type { Readable, Transform } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { formatBytes } from '../../domain/text.js';
import { LIMITS, unreadable } from '../limits.js';

/** Each chunk is a round trip to a libuv thread. With the default of 16 KB, the trips take longer than inflating. */
export const CHUNK_BYTES = 1 << 20;

/** Limits how large one received file may grow when it is decompressed, over all its layers and entries. */
export class InflationBudget {
  private readonly limitBytes: number;
  private usedBytes = 0;

  constructor(receivedBytes: number) {
    this.limitBytes = Math.max(LIMITS.inflatedBytes, receivedBytes * LIMITS.inflationRatio);
  }

  use(bytes: number): void {
    this.usedBytes += bytes;
    if (this.usedBytes <= this.limitBytes) return;
    throw unreadable(
      `it inflates to more than ${formatBytes(this.limitBytes)}. The limit is ${LIMITS.inflationRatio} times a ` +
        `file's size, or ${formatBytes(LIMITS.inflatedBytes)} if that is more. Ask the partner to send it uncompressed.`,
    );
  }
}

/** Resolves to the path of a new scratch file. `check` sees each chunk before it is written, and may throw. */
export async function inflateInto(
  folder: string,
  packed: Readable,
  inflater: Transform,
  check: (chunk: Buffer) => void,
): Promise<string> {
  const path = join(folder, randomUUID());
  async function* checked(chunks: AsyncIterable<Buffer>) {
    for await (const chunk of chunks) {
      check(chunk);
      yield chunk;
    }
  }
  await pipeline(packed, inflater, checked, createWriteStream(path, { highWaterMark: 2 * CHUNK_BYTES }));
  return path;
}

/** A fault of the local disk is not the file's fault, and may pass. */
export const refuseDamaged =
  (kind: string) =>
  (error: Error): never => {
    if ('syscall' in error || error.name === 'BadData') throw error;
    throw unreadable(`the ${kind} is damaged or cut short (${error.message}). Ask the partner to send it again.`);
  };
