import { setMaxListeners } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { addAbortSignal, Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from 'minio';
import { backoffMs } from '../../domain/backoff.js';
import { failureOf, QuaysideError, type Failure } from '../../domain/failures.js';
import type { StoreSettings } from '../settings.js';
import { isRefusal, s3CodeOf } from './minio-client.js';

export interface Patience {
  /** Ends the retries, and any body that is on its way. */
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
  constructor(
    readonly client: Client,
    readonly settings: StoreSettings,
    readonly patience: Patience = {},
  ) {
    // Each request in flight listens to it, and Node warns from the eleventh.
    if (patience.signal) setMaxListeners(0, patience.signal);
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

  async send(method: string, key: string, { headers, query, body = '' }: RequestParts): Promise<IncomingMessage> {
    const { bucket, region } = this.settings;
    const target = { method, bucketName: bucket, objectName: key, headers, query };
    const response = await this.client.makeRequestStreamAsync(target, body, '', [200, 206], region);
    // A reader learns of an abort by its own listener; a reply that is only drained has none.
    response.on('error', () => {});
    return this.patience.signal ? addAbortSignal(this.patience.signal, response) : response;
  }

  /** Resolves to `undefined` if there is no such object. */
  find(method: 'GET' | 'HEAD', key: string, headers?: RequestParts['headers']): Promise<IncomingMessage | undefined> {
    return this.send(method, key, { headers }).catch((error: unknown) => {
      if (['NoSuchKey', 'NotFound'].includes(s3CodeOf(error) ?? '')) return undefined;
      throw error;
    });
  }

  /** Resolves to the ETag. */
  async upload(key: string, size: number, { headers, query, body }: RequestParts): Promise<string | undefined> {
    // The request's own error for a body that threw would only say that the socket hung up.
    const bodyFailure = new Promise<never>((_, reject) => body instanceof Readable && body.on('error', reject));
    const sending = this.send('PUT', key, { headers: { ...headers, 'content-length': String(size) }, query, body });
    return (await Promise.race([bodyFailure, sending])).resume().headers.etag?.replaceAll('"', '');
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
