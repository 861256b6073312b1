import { fieldsOf, messagesIn, nextMessage } from '../values/json-bytes.js';
import { openPart, roomForRow, roomOf, rowWriter, writeOne } from './file-kinds.js';
import { MAX_FIELDS } from './limits.js';
import { contentLimitOf, layoutOf, requireFields, type RowFormat } from './row-format.js';
import type { RowWriter } from './row-writer.js';
import type { Messages } from './scan-messages.js';
import { isSameList } from './segment.js';
import { Refusal } from './value-writer.js';

/** The intake tries out here what a seal will do later, so that no accepted message can block its window. */

/** A message up to this length surely fits in a file. */
export function safeMessageBytes(format: RowFormat): number {
  const [bare, ofOne] = [[], ['']].map((fields) => {
    const layout = layoutOf(format, fields);
    return openPart(layout).mostFrameBytes + roomOf(layout).besides;
  }) as [number, number];
  const room = contentLimitOf(format) - bare;
  // Without a schema, a message also brings its columns and their names.
  const [perByte, perField] = [2 * roomOf(layoutOf(format, [])).perByte, ofOne - bare];
  return Math.max((room - MAX_FIELDS * perField) / perByte, room / (perByte + perField / '"":0,'.length));
}

/** The most that a file of only this message takes, before gzip. */
export function bytesOfOne(format: RowFormat, message: Buffer): number {
  const layout = layoutOf(format, fieldsOf(message));
  return openPart(layout).mostFrameBytes + writeOne(layout, message).length;
}

/** Making a writer takes longer than trying a small request, so such requests are copied to the last one's buffer. */
const SMALL_REQUEST_BYTES = 16_000;

/** Tries the values and names of requests in one firehose's format. */
export class ValueCheck {
  private last: { fields: string[]; writer: RowWriter } | undefined;

  constructor(
    private readonly format: RowFormat,
    private readonly firehose: string,
  ) {}

  /** Throws `BadData` for the first one that the format cannot hold. */
  require({ json, fields, longestBytes }: Messages): void {
    const names = this.format.schema ? [] : fields;
    if (names && !this.format.schema) requireFields(this.format, names);
    let before = 0;
    if (names) this.tryOut(json, names, longestBytes, before);
    else for (const message of messagesIn(json)) this.tryOut(message, fieldsOf(message), message.length, before++);
  }

  private tryOut(json: Buffer, fields: string[], longestBytes: number, number: number): void {
    const writer =
      json.length > SMALL_REQUEST_BYTES ? this.writerFor(fields, json, longestBytes) : this.reused(fields, json);
    try {
      for (let at = nextMessage(json, 0); at < json.length; at = nextMessage(json, writer.row(at))) {
        number++;
        writer.length = 0;
      }
    } catch (error) {
      throw error instanceof Refusal ? error.asFailure(`Message ${number} for ${this.firehose}`) : error;
    }
  }

  private reused(fields: string[], json: Buffer): RowWriter {
    if (!this.last || !isSameList(fields, this.last.fields))
      this.last = {
        fields,
        writer: this.writerFor(fields, Buffer.allocUnsafe(SMALL_REQUEST_BYTES), SMALL_REQUEST_BYTES),
      };
    const { writer } = this.last;
    json.copy(writer.json);
    writer.clear();
    return writer;
  }

  private writerFor(fields: string[], json: Buffer, longestBytes: number): RowWriter {
    const layout = layoutOf(this.format, fields);
    try {
      if (!layout.schema) openPart(layout);
    } catch (error) {
      throw error instanceof Refusal ? error.asFailure(`The header for ${this.firehose}`) : error;
    }
    return rowWriter(layout, json, Buffer.allocUnsafe(roomForRow(layout, longestBytes)));
  }
}
