import { QuaysideError } from '../../../domain/failures.js';
import { readablePath } from '../../../domain/remote-paths.js';
import type { DownloadSink, RemoteAttributes } from '../../contracts/place.js';
import { notSteady, skipping } from '../../downloads.js';
import { explainRefusal, ignoreRefusal, isRefusal, OPEN, type Attributes } from '../wire/protocol.js';
import { giveBack } from '../wire/reply-splitter.js';
import type { FileQueue } from './file-queue.js';
import type { RemoteFile } from './remote-file.js';
import { MIB, type Tuning } from './tuning.js';

/** A sink that took the whole window at once would leave the link idle while it works. */
const SINK_BATCH_BYTES = 2 * MIB;
const STRIPE_FROM_BYTES = 8 * MIB;
const BEYOND_ANY_FILE = 2 ** 42;

interface Block {
  chunks: Buffer[];
  /** Whether the file ends in it. */
  last: boolean;
  filled: boolean;
  done: Promise<void>;
}

interface Reading {
  file: RemoteFile;
  listed: RemoteAttributes;
  tuning: Tuning;
  window: () => number;
}

export class FileReader {
  /** The server sends less than was asked for, and cannot go back for the rest. */
  private onlyStreams = false;

  constructor(
    private readonly queue: FileQueue,
    private readonly tuning: Tuning,
  ) {}

  /** Where reading ahead turns out not to work, the file is read again from its start, one request at a time. */
  async read(path: string, listed: RemoteAttributes, sink: DownloadSink, fromOffset: number): Promise<number> {
    const { queue, tuning } = this;
    let ahead: ReadAhead | undefined;
    const readOnce = (start: number, taken: number) =>
      queue.run(path, OPEN.read, listed.size, async (file, window) => {
        const reading = { file, listed, tuning, window: this.onlyStreams ? () => 0 : window };
        ahead = new ReadAhead(reading, start);
        return readFile(reading, ahead, skipping(taken - start, sink)).catch((error: unknown) => {
          if (ahead?.wentBack && (isRefusal(error) || error instanceof UnexpectedLength)) return undefined;
          throw explainRefusal(error, `read ${path}`, { midway: true });
        });
      });

    const length = await readOnce(this.onlyStreams ? 0 : fromOffset, fromOffset);
    if (length !== undefined) return length;
    this.onlyStreams = true;
    const streamed = await readOnce(0, Math.max(fromOffset, ahead?.position ?? 0));
    if (streamed !== undefined) return streamed;
    const advice = 'Set transfer: cautious.';
    throw new QuaysideError('FileRefused', `The server will not send ${readablePath(path)} in order. ${advice}`);
  }
}

/** Reads ahead in ascending order, feeds the sink in order, and resolves to the file's length. */
async function readFile(reading: Reading, ahead: ReadAhead, sink: DownloadSink): Promise<number> {
  for (;;) {
    const { chunks, last } = await ahead.next();
    const checked = last ? ahead.attributesAfter() : undefined;
    checked?.catch(() => {});
    if (chunks.length > 0) await sink(chunks);
    chunks.forEach(giveBack);
    if (!checked) continue;
    checkSteady(reading, ahead.position, await checked);
    return ahead.position;
  }
}

class ReadAhead {
  private readonly blocks: Block[] = [];
  /** Only a hint of how far to read ahead. The end is where the server says it is. */
  private readonly size: number;
  private asked: number;
  /** A `stat` that was sent right after the last read. Any further read discards it. */
  private earlyAttributes: Promise<Attributes[]> | undefined;
  private offsetsChecked: Promise<void> | undefined;
  /** Whether a short read made it request an earlier offset. Some servers do not allow that. */
  wentBack = false;

  constructor(
    private readonly reading: Reading,
    public position: number,
  ) {
    this.asked = position;
    this.size = Math.max(position, reading.listed.size ?? 0);
  }

  async next(): Promise<{ chunks: Buffer[]; last: boolean }> {
    while (this.blocks.length === 0 || this.mayAsk()) this.ask();
    await this.blocks[0]!.done;
    const chunks: Buffer[] = [];
    const until = this.position + SINK_BATCH_BYTES;
    while (this.blocks[0]?.filled && this.position < until) {
      const block = this.blocks.shift()!;
      chunks.push(...block.chunks);
      for (const chunk of block.chunks) this.position += chunk.length;
      if (block.last) return { chunks, last: true };
    }
    return { chunks, last: false };
  }

  async attributesAfter(): Promise<Attributes[]> {
    const { file, tuning } = this.reading;
    await Promise.allSettled(this.blocks.map(({ done }) => done));
    if (this.blocks.some(({ chunks }) => chunks.length > 0))
      throw new UnexpectedLength(file, 'had more data after its reported end');
    return tuning.statAfterRead ? (this.earlyAttributes ?? file.attributes()) : [];
  }

  private mayAsk(): boolean {
    const [inFlight, window] = [this.asked - this.position, this.reading.window()];
    // Past the listed size, read ahead only as far as the file has already outgrown it.
    if (this.asked > this.size) return inFlight < Math.min(window, 4 * (this.position - this.size));
    return this.asked === this.size ? inFlight <= window : inFlight < window;
  }

  private ask(): void {
    const { file, tuning } = this.reading;
    const offset = this.asked;
    const length = offset < this.size ? Math.min(tuning.blockBytes, this.size - offset) : tuning.blockBytes;
    if (this.size - offset >= STRIPE_FROM_BYTES) file.spread();
    const block = { chunks: [] as Buffer[], last: false, filled: false } as Block;
    block.done = this.fill(block, offset, offset + length);
    block.done.catch(() => {});
    this.blocks.push(block);
    this.asked += length;
    if (offset === this.size && tuning.inOrder && file.width === 1) {
      this.earlyAttributes = file.attributes();
      this.earlyAttributes.catch(() => {});
    }
  }

  private async fill(block: Block, start: number, end: number): Promise<void> {
    for (let offset = start; offset < end && !block.last;) {
      if (offset > start && this.asked > end) await (this.offsetsChecked ??= this.checkOffsetsMatter());
      const data = await this.read(offset, end - offset);
      if (data) block.chunks.push(data);
      else block.last = true;
      offset += data?.length ?? 0;
    }
    block.filled = true;
  }

  private async read(offset: number, length: number): Promise<Buffer | undefined> {
    this.earlyAttributes = undefined;
    try {
      return await this.reading.file.read(offset, length);
    } catch (error) {
      // Some servers answer a read at the very end with a failure.
      if (isRefusal(error) && offset > 0 && offset === this.reading.listed.size) return undefined;
      throw error;
    }
  }

  /** Going back for the rest of a short read gets the wrong bytes from a server that only streams. */
  private async checkOffsetsMatter(): Promise<void> {
    const { file, tuning } = this.reading;
    if (tuning.inOrder) return;
    this.wentBack = true;
    if (await file.read(BEYOND_ANY_FILE, 1).catch(ignoreRefusal))
      throw new UnexpectedLength(file, 'had more data after its reported end');
  }
}

function checkSteady({ file, listed }: Reading, length: number, after: Attributes[]): void {
  const moved = (before?: number, now?: number): boolean => before !== undefined && now !== undefined && before !== now;
  // A listing may say 0 of a file with content. Then it is enough that the size fits what was read.
  const resized = (size?: number): boolean => moved(listed.size || (size && length), size);
  if (after.some(({ size, modifiedMs }) => resized(size) || moved(listed.modifiedMs, modifiedMs)))
    throw notSteady(file.path, 'changed while it was read');
  const isConfirmedByStat = after.length > 0 && length > (listed.size ?? 0);
  if (listed.size && length !== listed.size && !isConfirmedByStat)
    throw new UnexpectedLength(file, `ended after ${length} bytes, but was listed with ${listed.size}`);
}

/** The file did not end where it should: it has changed, or the server does not heed offsets. */
class UnexpectedLength extends QuaysideError {
  constructor(file: RemoteFile, what: string) {
    super('FileNotSteady', notSteady(file.path, what).message);
  }
}
