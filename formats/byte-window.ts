import { LIMITS } from './limits.js';
import { SLACK_BYTES, viewOf } from './records/byte-writer.js';
import type { Chars } from './values/value.js';

/** Line feeds are added after the text, so that a scanner's loops need no check for its end. */
const SENTINEL_BYTES = SLACK_BYTES + 1;

class ByteChars implements Chars {
  bytes = Buffer.alloc(0);
  start = 0;
  length = 0;

  charCodeAt(index: number): number {
    return index < this.length ? this.bytes[this.start + index]! : 0;
  }
}

/** The buffered part of some UTF-8 text. The bytes from `position` to `end` are still to be scanned. */
export abstract class ByteWindow {
  protected bytes = Buffer.alloc(SENTINEL_BYTES);
  protected view = viewOf(this.bytes);
  protected position = 0;
  protected end = 0;
  protected isLastChunk = false;
  private asLatin1: string | undefined;
  private readonly lent = new ByteChars();

  constructor(private readonly chunks: Iterator<Buffer, void>) {}

  protected abstract tooLong(): Error;

  /** A call to decode costs more than a short value's bytes do, so ASCII is cut from one string for the whole window. */
  protected decode(start: number, end: number): string {
    const { bytes } = this;
    for (let at = start; at < end; at++) if (bytes[at]! > 0x7f) return bytes.toString('utf8', start, end);
    return (this.asLatin1 ??= bytes.toString('latin1', 0, this.end)).slice(start, end);
  }

  /** They are valid until the next call. */
  protected charsAt(start: number, length: number): Chars {
    const { lent } = this;
    lent.bytes = this.bytes;
    lent.start = start;
    lent.length = length;
    return lent;
  }

  /** At least doubles the unscanned bytes, so that rescanning a long record takes linear time in total. */
  protected readMore(): void {
    const unfinished = Math.max(0, this.end - this.position);
    if (unfinished > LIMITS.recordBytes) throw this.tooLong();
    this.bytes.copyWithin(0, this.position, this.end);
    [this.position, this.end, this.asLatin1] = [0, unfinished, undefined];
    while (this.end <= Math.min(2 * unfinished, LIMITS.recordBytes) && !this.isLastChunk) {
      const { value: chunk } = this.chunks.next();
      if (chunk) this.append(chunk);
      else this.isLastChunk = true;
    }
    this.bytes.fill('\n', this.end, this.end + SENTINEL_BYTES);
  }

  private append(chunk: Buffer): void {
    const needed = this.end + chunk.length + SENTINEL_BYTES;
    if (needed > this.bytes.length) {
      this.bytes = Buffer.concat([this.bytes], 2 * needed);
      this.view = viewOf(this.bytes);
    }
    this.end += chunk.copy(this.bytes, this.end);
  }
}
