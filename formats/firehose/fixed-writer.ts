import * as ascii from '../ascii.js';
import { codeOf } from './encoder.js';
import type { Column } from './row-format.js';
import { RowWriter } from './row-writer.js';
import { Refusal } from './value-writer.js';

const { byteSet, CR, LF, MINUS, SPACE } = ascii;
const ZERO = 0x30;
const STARTS_NUMBER = byteSet('-0123456789');

/** Writes each value in exactly its column's width, counted in characters. */
export class FixedWriter extends RowWriter {
  private readonly pads = Uint8Array.from(this.columns, ({ pad = ' ' }) => pad.charCodeAt(0));

  protected write(start: number): number {
    const end = this.findValues(start);
    for (let column = 0; column < this.columns.length; column++) this.cell(this.valueIn(column), this.columns[column]!);
    this.newline();
    return end;
  }

  private cell(at: number, { width = 0, align, scale }: Column): void {
    const { out, length: start } = this;
    const dateFormat = this.dateFormats[this.column];
    const isNumber = scale !== undefined || STARTS_NUMBER[this.json[at]!] === 1;
    if (at !== 0) {
      if (dateFormat !== undefined) this.date(at, dateFormat);
      else if (isNumber) this.number(at, scale);
      else this.anyValue(at);
    }
    const end = this.length;
    const free = width - this.charactersFrom(start);
    if (free < 0) throw new Refusal(`has ${width - free} characters, but its width is ${width}`);
    // Zeros would turn a missing value into the number 0.
    const pad = end === start ? SPACE : this.pads[this.column]!;
    let padStart = end;
    if (align === undefined ? isNumber || pad === ZERO : align === 'right') {
      padStart = pad === ZERO && out[start] === MINUS ? start + 1 : start;
      for (let from = end - 1; from >= padStart; from--) out[from + free] = out[from]!;
    }
    for (let to = padStart; to < padStart + free; to++) out[to] = pad;
    this.length = end + free;
  }

  private number(at: number, scale: number | undefined): void {
    const start = this.length;
    const small = this.smallUnits(at, scale ?? 0);
    if (!Number.isNaN(small)) {
      if (small < 0) this.out[this.length++] = MINUS;
      return this.digits(Math.abs(small));
    }
    const plain = this.numberAt(at);
    if (plain === undefined) return;
    this.latin1(scale === undefined ? plain : this.scaled(plain, scale));
    if (this.layout.decimal === ',') this.useComma(start);
  }

  private charactersFrom(start: number): number {
    const { out, length } = this;
    let characters = 0;
    for (let at = start; at < length; at++) {
      const byte = out[at]!;
      if (byte === LF || byte === CR)
        throw new Refusal(
          `has a line end (${codeOf(String.fromCharCode(byte))}), which a fixed-width file cannot hold`,
        );
      if (byte >> 6 !== 0b10) characters++;
    }
    return characters;
  }
}
