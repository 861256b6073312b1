import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { backoffMs, type RetryPolicy } from '../../domain/backoff.js';
import { ApiError, type ApiCaller, type ApiRequest } from './api-caller.js';

export interface SendOptions {
  /** Replaces the firehose's `file.path`. */
  filePath?: string;
  /** Random for each call by default. With a key of your own, it is safe to repeat the call after a crash. */
  idempotencyKey?: string;
  signal?: AbortSignal;
}

interface Posting extends SendOptions, Pick<ApiRequest, 'body' | 'timeoutMs'> {
  contentType: string;
  retry?: Partial<RetryPolicy>;
}

const RETRY: RetryPolicy = { attempts: 6, baseDelayMs: 500, maxDelayMs: 8_000 };

/** With any other status nothing was stored, and a retry would fail in the same way. */
const isWorthRetrying = (error: unknown): boolean =>
  error instanceof ApiError && (error.status === undefined || error.status >= 500 || [408, 429].includes(error.status));

/** Resolves to the number of messages. All attempts share one idempotency key, so a retry causes no duplicates. */
export async function postWithRetries(caller: ApiCaller, ids: string, posting: Posting): Promise<number> {
  const { body, contentType, filePath, idempotencyKey = randomUUID(), signal, timeoutMs } = posting;
  const retry = { ...RETRY, ...posting.retry };
  const asBytes = (header: string) => Buffer.from(header).toString('latin1');
  const headers = {
    'content-type': contentType,
    'idempotency-key': asBytes(idempotencyKey),
    ...(filePath && { 'file-path': asBytes(filePath) }),
  };
  // With a body of text, Node would write the headers in UTF-8 a second time.
  const request = { body: typeof body === 'string' ? Buffer.from(body) : body, headers, signal, timeoutMs };
  for (let attempt = 1; ; attempt++) {
    try {
      const path = `/v1/webhook?firehose-ids=${encodeURIComponent(ids)}`;
      return (await caller.call<{ accepted: number }>('POST', path, request)).accepted;
    } catch (error) {
      if (attempt >= retry.attempts || !isWorthRetrying(error)) throw error;
      await sleep(backoffMs(retry, attempt), undefined, { signal });
    }
  }
}
