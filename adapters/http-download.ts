import { Agent, fetch, type Response } from 'undici';
import { failureOf, QuaysideError, type FailureType } from '../domain/failures.js';

const MOST_REDIRECTS = 10;
const REDIRECTS = [301, 302, 303, 307, 308];

export interface HttpDownload {
  url: string;
  /** Secret: sent to the URL's own origin, and to no other that it redirects to. */
  headers: Record<string, string>;
  /** `If-None-Match` and the like, which go everywhere. */
  conditions: Record<string, string>;
  signal: AbortSignal;
}

/** Runs `consume` on a 200 or 304 reply. No failure names more of the URL than its host. */
export async function withHttpDownload<T>(
  download: HttpDownload,
  consume: (response: Response, body: AsyncIterable<Buffer>) => Promise<T>,
): Promise<T> {
  const dispatcher = new Agent({ connectTimeout: 30_000, headersTimeout: 120_000, bodyTimeout: 60_000 });
  const { host } = new URL(download.url);
  try {
    const response = await follow(download, dispatcher);
    if (response.status !== 200 && response.status !== 304) throw refusal(host, response.status);
    return await consume(response, bodyOf(response, host));
  } finally {
    await dispatcher.destroy();
  }
}

async function follow({ url, headers, conditions, signal }: HttpDownload, dispatcher: Agent): Promise<Response> {
  const first = new URL(url);
  const login = decodeURIComponent(`${first.username}:${first.password}`);
  const secretHeaders = {
    ...(login !== ':' && { authorization: `Basic ${Buffer.from(login).toString('base64')}` }),
    ...headers,
  };
  for (let target = new URL(url), hops = 0; hops <= MOST_REDIRECTS; hops++) {
    target.username = target.password = '';
    const sent = { ...conditions, ...(target.origin === first.origin && secretHeaders) };
    const response = await fetch(target, { headers: sent, redirect: 'manual', signal, dispatcher }).catch(
      (error: unknown) => {
        throw networkError(first.host, error);
      },
    );
    const location = REDIRECTS.includes(response.status) && response.headers.get('location');
    if (!location) return response;
    await response.body?.cancel();
    const next = URL.parse(location, target.href);
    if (!next || (next.protocol !== 'https:' && next.protocol !== target.protocol)) {
      throw new QuaysideError('Unsupported', `${first.host} redirects to an address that is not HTTPS.`);
    }
    target = next;
  }
  throw new QuaysideError('Unsupported', `${first.host} redirects more than ${MOST_REDIRECTS} times.`);
}

async function* bodyOf({ body }: Response, host: string): AsyncGenerator<Buffer> {
  try {
    for await (const chunk of (body ?? []) as AsyncIterable<Uint8Array>)
      yield Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length);
  } catch (error) {
    throw networkError(host, error);
  }
}

const networkError = (host: string, error: unknown) =>
  new QuaysideError('NetworkError', `${host}: ${failureOf(error).message}`);

function refusal(host: string, status: number): QuaysideError {
  const failure = (type: FailureType, advice = '') =>
    new QuaysideError(type, `${host} answered HTTP ${status}. ${advice}`.trim());
  if (status === 401 || status === 403) return failure('AuthenticationFailed', 'Check headers.');
  if (status === 404 || status === 410) return failure('DirectoryNotFound', 'Check url.');
  return failure(status >= 500 || [202, 408, 425, 429].includes(status) ? 'NetworkError' : 'Unsupported');
}
