import { nextMessage, skipValue } from '../values/json-bytes.js';
import { pieceOf, type Piece } from './gzip-pieces.js';
import { contentLimitOf, fileOfOne, joinerOf, roomForRow, rowWriter, type RowFormat } from './row-format.js';

export interface RenderTask {
  json: Uint8Array;
  format: RowFormat;
  columns: string[];
  /** The size of a file's head and tail together. */
  frameBytes: number;
}

/** Whole rows, which go into one file together. */
export interface Block extends Piece {
  rows: number;
  /** A row too long to stand under the common header comes as a whole file, with fewer columns. */
  isFile: boolean;
}

export interface Rendered {
  blocks: Block[];
  /** The messages that are left for another task. */
  rest: Uint8Array | undefined;
}

const LARGEST_BLOCK_BYTES = 256 * 1024;
/** Blocks are small compared with a file, so a file that is split is nearly full. */
const BLOCKS_PER_FILE = 128;
/** Short messages under many columns grow a thousandfold, so a task stops here. */
const MOST_OUTPUT_BYTES = 8_000_000;

let draft = Buffer.alloc(0);

export function renderBlocks({ json: bytes, format, columns, frameBytes }: RenderTask): Rendered {
  const json = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  const rowLimit = contentLimitOf(format) - frameBytes;
  const blockBytes = Math.min(LARGEST_BLOCK_BYTES, rowLimit / BLOCKS_PER_FILE);
  const room = LARGEST_BLOCK_BYTES + roomForRow(format, columns.length, json.length);
  if (draft.length < room) draft = Buffer.allocUnsafeSlow(room);
  const writer = rowWriter(format, columns, json, draft);
  const joiner = joinerOf(format);

  const blocks: Block[] = [];
  let outputBytes = 0;
  const addBlock = (content: Uint8Array, rows: number, isFile = false): void => {
    blocks.push({ ...pieceOf(new Uint8Array(content), format.gzip), rows, isFile });
    outputBytes += content.length;
  };

  let at = nextMessage(json, 0);
  while (at < json.length && outputBytes < MOST_OUTPUT_BYTES) {
    writer.length = 0;
    let [rows, length, start] = [0, 0, at];
    while (at < json.length && writer.length <= blockBytes) {
      if (rows++ > 0 && joiner.length > 0) writer.length += joiner.copy(draft, writer.length);
      start = at;
      at = nextMessage(json, writer.row(at));
      if (writer.length <= rowLimit) length = writer.length;
    }
    if (length === writer.length && rows > 0) addBlock(draft.subarray(0, length), rows);
    else if (rows > 1) {
      addBlock(draft.subarray(0, length), rows - 1);
      at = start;
    } else {
      at = nextMessage(json, skipValue(json, start));
      addBlock(fileOfOne(format, json.subarray(start, at), columns), 1, true);
    }
  }
  return { blocks, rest: at < json.length ? new Uint8Array(json.subarray(at)) : undefined };
}
