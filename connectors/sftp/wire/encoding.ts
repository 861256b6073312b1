import { QuaysideError } from '../../../domain/failures.js';
import { RAW_BYTE } from '../../../domain/remote-paths.js';
import { bytesOfName, nameOfBytes } from '../../raw-names.js';

/** A number is 32 bits and a bigint 64. Text and bytes go with their length before them. */
export type Field = number | bigint | string | Buffer;

function sizeOf(fields: Field[]): number {
  let size = 0;
  for (const field of fields) {
    if (typeof field === 'number') size += 4;
    else if (typeof field === 'bigint') size += 8;
    else size += 4 + Buffer.byteLength(field);
  }
  return size;
}

/** SSH's encoding of values (RFC 4251), after `headroom` bytes that are left for the caller to fill. */
export function encode(
  fields: Field[],
  headroom = 0,
  allocate = (size: number): Buffer => Buffer.allocUnsafe(size),
): Buffer {
  const bytes = allocate(headroom + sizeOf(fields));
  let at = headroom;
  for (const field of fields) {
    if (typeof field === 'number') at = bytes.writeUInt32BE(field, at);
    else if (typeof field === 'bigint') at = bytes.writeBigUInt64BE(field, at);
    else {
      const length = typeof field === 'string' ? bytes.write(field, at + 4) : field.copy(bytes, at + 4);
      at = bytes.writeUInt32BE(length, at) + length;
    }
  }
  return bytes;
}

/** The reverse of `Decoder.name`. */
export const pathField = (path: string): Field => (RAW_BYTE.test(path) ? bytesOfName(path) : path);

export class Decoder {
  private at = 0;

  constructor(private readonly source: Buffer) {}

  get finished(): boolean {
    return this.at >= this.source.length;
  }

  uint32(): number {
    return this.source.readUInt32BE(this.skip(4));
  }

  uint64(): number {
    return this.uint32() * 2 ** 32 + this.uint32();
  }

  bytes(): Buffer {
    return this.source.subarray(this.skip(this.uint32()), this.at);
  }

  text(): string {
    return this.source.toString('utf8', this.skip(this.uint32()), this.at);
  }

  /** A file's name or path, with every byte kept: see `RAW_BYTE`. */
  name(): string {
    return nameOfBytes(this.bytes());
  }

  /** Returns where the skipped bytes start. */
  skip(length: number): number {
    if (this.at + length > this.source.length)
      throw new QuaysideError('NetworkError', 'The server sent an SFTP reply that is cut short.');
    this.at += length;
    return this.at - length;
  }
}
