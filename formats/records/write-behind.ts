import { writeSync } from 'node:fs';
import { getSystemErrorName } from 'node:util';
import { isMainThread, Worker, workerData } from 'node:worker_threads';

const SLOTS = 8;
const SLOT_BYTES = 1 << 20;
/** `control` holds the length waiting in each slot, or one of these, and last the writer's error number. */
const FREE = 0;
const STOP = -1;
const LONGEST_WAIT_MS = 5 * 60_000;

interface Ring {
  writeBehind: number;
  control: Int32Array;
  slots: Uint8Array;
}

export function writeAll(file: number, bytes: Uint8Array): void {
  for (let written = 0; written < bytes.length;) written += writeSync(file, bytes, written);
}

/**
 * Writes to a file from another thread. Filling the page cache takes up to half as long as making the bytes did, and
 * the code that makes them never yields to an event loop.
 */
export class WriteBehind {
  private readonly control = new Int32Array(new SharedArrayBuffer(4 * (SLOTS + 1)));
  private readonly slots = new Uint8Array(new SharedArrayBuffer(SLOTS * SLOT_BYTES));
  private slot = 0;

  constructor(file: number) {
    const ring: Ring = { writeBehind: file, control: this.control, slots: this.slots };
    new Worker(new URL(import.meta.url), { workerData: ring, execArgv: [] }).unref();
  }

  write(bytes: Uint8Array): void {
    for (let start = 0; start < bytes.length; start += SLOT_BYTES) {
      const part = bytes.subarray(start, start + SLOT_BYTES);
      this.untilFree(this.slot);
      this.slots.set(part, this.slot * SLOT_BYTES);
      this.hand(part.length);
    }
  }

  /** Returns once everything is written. */
  end(): void {
    const last = this.slot;
    this.untilFree(last);
    this.hand(STOP);
    this.untilFree(last);
    const errno = Atomics.load(this.control, SLOTS);
    if (errno !== 0) throw new Error(`cannot write to the scratch folder: ${getSystemErrorName(errno)}`);
  }

  private hand(length: number): void {
    Atomics.store(this.control, this.slot, length);
    Atomics.notify(this.control, this.slot);
    this.slot = (this.slot + 1) % SLOTS;
  }

  private untilFree(slot: number): void {
    for (let length; (length = Atomics.load(this.control, slot)) !== FREE;)
      if (Atomics.wait(this.control, slot, length, LONGEST_WAIT_MS) === 'timed-out')
        throw new Error('writing to the scratch folder has stalled');
  }
}

function drain({ writeBehind: file, control, slots }: Ring): void {
  for (let slot = 0, length = FREE; length !== STOP; slot = (slot + 1) % SLOTS) {
    while ((length = Atomics.load(control, slot)) === FREE) Atomics.wait(control, slot, FREE);
    try {
      if (length > 0) writeAll(file, slots.subarray(slot * SLOT_BYTES, slot * SLOT_BYTES + length));
    } catch (error) {
      Atomics.store(control, SLOTS, (error as NodeJS.ErrnoException).errno ?? -1);
    }
    Atomics.store(control, slot, FREE);
    Atomics.notify(control, slot);
  }
}

if (!isMainThread && (workerData as Partial<Ring> | undefined)?.writeBehind !== undefined) drain(workerData as Ring);
