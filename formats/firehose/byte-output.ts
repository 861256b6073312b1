const ZERO = 0x30;

/** Appends to `out`, which must have room. Its loops are quicker than a call into Node for the few bytes of a cell. */
export class ByteOutput {
  length = 0;

  constructor(public out: Buffer) {}

  bytes(bytes: Uint8Array, start = 0, end = bytes.length): void {
    const { out } = this;
    let { length } = this;
    while (start < end) out[length++] = bytes[start++]!;
    this.length = length;
  }

  latin1(text: string): void {
    for (let index = 0; index < text.length; index++) this.out[this.length++] = text.charCodeAt(index);
  }

  /** A whole number below 2 ** 53 that is not negative, with zeros before it up to `least` digits. */
  digits(number: number, least = 1): void {
    let count = 1;
    for (let power = 10; power <= number; power *= 10) count++;
    const { out, length: start } = this;
    this.length += Math.max(count, least);
    for (let at = this.length - 1; at >= start; at--) {
      const rest = Math.floor(number / 10);
      out[at] = ZERO + (number - 10 * rest);
      number = rest;
    }
  }
}
