import { QuaysideError } from '../../../domain/failures.js';
import { REPLY } from './protocol.js';

/** Buffer sizes that fit a full write or a full read reply, for each of the two block sizes. */
const BUFFER_SIZES = [33 * 1024, 256 * 1024];
const KEPT_BYTES_PER_SIZE = 32 * 1024 * 1024;

const freeBuffers = new Map<number, ArrayBufferLike[]>(BUFFER_SIZES.map((size) => [size, []]));
const lent = new WeakSet<ArrayBufferLike>();

const HEADER_BYTES = 9;
const MAX_REPLY_BYTES = 4 * 1024 * 1024;

type OnReply = (type: number, id: number, body: Buffer) => void;

/** Cuts a channel's bytes into SFTP replies. It keeps no view of what it is given. */
export class ReplySplitter {
  private readonly header = Buffer.alloc(HEADER_BYTES);
  private target: Buffer = this.header;
  private filled = 0;
  private greeted = false;

  constructor(private readonly onReply: OnReply) {}

  push(data: Buffer): void {
    for (let at = 0; at < data.length;) {
      const copied = data.copy(this.target, this.filled, at);
      at += copied;
      this.filled += copied;
      if (this.target === this.header && this.filled === HEADER_BYTES) this.beginBody(data, at);
      if (this.filled === this.target.length) this.endBody();
    }
  }

  private beginBody(data: Buffer, at: number): void {
    const length = this.header.readUInt32BE(0);
    const plausible = length >= 5 && length <= MAX_REPLY_BYTES;
    if (!this.greeted && (!plausible || this.header[4] !== REPLY.version))
      throw notSftp(Buffer.concat([this.header, data.subarray(at, at + 60)]));
    if (!plausible) throw new QuaysideError('NetworkError', `The server announced an SFTP reply of ${length} bytes.`);
    this.greeted = true;
    this.target = borrowBuffer(length - 5);
    this.filled = 0;
  }

  private endBody(): void {
    const body = this.target;
    this.target = this.header;
    this.filled = 0;
    this.onReply(this.header[4]!, this.header.readUInt32BE(5), body);
  }
}

/** A fresh buffer for each block would have the garbage collector take a quarter of a transfer's time. */
export function borrowBuffer(length: number): Buffer {
  const size = BUFFER_SIZES.find((candidate) => length <= candidate && length > candidate * 0.9);
  if (!size) return Buffer.allocUnsafe(length);
  const memory = freeBuffers.get(size)!.pop() ?? Buffer.allocUnsafeSlow(size).buffer;
  lent.add(memory);
  return Buffer.from(memory, 0, length);
}

/** Takes any view of a borrowed buffer. One that is never given back is simply collected. */
export function giveBack({ buffer: memory }: Buffer): void {
  if (!lent.delete(memory)) return;
  const list = freeBuffers.get(memory.byteLength);
  if (list && list.length * memory.byteLength < KEPT_BYTES_PER_SIZE) list.push(memory);
}

const notSftp = (start: Buffer): QuaysideError =>
  new QuaysideError(
    'Unsupported',
    `The server printed ${JSON.stringify(start.toString())} where SFTP should begin. That is usually a login script ` +
      'such as .bashrc: ask the partner to silence it for this account.',
  );
