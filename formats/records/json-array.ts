import type { ErrorEntry } from '../../domain/outcome.js';
import { COMMA } from '../ascii.js';
import { Snippet, type ByteWriter } from './byte-writer.js';

const FIRST = new Snippet('[\n');
const NEXT = new Snippet(',\n');

/** A JSON array with one item on each line, between a line for each bracket. */
export class JsonArray {
  count = 0;

  constructor(readonly out: ByteWriter) {}

  /** The item is then written to `out`. */
  beginItem(): void {
    this.out.flushIfFull();
    this.out.snippet(this.count++ === 0 ? FIRST : NEXT);
  }

  add(json: string): void {
    this.beginItem();
    this.out.text(json);
  }

  end(): void {
    this.out.text(this.count === 0 ? '[]\n' : '\n]\n');
  }
}

/** The object on a line of such an array, or of a file with an object on each line. */
export const itemOn = (line: string): string | undefined =>
  line.startsWith('{') ? (line.endsWith(',') ? line.slice(0, -1) : line) : undefined;

/** Where the object on such a line ends, as bytes. */
export const endOfItem = ({ bytes, end }: { bytes: Buffer; end: number }): number =>
  bytes[end - 1] === COMMA ? end - 1 : end;

export const errorEntry = ({ stage, reason, line }: ErrorEntry, recordJson = 'null'): string =>
  `{"stage":"${stage}","reason":${JSON.stringify(reason)},"line":${line ?? null},"record":${recordJson}}`;

/** An `_error` file with one entry. */
export const errorFile = (entry: ErrorEntry): string => `[\n${errorEntry(entry)}\n]\n`;
