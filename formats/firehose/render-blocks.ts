import { nextMessage } from '../values/json-bytes.js';
import { canState } from './control-text.js';
import { narrowedTo, roomForRow, rowWriter, writeOne } from './file-kinds.js';
import type { Block } from './part-file.js';
import { contentLimitOf, type Layout } from './row-format.js';
import { Refusal } from './value-writer.js';

export interface RenderTask {
  json: Uint8Array;
  layout: Layout;
  /** What a file takes beside its rows. */
  frameBytes: number;
}

export interface Rendered {
  blocks: Block[];
  /** The messages that are left for another task. */
  rest?: Uint8Array;
  /** The row that cannot be written, counted from 1 after those of `blocks`. An error would lose its type in a thread. */
  refused?: { row: number; column: string | undefined; message: string };
}

const LARGEST_BLOCK_BYTES = 256 * 1024;
/** Blocks are small compared with a file, so a file that is split is nearly full. */
const BLOCKS_PER_FILE = 128;
/** Short messages under many columns grow a thousandfold, so a task stops here. */
const MOST_OUTPUT_BYTES = 8_000_000;

let draft = Buffer.alloc(0);

export function renderBlocks({ json: bytes, layout, frameBytes }: RenderTask): Rendered {
  const json = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  const rowLimit = contentLimitOf(layout) - frameBytes;
  const blockBytes = Math.max(0, Math.min(LARGEST_BLOCK_BYTES, rowLimit / BLOCKS_PER_FILE));
  const room = LARGEST_BLOCK_BYTES + roomForRow(layout, json.length);
  if (draft.length < room) draft = Buffer.allocUnsafeSlow(room);
  const writer = rowWriter(layout, json, draft);
  const { joiner } = writer;
  let rows = 0;

  /** Returns where the next message starts. */
  function writeRows(at: number, mostRows: number): number {
    writer.clear();
    for (rows = 0; at < json.length && rows < mostRows && writer.length <= blockBytes;) {
      if (rows++ > 0 && joiner.length > 0) writer.bytes(joiner);
      at = nextMessage(json, writer.row(at));
    }
    return at;
  }

  const blocks: Block[] = [];
  let [at, outputBytes, mostRows] = [nextMessage(json, 0), 0, Infinity];
  try {
    while (at < json.length && outputBytes < MOST_OUTPUT_BYTES) {
      let end = writeRows(at, mostRows);
      if (writer.length > rowLimit && rows > 1) end = writeRows(at, rows - 1);
      mostRows *= 2;
      while (rows > 1 && !canState(layout, { rows, sums: writer.sums })) end = writeRows(at, (mostRows = rows >> 1));
      blocks.push(
        writer.length > rowLimit
          ? blockOfOne(layout, json.subarray(at, end))
          : { pieces: writer.pieces(rows), rows, sums: writer.sums },
      );
      outputBytes += writer.length;
      at = end;
    }
  } catch (error) {
    if (error instanceof Refusal)
      return { blocks, refused: { row: rows, column: error.column, message: error.message } };
    throw error;
  }
  return { blocks, rest: at < json.length ? new Uint8Array(json.subarray(at)) : undefined };
}

function blockOfOne(layout: Layout, message: Buffer): Block {
  const own = narrowedTo(layout, message);
  const writer = writeOne(own, message);
  return { pieces: writer.pieces(1), rows: 1, sums: writer.sums, ownColumns: own.columns };
}
