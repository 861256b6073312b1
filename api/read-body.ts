import type { IncomingMessage } from 'node:http';
import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import pLimit from 'p-limit';
import { formatBytes } from '../domain/quantities.js';
import { HttpError } from './errors.js';

export interface BodyLimit {
  bytes: number;
  /** What sets it, and what to do. */
  advice: string;
}

/** Over all requests, from their first byte until they are in the bucket. */
const MOST_HELD_BYTES = 256_000_000;
/** What a request costs beside its body. */
const REQUEST_BYTES = 10_000;

/** Reads bodies into memory, and refuses those that would make it hold too much. */
export class BodyReader {
  private heldBytes = 0;
  private readonly inflating = pLimit(2);

  async withBody<Result>(
    request: IncomingMessage,
    limit: BodyLimit,
    use: (body: Buffer) => Promise<Result>,
  ): Promise<Result> {
    const encoding = request.headers['content-encoding']?.toLowerCase() ?? 'identity';
    const isGzip = encoding === 'gzip' || encoding === 'x-gzip';
    if (!isGzip && encoding !== 'identity') throw new HttpError(415, 'Content-Encoding must be gzip, or be left out.');
    if (Number(request.headers['content-length']) > limit.bytes) throw tooLarge(limit, '');

    let ownBytes = 0;
    const hold = (bytes: number): HttpError | undefined => {
      if (this.heldBytes + bytes > MOST_HELD_BYTES)
        return new HttpError(429, 'More is arriving than the store can take. Nothing was stored: try again.');
      this.heldBytes += bytes;
      ownBytes += bytes;
      return undefined;
    };
    try {
      const sent = await read(request, limit, hold);
      return await use(isGzip ? await this.inflating(() => inflate(sent, limit, hold)) : sent);
    } finally {
      this.heldBytes -= ownBytes;
    }
  }
}

type Hold = (bytes: number) => HttpError | undefined;

const tooLarge = ({ bytes, advice }: BodyLimit, when: string): HttpError =>
  new HttpError(413, `The body is larger than ${formatBytes(bytes)}${when}. ${advice}`);

/** After a refusal the rest is read and thrown away, or the client would see a broken pipe and not the reply. */
function read(request: IncomingMessage, limit: BodyLimit, hold: Hold): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let length = 0;
    const onData = (chunk: Buffer): void => {
      const bytes = chunk.length + (length === 0 ? REQUEST_BYTES : 0);
      const refusal = (length += chunk.length) > limit.bytes ? tooLarge(limit, '') : hold(bytes);
      if (!refusal) return void chunks.push(chunk);
      request.off('data', onData).off('end', onEnd);
      chunks.length = 0;
      reject(refusal);
    };
    const onEnd = (): void => resolve(chunks.length === 1 ? chunks[0]! : Buffer.concat(chunks.splice(0), length));
    const onBreak = (): void => reject(new HttpError(400, 'The request broke off.'));
    if (request.destroyed) onBreak();
    else request.on('data', onData).on('end', onEnd).on('error', onBreak);
  });
}

async function inflate(sent: Buffer, limit: BodyLimit, hold: Hold): Promise<Buffer> {
  const body = await promisify(gunzip)(sent, { maxOutputLength: limit.bytes }).catch((error: Error) => {
    throw error instanceof RangeError
      ? tooLarge(limit, ' once inflated')
      : new HttpError(400, `Content-Encoding says gzip, but the body cannot be inflated: ${error.message}.`);
  });
  const refusal = hold(body.length);
  if (refusal) throw refusal;
  return body;
}
