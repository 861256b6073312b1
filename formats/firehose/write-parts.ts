import { availableParallelism } from 'node:os';
import { setImmediate as yieldToLoop } from 'node:timers/promises';
import { pMapIterable } from 'p-map';
import { Piscina } from 'piscina';
import { QuaysideError } from '../../domain/failures.js';
import { PieceFile, pieceOf } from './gzip-pieces.js';
import { renderBlocks, type Block, type Rendered, type RenderTask } from './render-blocks.js';
import { frameOf, type RowFormat } from './row-format.js';

/** One file's content. */
export interface Part {
  content: Uint8Array[];
  rows: number;
}

/** About how much JSON to give `writeParts` at a time. */
export const CHUNK_BYTES = 2_000_000;

const THREADS = Math.min(4, availableParallelism());
const WORTH_A_THREAD_BYTES = 64_000;
let pool: Piscina<RenderTask, Rendered> | undefined;

/**
 * Renders messages into files that keep to the size limit. Each chunk is whole messages, of valid JSON; a chunk that
 * has its memory to itself is handed to a thread, and is empty afterwards.
 */
export async function* writeParts(
  format: RowFormat,
  columns: string[],
  chunks: AsyncIterable<Buffer> | Iterable<Buffer>,
): AsyncGenerator<Part> {
  const { gzip, limitBytes } = format;
  const frame = frameOf(format, columns);
  const [head, joiner, tail] = [pieceOf(frame.head, gzip), pieceOf(frame.joiner, gzip), pieceOf(frame.tail, gzip)];
  const task = { format, columns, frameBytes: frame.head.length + frame.tail.length };
  let file: PieceFile | undefined;
  let rows = 0;

  for await (const block of blocksOf(task, chunks)) {
    const addedBytes = joiner.stored.length + block.stored.length + tail.stored.length;
    if (file && (block.isFile || file.size + addedBytes > limitBytes)) {
      yield { content: file.add(tail).finish(), rows };
      [file, rows] = [undefined, 0];
    }
    if (block.isFile) yield partOfOne(format, block);
    else {
      file = (file?.add(joiner) ?? new PieceFile(gzip).add(head)).add(block);
      rows += block.rows;
    }
  }
  if (file) yield { content: file.add(tail).finish(), rows };
}

function partOfOne({ gzip, limitBytes }: RowFormat, block: Block): Part {
  const file = new PieceFile(gzip).add(block);
  if (file.size <= limitBytes) return { content: file.finish(), rows: 1 };
  throw new QuaysideError('BadData', `One row takes ${file.size} bytes, more than max_size_mb allows for a file.`);
}

async function* blocksOf(
  task: Omit<RenderTask, 'json'>,
  chunks: AsyncIterable<Buffer> | Iterable<Buffer>,
): AsyncGenerator<Block> {
  for await (let rendered of pMapIterable(chunks, (json) => render({ ...task, json }), { concurrency: 2 * THREADS })) {
    yield* rendered.blocks;
    while (rendered.rest) {
      rendered = await render({ ...task, json: rendered.rest });
      yield* rendered.blocks;
    }
  }
}

async function render(task: RenderTask): Promise<Rendered> {
  if (task.json.length < WORTH_A_THREAD_BYTES) return yieldToLoop().then(() => renderBlocks(task));
  pool ??= new Piscina({
    filename: new URL('./render-thread.js', import.meta.url).href,
    minThreads: 0,
    maxThreads: THREADS,
    idleTimeout: 90_000,
    concurrentTasksPerWorker: 2,
  });
  const json = task.json.length === task.json.buffer.byteLength ? task.json : new Uint8Array(task.json);
  return pool.run({ ...task, json }, { transferList: [json.buffer] as never });
}
