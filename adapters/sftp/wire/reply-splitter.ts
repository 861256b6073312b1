import { QuaysideError } from '../../../domain/failures.js';
import { joined } from './encoding.js';
import { REPLY } from './protocol.js';

const HEADER_BYTES = 9;
const MAX_REPLY_BYTES = 4 * 1024 * 1024;

type OnReply = (type: number, id: number, body: Buffer[]) => void;

/** Cuts a channel's bytes into SFTP replies. A body is a list of views, so file content is never copied here. */
export class ReplySplitter {
  private pieces: Buffer[] = [];
  private missing = HEADER_BYTES;
  private header: Buffer | undefined;
  private greeted = false;

  constructor(private readonly onReply: OnReply) {}

  push(data: Buffer): void {
    for (let at = 0; at < data.length;) {
      const taken = Math.min(this.missing, data.length - at);
      this.pieces.push(taken === data.length ? data : data.subarray(at, at + taken));
      at += taken;
      this.missing -= taken;
      if (this.missing === 0 && !this.header) this.beginBody(data.subarray(at, at + 60));
      if (this.missing === 0) this.endBody();
    }
  }

  private beginBody(following: Buffer): void {
    const header = joined(this.pieces);
    const length = header.readUInt32BE(0);
    const plausible = length >= 5 && length <= MAX_REPLY_BYTES;
    if (!this.greeted && (!plausible || header[4] !== REPLY.version)) throw notSftp(Buffer.concat([header, following]));
    if (!plausible) throw new QuaysideError('NetworkError', `The server announced an SFTP reply of ${length} bytes.`);
    this.greeted = true;
    this.header = header;
    this.pieces = [];
    this.missing = length - 5;
  }

  private endBody(): void {
    const header = this.header!;
    const body = this.pieces;
    this.header = undefined;
    this.pieces = [];
    this.missing = HEADER_BYTES;
    this.onReply(header[4]!, header.readUInt32BE(5), body);
  }
}

const notSftp = (start: Buffer): QuaysideError =>
  new QuaysideError(
    'Unsupported',
    `The server printed ${JSON.stringify(start.toString())} where SFTP should begin. That is usually a login script ` +
      'such as .bashrc: ask the partner to silence it for this account.',
  );
