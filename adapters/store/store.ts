import { setMaxListeners } from 'node:events';
import { createWriteStream } from 'node:fs';
import { stat as statFile } from 'node:fs/promises';
import type { IncomingMessage } from 'node:http';
import { addAbortSignal, Readable } from 'node:stream';
import { json } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { S3Error, type Client } from 'minio';
import { backoffMs } from '../../domain/backoff.js';
import { failureOf, QuaysideError, type Failure } from '../../domain/failures.js';
import { fileBytes } from '../file-ranges.js';
import type { StoreSettings } from '../settings.js';
import { isRefusal, s3CodeOf } from './minio-client.js';

export interface StoredObject {
  key: string;
  size: number;
  /** By the store's clock. */
  modifiedMs: number;
}

/** Any text; names are lower case. */
export type Metadata = Record<string, string>;

/** Gives the bytes from `start` up to but not including `end`. It is called again for a retry. The store holds at most three chunks at a time. */
export type ByteSource = (start: number, end: number) => AsyncIterable<Uint8Array>;

export interface Patience {
  /** Ends the retries, and any body that is on its way. */
  signal?: AbortSignal;
  /** Tries per request. By default a few, within a second. */
  attempts?: number;
  onRetry?: (failure: Failure) => void;
}

const RETRY_BACKOFF = { baseDelayMs: 100, maxDelayMs: 5_000 };
const READ_CHUNK_BYTES = 1 << 20;
/** S3 takes at most 5 GiB in one PUT or copy. */
const PART_BYTES = 2 * 2 ** 30;
const METADATA_PREFIX = 'x-amz-meta-';

/** The bucket. Every method fails with `StoreUnavailable` (try again) or `StoreRefused` (it will not work). */
export class Store {
  constructor(
    private readonly client: Client,
    readonly settings: StoreSettings,
    private readonly patience: Patience = {},
  ) {}

  /** The same bucket, tried with other patience. */
  with(patience: Patience): Store {
    // Each request in flight listens to it, and Node warns from the eleventh.
    if (patience.signal) setMaxListeners(0, patience.signal);
    return new Store(this.client, this.settings, patience);
  }

  get(key: string): Promise<Buffer | undefined> {
    return this.read(key, async (body) => Buffer.concat((await body.toArray()) as Buffer[]));
  }

  getJson<T>(key: string): Promise<T | undefined> {
    return this.read(key, (body) => json(body) as Promise<T>);
  }

  /** Resolves to whether the object exists. */
  async getFile(key: string, path: string): Promise<boolean> {
    const save = (body: Readable) => pipeline(body, createWriteStream(path, { highWaterMark: READ_CHUNK_BYTES }));
    return (await this.read(key, (body) => save(body).then(() => true))) ?? false;
  }

  /** A cut is not retried once the stream is handed over, and a reader that pauses for a minute loses it. */
  openStream(key: string, range?: { start: number; end: number }): Promise<Readable | undefined> {
    const headers: Record<string, string> = range ? { range: `bytes=${range.start}-${range.end - 1}` } : {};
    return this.retrying(key, () => unlessMissing(this.request('GET', key, headers)));
  }

  async stat(key: string): Promise<(StoredObject & { metadata: Metadata }) | undefined> {
    const response = await this.retrying(key, () => unlessMissing(this.request('HEAD', key)));
    if (!response) return undefined;
    const { headers } = response.resume();
    const metadata = Object.entries(headers)
      .filter(([name]) => name.startsWith(METADATA_PREFIX))
      .map(([name, value]): [string, string] => [
        name.slice(METADATA_PREFIX.length),
        decodeURIComponent(String(value)),
      ]);
    const modifiedMs = Date.parse(headers['last-modified'] ?? '');
    return { key, size: Number(headers['content-length']), modifiedMs, metadata: Object.fromEntries(metadata) };
  }

  async put(key: string, body: Buffer | string, metadata: Metadata = {}): Promise<void> {
    await this.retrying(key, () => this.send(key, headersFor(key, metadata), body, Buffer.byteLength(body)));
  }

  putJson(key: string, value: unknown): Promise<void> {
    return this.put(key, JSON.stringify(value));
  }

  /**
   * Writes only if the key is free. Resolves to whether the object now holds `body`, since a conflict may be our own
   * retried write: writers that must be told apart put something unique in it.
   */
  create(key: string, body: Buffer | string): Promise<boolean> {
    return this.retrying(key, async () => {
      try {
        await this.send(key, { ...headersFor(key, {}), 'if-none-match': '*' }, body, Buffer.byteLength(body));
        return true;
      } catch (error) {
        if (s3CodeOf(error) !== 'PreconditionFailed') throw error;
        return (await this.get(key))?.equals(Buffer.from(body)) ?? false;
      }
    });
  }

  async putFile(key: string, path: string, metadata?: Metadata): Promise<void> {
    const { size } = await statFile(path);
    await this.putStream(key, size, fileBytes(path), metadata);
  }

  /** Takes any size in flat memory. The object appears only after the last byte; if `source` throws, it never does. */
  async putStream(key: string, size: number, source: ByteSource, metadata: Metadata = {}): Promise<void> {
    if (size === 0) return this.put(key, '', metadata);
    const sendRange = (headers: Record<string, string>, start: number, end: number, query?: string) =>
      this.retrying(key, () =>
        this.send(
          key,
          headers,
          Readable.from(source(start, end), { highWaterMark: 1, signal: this.patience.signal }),
          end - start,
          query,
        ),
      );
    if (size <= PART_BYTES) {
      await sendRange(headersFor(key, metadata), 0, size);
      return;
    }

    const { bucket } = this.settings;
    const uploadId = await this.retrying(key, () =>
      this.client.initiateNewMultipartUpload(bucket, key, headersFor(key, metadata)),
    );
    try {
      const parts: { part: number; etag?: string }[] = [];
      for (let start = 0, part = 1; start < size; start += PART_BYTES, part++) {
        const query = `partNumber=${part}&uploadId=${encodeURIComponent(uploadId)}`;
        parts.push({ part, etag: await sendRange({}, start, Math.min(size, start + PART_BYTES), query) });
      }
      await this.retrying(key, () => this.client.completeMultipartUpload(bucket, key, uploadId, parts));
    } catch (error) {
      await this.client.abortMultipartUpload(bucket, key, uploadId).catch(() => {});
      throw error;
    }
  }

  /** Copies the bytes and the metadata. Resolves to whether `from` exists. */
  async copy(from: string, to: string): Promise<boolean> {
    const original = await this.stat(from);
    if (!original) return false;
    if (original.size > PART_BYTES) {
      await this.putStream(to, original.size, (start, end) => this.readRange(from, start, end), original.metadata);
      return true;
    }
    const headers = {
      'x-amz-copy-source': `/${this.settings.bucket}/${from.split('/').map(encodeURIComponent).join('/')}`,
    };
    await this.retrying(to, async () => {
      // A copy that fails late still answers 200.
      const reply = (await (await this.request('PUT', to, headers)).toArray()).join('');
      if (!reply.includes('CopyObjectResult')) throw new Error('the copy broke off');
    });
    return true;
  }

  /** Every object under `prefix`, in key order, a page at a time. */
  async *list(prefix: string, options: { startAfter?: string } = {}): AsyncGenerator<StoredObject> {
    for await (const item of this.pages(prefix, '', options.startAfter)) {
      if (item.name !== undefined) yield { key: item.name, size: item.size, modifiedMs: item.lastModified.getTime() };
    }
  }

  async listAll(prefix: string, options: { startAfter?: string; limit?: number } = {}): Promise<StoredObject[]> {
    const objects: StoredObject[] = [];
    for await (const object of this.list(prefix, options)) if (objects.push(object) === options.limit) break;
    return objects;
  }

  /** The names of the folders directly under `prefix`, which ends in a slash. */
  async folders(prefix: string): Promise<string[]> {
    const names: string[] = [];
    for await (const item of this.pages(prefix, '/')) if (item.prefix) names.push(item.prefix.slice(prefix.length, -1));
    return names;
  }

  /** A key that is already gone is no error. */
  async remove(keys: string[]): Promise<void> {
    for (let start = 0; start < keys.length; start += 1000) {
      const batch = keys.slice(start, start + 1000);
      await this.retrying(batch[0] ?? '', async () => {
        const [failed] = await this.client.removeObjects(this.settings.bucket, batch);
        if (failed)
          throw Object.assign(new S3Error('it cannot be deleted'), {
            code: (failed as { Code?: string }).Code ?? 'InternalError',
          });
      });
    }
  }

  async createBucketIfMissing(): Promise<void> {
    const { bucket, region } = this.settings;
    await this.retrying('', async () => {
      if (await this.client.bucketExists(bucket)) return;
      await this.client.makeBucket(bucket, region).catch((error: unknown) => {
        if (s3CodeOf(error) !== 'BucketAlreadyOwnedByYou') throw error;
      });
    });
  }

  private async *pages(prefix: string, delimiter: string, startAfter = '') {
    let token = '';
    do {
      const page = await this.retrying(prefix, () =>
        this.client.listObjectsV2Query(this.settings.bucket, prefix, token, delimiter, 1000, startAfter),
      );
      yield* page.objects;
      token = page.isTruncated ? String(page.nextContinuationToken) : '';
    } while (token);
  }

  async *readRange(key: string, start: number, end: number): AsyncGenerator<Buffer> {
    const body = await this.openStream(key, { start, end });
    if (!body) throw new QuaysideError('StoreRefused', `${key} was removed while it was being read.`);
    yield* body;
  }

  private read<T>(key: string, consume: (body: Readable) => Promise<T>): Promise<T | undefined> {
    return this.retrying(key, async () => {
      const body = await unlessMissing(this.request('GET', key));
      return body && consume(body);
    });
  }

  /** Resolves to the ETag. */
  private async send(
    key: string,
    headers: Record<string, string>,
    body: Buffer | string | Readable,
    size: number,
    query?: string,
  ) {
    // The request's own error for a body that threw would only say that the socket hung up.
    const bodyFailure = new Promise<never>((_, reject) => body instanceof Readable && body.on('error', reject));
    const response = await Promise.race([
      bodyFailure,
      this.request('PUT', key, { ...headers, 'content-length': String(size) }, body, query),
    ]);
    return response.resume().headers.etag?.replaceAll('"', '');
  }

  private async request(
    method: string,
    objectName: string,
    headers: Record<string, string> = {},
    body: Buffer | string | Readable = '',
    query?: string,
  ): Promise<IncomingMessage> {
    const { bucket: bucketName, region } = this.settings;
    const response = await this.client.makeRequestStreamAsync(
      { method, bucketName, objectName, headers, query },
      body,
      '',
      [200, 206],
      region,
    );
    const { signal } = this.patience;
    // A reader learns of the abort by its own listener; a reply that is only drained has none.
    return signal
      ? addAbortSignal(
          signal,
          response.on('error', () => {}),
        )
      : response;
  }

  private async retrying<T>(key: string, operation: () => Promise<T>): Promise<T> {
    const { signal, attempts = 4, onRetry } = this.patience;
    for (let attempt = 1; ; attempt++) {
      signal?.throwIfAborted();
      try {
        return await operation();
      } catch (error) {
        signal?.throwIfAborted();
        if (error instanceof QuaysideError || error instanceof SyntaxError || isFileError(error)) throw error;
        const failure = this.describe(key, error);
        if (failure.type === 'StoreRefused' || attempt >= attempts) throw failure;
        onRetry?.(failure);
        await sleep(backoffMs(RETRY_BACKOFF, attempt), undefined, { signal });
      }
    }
  }

  private describe(key: string, error: unknown): QuaysideError {
    const { endpoint, bucket } = this.settings;
    const cause = `${bucket}/${key}: ${failureOf(error).message}`;
    return isRefusal(error)
      ? new QuaysideError(
          'StoreRefused',
          `The store at ${endpoint} refused ${cause} (${s3CodeOf(error) || 'no reason given'})`,
          { cause: error },
        )
      : new QuaysideError('StoreUnavailable', `The store at ${endpoint} is unavailable for ${cause}`);
  }
}

export function headersFor(key: string, metadata: Metadata): Record<string, string> {
  const headers: Record<string, string> = {
    'content-type': key.endsWith('.json') ? 'application/json' : 'application/octet-stream',
  };
  for (const [name, value] of Object.entries(metadata)) headers[METADATA_PREFIX + name] = encodeURIComponent(value);
  return headers;
}

function unlessMissing<T>(request: Promise<T>): Promise<T | undefined> {
  return request.catch((error: unknown) => {
    if (['NoSuchKey', 'NotFound'].includes(s3CodeOf(error) ?? '')) return undefined;
    throw error;
  });
}

/** A fault of the local disk, which no retry against the store would mend. */
const isFileError = (error: unknown): boolean =>
  error instanceof Error && ('path' in error || ('code' in error && error.code === 'ENOSPC'));
