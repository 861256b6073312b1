import { availableParallelism } from 'node:os';
import { setImmediate as yieldToLoop } from 'node:timers/promises';
import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { pMapIterable } from 'p-map';
import { Piscina } from 'piscina';
import { QuaysideError } from '../../domain/failures.js';
import { Slab } from '../release.js';
import type { ColumnType } from './column-type.js';
import { openPart } from './file-kinds.js';
import type { Block, PartFile } from './part-file.js';
import { renderBlocks, type Rendered, type RenderTask } from './render-blocks.js';
import { layoutOf, type Layout, type RowFormat } from './row-format.js';
import { Refusal } from './value-writer.js';

/** One file's content. */
export interface Part {
  content: Uint8Array[];
  rows: number;
  /** Frees most of `content` at once. */
  release: () => void;
}

/** About how much JSON to give `writeParts` at a time. */
export const CHUNK_BYTES = 2_000_000;

const THREADS = Math.min(4, availableParallelism());
const WORTH_A_THREAD_BYTES = 64_000;
let pool: Piscina<RenderTask, Rendered> | undefined;

export interface PartOptions {
  /** The type of each field, where it is known. */
  types?: (ColumnType | undefined)[];
  /** Makes a file even if there are no rows. */
  keepsEmpty?: boolean;
  /** What `{date}` shows in a preamble or a trailer. It is now by default. */
  dateMs?: number;
  /** The first file's `{part}`. */
  firstPart?: number;
  /** The first file's `{seq}`. */
  firstSeq?: number;
}

export type Chunks = AsyncIterable<Buffer> | Iterable<Buffer>;

/**
 * Renders messages into files that keep to the size limit. `fields` become the columns, unless the format has a schema.
 * Each chunk is whole messages, of valid JSON; a chunk that has its memory to itself is handed to a thread, and is empty
 * afterwards. Throws `BadData`, with the row's number and the column, for a value that the format cannot hold.
 */
export async function* writeParts(
  format: RowFormat,
  fields: string[],
  chunks: Chunks,
  { types, keepsEmpty = false, dateMs = Date.now(), firstPart = 1, firstSeq = 1 }: PartOptions = {},
): AsyncGenerator<Part> {
  const layout = layoutOf(format, fields, types);
  let [part, seq] = [firstPart, firstSeq];
  const open = (own: Partial<Layout> = {}) => openPart({ ...layout, ...own }, { part: part++, seq: seq++, dateMs });
  async function finish(file: PartFile, rows: number, slab: Slab): Promise<Part> {
    const content = file.finish();
    const needsGzip = format.gzip && !layout.gzip;
    return {
      content: needsGzip ? [await promisify(gzip)(Buffer.concat(content), { level: 1 })] : content,
      rows,
      release: () => slab.release(),
    };
  }
  let file: PartFile | undefined;
  let [rows, isFull, slab] = [0, false, new Slab(layout.limitBytes)];

  for await (const [block, firstRow] of blocksOf({ layout, frameBytes: frameBytesOf(layout) }, chunks)) {
    if (file && (isFull || block.ownColumns || file.sizeWith(block) > layout.limitBytes)) {
      yield await finish(file, rows, slab);
      [file, rows, slab] = [undefined, 0, new Slab(layout.limitBytes)];
    }
    if (!file) {
      file = open(block.ownColumns && { columns: block.ownColumns });
      const size = file.sizeWith(block);
      if (size > layout.limitBytes)
        throw new QuaysideError(
          'BadData',
          `Row ${firstRow} takes ${size} bytes, more than max_size_mb allows for a file.`,
        );
    }
    for (const piece of block.pieces) piece.stored = slab.take(piece.stored);
    file.add(block);
    rows += block.rows;
    isFull = block.ownColumns !== undefined;
  }
  if (keepsEmpty) file ??= open(layout.columns.length > 0 ? {} : { header: false });
  if (file) yield await finish(file, rows, slab);
}

function frameBytesOf(layout: Layout): number {
  try {
    return openPart(layout).mostFrameBytes;
  } catch (error) {
    throw error instanceof Refusal ? error.asFailure('The header') : error;
  }
}

/** Each block, with the number of its first row. */
async function* blocksOf(task: Omit<RenderTask, 'json'>, chunks: Chunks): AsyncGenerator<[Block, number]> {
  let rows = 0;
  for await (let rendered of pMapIterable(chunks, (json) => render({ ...task, json }), { concurrency: 2 * THREADS })) {
    for (;;) {
      const { blocks, refused, rest } = rendered;
      for (const block of blocks) {
        yield [block, rows + 1];
        rows += block.rows;
      }
      if (refused) throw new Refusal(refused.message, refused.column).asFailure(`Row ${rows + refused.row}`);
      if (!rest) break;
      rendered = await render({ ...task, json: rest });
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
