import type { IncomingMessage } from 'node:http';
import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import pLimit from 'p-limit';
import { formatBytes } from '../domain/text.js';
import { HttpError } from './errors.js';

interface BodyLimit {
  bytes: number;
  /** Tells the client which setting causes the limit, or what to do. */
  advice: string;
}

/**
 * A body of this size is accepted only while all requests together hold less memory than this. The limit is higher for
 * small bodies, so that large bodies cannot crowd them out.
 */
const mostHeldBytes = (bodyBytes: number): number =>
  bodyBytes > 1_000_000 ? 256_000_000 : bodyBytes > 64_000 ? 272_000_000 : 288_000_000;
/** A body must grow by this share within this time, or a very slow client could hold memory for ever. */
const LEAST_GROWTH = { share: 0.01, withinMs: 30_000 };
/** The memory that a request needs in addition to its body. */
const REQUEST_BYTES = 10_000;
const GZIP = ['gzip', 'x-gzip'];

const inflating = pLimit(2);

const brokeOff = () =>
  new HttpError(400, 'The connection closed before the whole body arrived. Send the request again.');
const stalled = (bytes: number) =>
  new HttpError(
    408,
    `The request body stalled after ${formatBytes(bytes)}: almost no data arrived for ${LEAST_GROWTH.withinMs / 1000} s. Nothing was stored: send it again.`,
  );

/** Reads one body into memory. Refuses it if the readers that share `memory` would then hold too much. */
export class BodyReader {
  private ownBytes = 0;

  constructor(
    private readonly memory: { heldBytes: number },
    private readonly limit: BodyLimit,
  ) {}

  read(request: IncomingMessage): Promise<Buffer> {
    const encoding = request.headers['content-encoding']?.toLowerCase() ?? 'identity';
    if (encoding === 'identity') return this.receive(request);
    if (!GZIP.includes(encoding)) throw new HttpError(415, 'Content-Encoding must be gzip, or be left out.');
    return this.receive(request).then((sent) => inflating(() => this.inflate(sent)));
  }

  /** Call it once the body is no longer needed, or has been refused. */
  release(): void {
    this.memory.heldBytes -= this.ownBytes;
  }

  /** After a refusal the rest is read and thrown away, or the client would see a broken pipe and not the reply. */
  private receive(request: IncomingMessage): Promise<Buffer> {
    return new Promise((resolve, reject) => {
      const announced = Number(request.headers['content-length'] ?? 0);
      if (announced > this.limit.bytes) throw this.tooLarge('');
      if (request.destroyed) throw brokeOff();
      const chunks: Buffer[] = [];
      let [length, nextMark] = [0, 0];
      const refuse = (refusal: HttpError): void => {
        clearTimeout(stall);
        request.off('data', onData).off('end', onEnd);
        chunks.length = 0;
        reject(refusal);
      };
      const stall = setTimeout(() => refuse(stalled(length)), LEAST_GROWTH.withinMs);
      const onData = (chunk: Buffer): void => {
        const bytes = chunk.length + (length === 0 ? REQUEST_BYTES : 0);
        length += chunk.length;
        const refusal = length > this.limit.bytes ? this.tooLarge('') : this.hold(bytes, Math.max(announced, length));
        if (refusal) return refuse(refusal);
        chunks.push(chunk);
        if (length < nextMark || length === announced) return;
        nextMark = length * (1 + LEAST_GROWTH.share);
        stall.refresh();
      };
      const onEnd = (): void => {
        clearTimeout(stall);
        resolve(chunks.length === 1 ? chunks[0]! : Buffer.concat(chunks.splice(0), length));
      };
      request
        .on('data', onData)
        .on('end', onEnd)
        .on('error', () => refuse(brokeOff()));
    });
  }

  private async inflate(sent: Buffer): Promise<Buffer> {
    // Each chunk is a trip to another thread, and JSON mostly shrinks to no less than an eighth.
    const chunkSize = Math.min(1 << 20, 1024 + 8 * sent.length);
    const body = await promisify(gunzip)(sent, { chunkSize, maxOutputLength: this.limit.bytes }).catch(
      (error: Error) => {
        throw error instanceof RangeError
          ? this.tooLarge(' once inflated')
          : new HttpError(400, `Content-Encoding says gzip, but the body cannot be inflated: ${error.message}.`);
      },
    );
    const refusal = this.hold(body.length, body.length);
    if (refusal) throw refusal;
    return body;
  }

  private hold(bytes: number, bodyBytes: number): HttpError | undefined {
    if (this.memory.heldBytes + bytes > mostHeldBytes(bodyBytes))
      return new HttpError(
        429,
        'Requests are arriving faster than the bucket can store them. Nothing was stored: try again.',
      );
    this.memory.heldBytes += bytes;
    this.ownBytes += bytes;
    return undefined;
  }

  private tooLarge(when: string): HttpError {
    return new HttpError(413, `The body is larger than ${formatBytes(this.limit.bytes)}${when}. ${this.limit.advice}`);
  }
}
