import type { Dispatcher } from 'undici';

export interface HttpRequest {
  url: URL;
  method: string;
  headers: Record<string, string>;
  body: string | undefined;
}

export interface HttpReply {
  status: number;
  retryAfter: string | undefined;
  /** Of the body, unless the status is a success. */
  start: string;
}

const KEPT_BYTES = 4096;
const LONGEST_REPLY_BYTES = 16_000_000;

/**
 * One request, with no redirect followed: the headers are for this origin alone. It makes no stream of the reply, which
 * would cost more than the request does.
 */
export function httpRequest(dispatcher: Dispatcher, { url, ...request }: HttpRequest): Promise<HttpReply> {
  return new Promise((resolve, reject) => {
    const kept: Buffer[] = [];
    let [status, bytes] = [0, 0];
    let retryAfter: string | undefined;
    const finish = () => resolve({ status, retryAfter, start: kept.length > 0 ? Buffer.concat(kept).toString() : '' });
    dispatcher.dispatch(
      { origin: url.origin, path: url.pathname + url.search, ...request },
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
