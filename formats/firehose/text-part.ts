import { DecimalSum } from '../values/numbers.js';
import { canState, controlText, figuresOf } from './control-text.js';
import { MOST_DIGITS } from './decimals.js';
import { encodeText } from './encoder.js';
import {
  GZIP_FRAME_BYTES,
  gzipped,
  pieceOf,
  plainBytesOf,
  storedBytesOf,
  storedOf,
  type Piece,
} from './gzip-pieces.js';
import type { Block, PartFile } from './part-file.js';
import type { Layout, Stamp, Totals } from './row-format.js';

/** In UTF-16, for a sum of the longest whole numbers and the longest fractions. */
const MOST_FIGURE_BYTES = 2 * (2 * MOST_DIGITS + 20);

/** A file of text: its preamble, its header, its rows and its trailer. */
export class TextPart implements PartFile {
  readonly mostFrameBytes: number;
  private readonly header: Piece;
  private readonly joiner: Piece;
  private readonly body: Piece[] = [];
  private bodyBytes = 0;
  private totals: Totals = { rows: 0, sums: [] };

  constructor(
    private readonly layout: Layout,
    names: Buffer,
    private readonly stamp: Stamp,
  ) {
    this.header = pieceOf(names, layout.gzip);
    this.joiner = this.pieceOf(layout.extension === 'json' ? ',\n' : '');
    const frameBytes = plainBytesOf(this.framed([], this.totals));
    this.mostFrameBytes = frameBytes + figuresOf(layout).length * MOST_FIGURE_BYTES;
  }

  sizeWith(block: Block): number {
    const totals = this.totalsWith(block);
    if (!canState(this.layout, totals)) return Infinity;
    const framing = this.layout.gzip ? GZIP_FRAME_BYTES : 0;
    return framing + this.bodyBytes + storedBytesOf(this.framed(this.piecesFor(block), totals));
  }

  add(block: Block): void {
    const pieces = this.piecesFor(block);
    this.body.push(...pieces);
    this.bodyBytes += storedBytesOf(pieces);
    this.totals = this.totalsWith(block);
  }

  finish(): Uint8Array[] {
    return (this.layout.gzip ? gzipped : storedOf)(this.framed(this.body, this.totals));
  }

  private piecesFor({ pieces }: Block): Piece[] {
    return this.body.length > 0 ? [this.joiner, ...pieces] : pieces;
  }

  private totalsWith({ rows, sums }: Block): Totals {
    const added = sums.map((sum, index) => {
      const total = new DecimalSum();
      for (const number of [this.totals.sums[index] ?? '0', sum]) total.add(number);
      return total.withAllDecimals;
    });
    return { rows: this.totals.rows + rows, sums: added };
  }

  private framed(rows: Piece[], totals: Totals): Piece[] {
    const { layout } = this;
    if (layout.extension === 'json') return [this.pieceOf('[\n'), ...rows, this.pieceOf('\n]\n')];
    const newline = layout.newline === 'crlf' ? '\r\n' : '\n';
    const line = (pattern?: string) => (pattern ? controlText(layout, pattern, totals, this.stamp) + newline : '');
    // Only the mark tells which of its two forms `utf-16` is.
    const mark = (layout.bom ?? layout.encoding?.toLowerCase() === 'utf-16') ? '\uFEFF' : '';
    return [this.pieceOf(mark + line(layout.preamble)), this.header, ...rows, this.pieceOf(line(layout.trailer))];
  }

  private pieceOf(text: string): Piece {
    return pieceOf(encodeText(text, this.layout.encoding), this.layout.gzip);
  }
}
