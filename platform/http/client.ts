import type { Dispatcher } from 'undici';
import { failureOf, isTransient, QuaysideError } from '../../domain/failures.js';

/** undici sends none, and firewalls refuse a request without one. */
export const USER_AGENT = { 'user-agent': 'Quayside' };

/** Only `busy` is worth another try. */
type StatusClass = 'ok' | 'unauthorized' | 'missing' | 'busy' | 'refused';

const LONGEST_WAIT_MS = 5 * 60_000;

export interface HttpRequest {
  url: URL;
  method: string;
  headers: Record<string, string>;
  body: string | undefined;
}

interface ShortReply {
  status: number;
  retryAfter: string | undefined;
  /** Of the body, unless the status is a success. */
  start: string;
}

const KEPT_BYTES = 4096;
const LONGEST_REPLY_BYTES = 16_000_000;

export function classifyStatus(status: number): StatusClass {
  if (status >= 200 && status < 300) return 'ok';
  if (status === 401 || status === 403) return 'unauthorized';
  if (status === 404 || status === 410) return 'missing';
  return status >= 500 || [408, 425, 429].includes(status) ? 'busy' : 'refused';
}

/** Names only the host, since the rest of a URL may be a secret. A refusal by the proxy or of a certificate stays one. */
export function networkError(host: string, error: unknown): QuaysideError {
  const failure = failureOf(error);
  return isTransient(failure) || failure.type === 'Cancelled'
    ? new QuaysideError('NetworkError', `${host}: ${failure.message}`)
    : new QuaysideError(failure.type, failure.message);
}

/** How long a `Retry-After` header asks to wait, in seconds or until a date, within reason. 0 if it asks nothing. */
export function retryAfterMs(header: string | null | undefined): number {
  const waitMs = /^\d+$/.test(header ?? '') ? Number(header) * 1000 : Date.parse(header ?? '') - Date.now();
  return waitMs > 0 ? Math.min(waitMs, LONGEST_WAIT_MS) : 0;
}

/**
 * One request, with no redirect followed: the headers are for this origin alone. It makes no stream of the reply, which
 * would cost more than the request does.
 */
export function httpRequest(dispatcher: Dispatcher, { url, headers, ...request }: HttpRequest): Promise<ShortReply> {
  return new Promise((resolve, reject) => {
    const kept: Buffer[] = [];
    let [status, bytes] = [0, 0];
    let retryAfter: string | undefined;
    const finish = () => resolve({ status, retryAfter, start: kept.length > 0 ? Buffer.concat(kept).toString() : '' });
    dispatcher.dispatch(
      { origin: url.origin, path: url.pathname + url.search, headers: { ...USER_AGENT, ...headers }, ...request },
      {
        onRequestStart() {},
        onResponseStart(_, code, headers) {
          [status, retryAfter] = [code, headers['retry-after']?.toString()];
        },
        onResponseData(controller, chunk) {
          if (status >= 300 && bytes < KEPT_BYTES) kept.push(chunk);
          if ((bytes += chunk.length) > LONGEST_REPLY_BYTES) controller.abort(new Error('the reply is too long'));
        },
        onResponseEnd: finish,
        // The status is the answer, whatever becomes of the body.
        onResponseError: (_, error) => (status >= 200 ? finish() : reject(error)),
      },
    );
  });
}
