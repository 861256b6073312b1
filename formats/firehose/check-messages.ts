import { fieldsOf, messagesIn, nextMessage } from '../values/json-bytes.js';
import { openPart, roomForRow, roomOf, rowWriter, writeOne } from './file-kinds.js';
import { MAX_FIELDS } from './limits.js';
import { contentLimitOf, layoutOf, type RowFormat } from './row-format.js';
import type { Messages } from './scan-messages.js';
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

/** Throws `BadData` for the first value or name that the format cannot hold. */
export function requireWritable(format: RowFormat, { json, fields, longestBytes }: Messages, firehose: string): void {
  let number = 0;
  function tryOut(messages: Buffer, names: string[]): void {
    const layout = layoutOf(format, names);
    const writer = rowWriter(layout, messages, Buffer.allocUnsafe(roomForRow(layout, longestBytes)));
    for (let at = nextMessage(messages, 0); at < messages.length; at = nextMessage(messages, writer.row(at))) {
      number++;
      writer.length = 0;
    }
    if (format.schema) return;
    try {
      openPart(layout);
    } catch (error) {
      throw error instanceof Refusal ? error.asFailure(`The header for ${firehose}`) : error;
    }
  }
  try {
    if (fields ?? format.schema) tryOut(json, fields ?? []);
    else for (const message of messagesIn(json)) tryOut(message, fieldsOf(message));
  } catch (error) {
    throw error instanceof Refusal ? error.asFailure(`Message ${number} for ${firehose}`) : error;
  }
}
