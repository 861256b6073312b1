import { createHash } from 'node:crypto';
import { Readable } from 'node:stream';
import { lookup as typeOfName } from 'mime-types';
import { failureOf, QuaysideError } from '../../domain/failures.js';
import { s3CodeOf } from '../../platform/store/minio-client.js';
import { requireResult, sendInParts, uploadQuery, type MultipartSteps } from '../../platform/store/multipart.js';
import type { ByteSource } from '../../platform/store/store.js';
import { NoReply, type NewFile, type RemoteAttributes } from '../contracts/place.js';
import { attributesIn, escaped, MARK_HEADER } from './listing.js';
import { ifMatch } from './read-object.js';
import { hasCode, isMissing, type Request, type Requests } from './requests.js';

type Headers = NonNullable<Request['headers']>;

/** The store's own answers. A gateway's 502 or 504 does not say what the store did. */
const BUSY_STATUS = /HTTP status: (408|429|500|503)$/;
const CANNOT_CREATE_ONLY = 'If it has no create-only writes, set file.on_conflict to "overwrite".';

/** Writes, copies and removes objects. `partBytes` is the most that goes in one request. */
export class ObjectWriter {
  constructor(
    private readonly requests: Requests,
    private readonly partBytes: number,
  ) {}

  async stat(key: string): Promise<RemoteAttributes | undefined> {
    try {
      return attributesIn((await this.requests.send({ method: 'HEAD', key })).resume().headers);
    } catch (error) {
      if (isMissing(error)) return undefined;
      throw error;
    }
  }

  async create(key: string, file: NewFile): Promise<boolean> {
    const { requests } = this;
    const { size, content, overwrite, mark, onUpload, beforeEnd } = file;
    const headers = { 'content-type': typeOfName(key) || 'application/octet-stream', [MARK_HEADER]: mark };
    const condition = { 'if-none-match': overwrite ? undefined : '*' };
    let isEndSent = false;
    try {
      await requests.scoped(async (signal) => {
        const passEnd = async (): Promise<void> => {
          // The store may refuse a request before its body ends, and the caller then hears no more of it.
          signal.throwIfAborted();
          await beforeEnd?.();
          signal.throwIfAborted();
          isEndSent = true;
        };
        if (size <= this.partBytes) {
          await this.put({ key, headers: { ...headers, ...condition }, signal }, content, 0, size, passEnd);
          return;
        }
        const join = async (query: string, body: string) => {
          await passEnd();
          await this.join(key, query, body, condition);
        };
        const sendPart = (start: number, end: number, query: string) =>
          this.put({ key, query, signal }, content, start, end);
        await this.inParts(key, size, headers, { sendPart, join }, onUpload);
      });
      return true;
    } catch (error) {
      if (hasCode(error, 'PreconditionFailed')) return false;
      const { type, message } = failureOf(requests.explain(error, `write ${key}`));
      if (isEndSent && mayHaveArrived(error)) throw new NoReply(type, message);
      throw new QuaysideError(
        type,
        hasCode(error, 'NotImplemented') && !overwrite ? `${message} ${CANNOT_CREATE_ONLY}` : message,
      );
    }
  }

  async abandon(key: string, uploadId: string): Promise<void> {
    try {
      (await this.requests.send({ method: 'DELETE', key, query: uploadQuery(uploadId) })).resume();
    } catch (error) {
      if (!hasCode(error, 'NoSuchUpload')) throw error;
    }
  }

  async copy(from: string, listed: RemoteAttributes, to: string): Promise<boolean> {
    const { requests } = this;
    const { size = 0 } = listed;
    const source = {
      'x-amz-copy-source': `/${requests.settings.bucket}/${from.split('/').map(escaped).join('/')}`,
      'x-amz-copy-source-if-match': ifMatch(listed),
      'content-length': '0',
    };
    const copy = async (result: string, headers: Headers, query?: string) =>
      requireResult(
        await requests.read(await requests.send({ method: 'PUT', key: to, query, headers: { ...source, ...headers } })),
        result,
      );
    const sendPart = async (start: number, end: number, query: string) => {
      const reply = await copy('CopyPartResult', { 'x-amz-copy-source-range': `bytes=${start}-${end - 1}` }, query);
      return { etag: /<ETag>([^<]*)</.exec(reply)?.[1] };
    };
    try {
      await ifSupported<unknown>({ 'if-none-match': '*' }, (condition) =>
        size <= this.partBytes
          ? copy('CopyObjectResult', condition)
          : this.inParts(to, size, {}, { sendPart, join: (query, body) => this.join(to, query, body, condition) }),
      );
      return true;
    } catch (error) {
      if (isMissing(error) || hasCode(error, 'PreconditionFailed')) return false;
      throw error;
    }
  }

  /**
   * Some stores ignore a delete's condition, so it looks first. The look also notices an object that was written again
   * with the same bytes, as a done-file is.
   */
  async removeIfSame(key: string, listed: RemoteAttributes): Promise<boolean> {
    const found = await this.stat(key);
    if (!found) return true;
    if (found.tag !== listed.tag || found.size !== listed.size || found.modifiedMs !== listed.modifiedMs) return false;
    try {
      // A second try would come long after the look.
      (
        await ifSupported({ 'if-match': ifMatch(listed) }, (headers) =>
          this.requests.sendOnce({ method: 'DELETE', key, headers }),
        )
      ).resume();
      return true;
    } catch (error) {
      if (hasCode(error, 'PreconditionFailed', 'ConditionalRequestConflict')) return !(await this.stat(key));
      if (isMissing(error)) return true;
      throw error;
    }
  }

  /**
   * Reads the range twice, because its MD5 must go first. Not every store knows the checksums that may follow a body, and
   * one that does not may store their framing as a part of the file.
   */
  private async put(
    request: Omit<Request, 'method'>,
    content: ByteSource,
    start: number,
    end: number,
    beforeEnd?: () => Promise<void>,
  ): Promise<{ etag?: string }> {
    const { requests } = this;
    const md5 = createHash('md5');
    for await (const chunk of content(start, end)) md5.update(chunk);
    async function* chunks(): AsyncGenerator<Uint8Array> {
      let left = end - start;
      if (left === 0) await beforeEnd?.();
      for await (const chunk of content(start, end)) {
        if (chunk.length === 0) continue;
        const isLast = (left -= chunk.length) === 0;
        yield isLast ? chunk.subarray(0, -1) : chunk;
        requests.heard();
        if (!isLast) continue;
        await beforeEnd?.();
        yield chunk.subarray(-1);
      }
    }
    const body = Readable.from(chunks(), { highWaterMark: 1 });
    // The request's own error for a body that threw would only say that the socket hung up.
    const bodyFailure = new Promise<never>((_, reject) => body.on('error', reject));
    const headers = { ...request.headers, 'content-length': String(end - start), 'content-md5': md5.digest('base64') };
    const reply = await Promise.race([bodyFailure, requests.sendOnce({ ...request, method: 'PUT', headers, body })]);
    return { etag: reply.resume().headers.etag };
  }

  private async inParts(
    key: string,
    size: number,
    headers: Headers,
    steps: Omit<MultipartSteps, 'abort'>,
    onUpload?: NewFile['onUpload'],
  ): Promise<void> {
    const { requests } = this;
    const begin = { method: 'POST', key, query: 'uploads', headers: { ...headers, 'content-length': '0' } } as const;
    const uploadId = /<UploadId>([^<]+)</.exec(await requests.read(await requests.sendOnce(begin)))?.[1];
    if (!uploadId) throw requests.notS3();
    await sendInParts(uploadId, size, this.partBytes, {
      ...steps,
      async sendPart(start, end, query) {
        if (start === 0) await onUpload?.(uploadId);
        return steps.sendPart(start, end, query);
      },
      abort: () => this.abandon(key, uploadId),
    });
  }

  private async join(key: string, query: string, body: string, condition: Headers): Promise<void> {
    const { requests } = this;
    const headers = { ...condition, 'content-length': String(Buffer.byteLength(body)) };
    const reply = await requests.sendOnce({ method: 'POST', key, query, headers, body });
    requireResult(await requests.read(reply), 'CompleteMultipartUploadResult');
  }
}

/** For a condition that only narrows the gap after a look. */
function ifSupported<T>(condition: Headers, send: (condition: Headers) => Promise<T>): Promise<T> {
  return send(condition).catch((error: unknown) =>
    hasCode(error, 'NotImplemented') ? send({}) : Promise.reject(error),
  );
}

function mayHaveArrived(error: unknown): boolean {
  const { syscall = '', message } = error as NodeJS.ErrnoException;
  return !s3CodeOf(error) && !BUSY_STATUS.test(message) && !['connect', 'getaddrinfo'].includes(syscall);
}
