import { setMaxListeners } from 'node:events';
import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import { addAbortSignal, Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from 'minio';
import { backoffMs } from '../../domain/backoff.js';
import { failureOf, QuaysideError, type Failure } from '../../domain/failures.js';
import type { StoreSettings } from '../settings.js';
import { CHECKSUM_HEADER, checksumOf, trailerHeaders, withTrailer } from './checksums.js';
import { abortedBy, hasManyDrives, isRefusal, s3CodeOf, s3Error } from './minio-client.js';
import { WriteHealth } from './write-health.js';

export interface Patience {
  /** Ends the retries, and any request or body that is on its way. */
  signal?: AbortSignal;
  /** Tries per request. By default a few, within a second. */
  attempts?: number;
  onRetry?: (failure: Failure) => void;
}

interface RequestParts {
  headers?: Record<string, string>;
  query?: string;
  body?: Buffer | string | Readable;
}

const RETRY_BACKOFF = { baseDelayMs: 100, maxDelayMs: 5_000 };

/** Single requests to the bucket, and the retries that turn their errors into Quayside's failures. */
export class BucketRequests {
  readonly client: Client;

  constructor(
    private readonly sharedClient: Client,
    readonly settings: StoreSettings,
    readonly patience: Patience = {},
    readonly health = new WriteHealth(),
    private readonly server: { hasManyDrives?: boolean } = {},
  ) {
    // Each request in flight listens to it, and Node warns from the eleventh.
    if (patience.signal) setMaxListeners(0, patience.signal);
    this.client = patience.signal ? abortedBy(sharedClient, patience.signal) : sharedClient;
  }

  with(patience: Patience): BucketRequests {
    return new BucketRequests(this.sharedClient, this.settings, patience, this.health, this.server);
  }

  async hasManyDrives(): Promise<boolean> {
    return (this.server.hasManyDrives ??= await this.retrying('', () =>
      hasManyDrives(this.settings, this.patience.signal),
    ));
  }

  async retrying<T>(key: string, operation: () => Promise<T>): Promise<T> {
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

  async send(
    method: string,
    key: string,
    { headers, query, body = '' }: RequestParts,
    statuses = [200],
  ): Promise<IncomingMessage> {
    const { bucket, region } = this.settings;
    const target = { method, bucketName: bucket, objectName: key, headers, query };
    const response = await this.client.makeRequestStreamAsync(target, body, '', statuses, region);
    // Without a listener, aborting a reply that is only drained would be an uncaught error.
    response.on('error', () => {});
    return this.patience.signal ? addAbortSignal(this.patience.signal, response) : response;
  }

  /**
   * Resolves to `undefined` if there is no such object. Each reading of a journal ends like that, and minio-js's own error
   * would cost more than the request.
   */
  async find(
    method: 'GET' | 'HEAD',
    key: string,
    headers?: RequestParts['headers'],
  ): Promise<IncomingMessage | undefined> {
    const response = await this.send(method, key, { headers }, [200, 206, 404]);
    if (response.statusCode !== 404) return response;
    const reply = (await bytesOf(response)).toString();
    const code = reply ? (/<Code>(.*?)<\/Code>/.exec(reply)?.[1] ?? '') : 'NotFound';
    if (code === 'NoSuchKey' || code === 'NotFound') return undefined;
    throw s3Error(code, /<Message>(.*?)<\/Message>/.exec(reply)?.[1] ?? 'Not Found');
  }

  upload(key: string, body: Buffer | string, headers: Record<string, string>): Promise<IncomingHttpHeaders> {
    const size = Buffer.byteLength(body);
    const all = { ...headers, 'content-length': String(size), [CHECKSUM_HEADER]: checksumOf(body) };
    return this.trackWrite(size, this.send('PUT', key, { headers: all, body }));
  }

  uploadChunks(
    key: string,
    chunks: AsyncIterable<Uint8Array>,
    size: number,
    { headers, query }: Omit<RequestParts, 'body'>,
  ): Promise<IncomingHttpHeaders> {
    const body = Readable.from(withTrailer(chunks, size), { highWaterMark: 1, signal: this.patience.signal });
    // The request's own error for a body that threw would only say that the socket hung up.
    const bodyFailure = new Promise<never>((_, reject) => body.on('error', reject));
    const sending = this.send('PUT', key, { headers: { ...headers, ...trailerHeaders(size) }, query, body });
    return this.trackWrite(size, Promise.race([bodyFailure, sending]));
  }

  private async trackWrite(size: number, writing: Promise<IncomingMessage>): Promise<IncomingHttpHeaders> {
    try {
      const { headers } = (await writing).resume();
      this.health.noteSuccess(size);
      return headers;
    } catch (error) {
      if (s3CodeOf(error) !== 'PreconditionFailed') this.health.noteFailure(size);
      throw error;
    }
  }

  private describe(key: string, error: unknown): QuaysideError {
    const { endpoint, bucket } = this.settings;
    const cause = `${bucket}/${key}: ${failureOf(error).message}`;
    if (!isRefusal(error))
      return new QuaysideError('StoreUnavailable', `The store at ${endpoint} is unavailable for ${cause}`);
    const reason = s3CodeOf(error) || 'no reason given';
    return new QuaysideError('StoreRefused', `The store at ${endpoint} refused ${cause} (${reason})`, { cause: error });
  }
}

/** A fault of the local disk, which no retry against the store would mend. */
const isFileError = (error: unknown): boolean =>
  error instanceof Error && ('path' in error || ('code' in error && error.code === 'ENOSPC'));

/** The whole body. For a small one, an async iterator costs several times as much as these events. */
export async function bytesOf(body: Readable): Promise<Buffer> {
  const chunks: Buffer[] = [];
  await finished(body.on('data', (chunk: Buffer) => chunks.push(chunk)));
  return Buffer.concat(chunks);
}
