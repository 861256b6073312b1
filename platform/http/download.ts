import { pipeline, type Readable } from 'node:stream';
import { createUnzip } from 'node:zlib';
import { errors, request, type Dispatcher } from 'undici';
import { QuaysideError, type FailureType } from '../../domain/failures.js';
import { PartnerWatch } from '../partner-watch.js';
import { httpAgent } from './agent.js';
import { classifyStatus, networkError, USER_AGENT } from './client.js';
import { secretHeaders } from './headers.js';
import type { AccessTokens } from './oauth2.js';
import { forwardsRequests, nameOfProxy, proxyFor } from './proxy.js';

const MOST_REDIRECTS = 10;
const REDIRECTS = [301, 302, 303, 307, 308];

interface HttpDownload {
  url: string;
  /** Secret: sent to the URL's own origin, and to no other that it redirects to. */
  headers: Record<string, string>;
  /** A token replaces the `Authorization` header, and goes where `headers` go. */
  tokens?: AccessTokens;
  /** What the user can do about a refusal, if the URL is the user's own. */
  advice?: { unauthorized: string; missing: string };
  /** `If-None-Match` and the like, which go everywhere. */
  conditions: Record<string, string>;
  signal: AbortSignal;
  /** Keeps its connections for further downloads, and the caller closes it. By default, one for this download. */
  dispatcher?: Dispatcher;
}

interface HttpReply {
  status: number;
  header: (name: string) => string | undefined;
}

export const downloadAgent = (): Dispatcher => httpAgent({ replyMs: 120_000, bodyMs: 60_000 });

/** Runs `consume` on a 200 or 304 reply. No failure names more of the URL than its host. */
export async function withHttpDownload<T>(
  download: HttpDownload,
  consume: (reply: HttpReply, body: AsyncIterable<Buffer>) => Promise<T>,
): Promise<T> {
  const dispatcher = download.dispatcher ?? downloadAgent();
  const { host } = new URL(download.url);
  const partner = PartnerWatch.of(host);
  try {
    const { reply, body } = await partner.watch(download.signal, (onGreeting) => {
      // A server may take its time to make the file. That it took the connection is all that can be known.
      if (!download.dispatcher) dispatcher.once('connect', onGreeting);
      return follow(download, dispatcher);
    });
    if (reply.status !== 200) partner.heard();
    try {
      if (reply.status !== 200 && reply.status !== 304) throw refusal(download, reply.status);
      return await consume(reply, decoded(body, reply, host));
    } finally {
      body.destroy();
    }
  } finally {
    if (!download.dispatcher) await dispatcher.destroy();
  }
}

async function follow({ url, headers, tokens, conditions, signal }: HttpDownload, dispatcher: Dispatcher) {
  const first = new URL(url);
  const secrets = secretHeaders(url, headers);
  for (let target = new URL(url), hops = 0; hops <= MOST_REDIRECTS; hops++) {
    target.username = target.password = '';
    const isOwnOrigin = target.origin === first.origin;
    const get = async (authorization?: string) => {
      const sent = {
        accept: '*/*',
        'accept-encoding': 'gzip',
        ...USER_AGENT,
        ...conditions,
        ...(isOwnOrigin && secrets),
        ...(authorization && { authorization }),
      };
      const response = await request(target, { headers: sent, signal, dispatcher }).catch((error: unknown) => {
        throw networkError(first.host, error);
      });
      // A body that is never read still fails when the connection is closed.
      response.body.on('error', () => {});
      return response;
    };
    const response = await (tokens && isOwnOrigin ? tokens.authorize(get, dumpIfUnauthorized) : get());
    const { body } = response;
    const reply: HttpReply = { status: response.statusCode, header: (name) => [response.headers[name]].flat()[0] };
    const location = REDIRECTS.includes(reply.status) && reply.header('location');
    if (!location) return { reply, body };
    await body.dump();
    const next = URL.parse(location, target.href);
    if (!next || (next.protocol !== 'https:' && next.protocol !== target.protocol)) {
      throw new QuaysideError('Unsupported', `${first.host} redirects to an address that is not HTTPS.`);
    }
    target = next;
  }
  throw new QuaysideError('Unsupported', `${first.host} redirects more than ${MOST_REDIRECTS} times.`);
}

async function dumpIfUnauthorized({ statusCode, body }: Dispatcher.ResponseData): Promise<boolean> {
  if (statusCode === 401) await body.dump();
  return statusCode === 401;
}

/** Not left to `fetch`, which takes a gzip stream that was cut short for a whole one. */
async function* decoded(body: Readable, reply: HttpReply, host: string): AsyncGenerator<Buffer> {
  const partner = PartnerWatch.of(host);
  const isPacked = /gzip|deflate/i.test(reply.header('content-encoding') ?? '');
  try {
    for await (const chunk of isPacked ? pipeline(body, createUnzip(), () => {}) : body) {
      partner.heard();
      yield chunk as Buffer;
    }
  } catch (error) {
    const failure = networkError(host, error);
    if (error instanceof errors.BodyTimeoutError) partner.stalled(failure.message);
    throw failure;
  }
}

function refusal({ url: text, advice }: HttpDownload, status: number): QuaysideError {
  const url = new URL(text);
  const proxy = proxyFor(url);
  // Not every proxy marks the replies that it makes up.
  const who = proxy && forwardsRequests(proxy, url) ? `${url.host}, through ${nameOfProxy(proxy)},` : url.host;
  const failure = (type: FailureType, whatToDo = '') =>
    new QuaysideError(type, `${who} answered HTTP ${status}. ${whatToDo}`.trim());
  const meaning = classifyStatus(status);
  if (meaning === 'unauthorized') return failure('AuthenticationFailed', advice?.unauthorized);
  if (meaning === 'missing') return failure('DirectoryNotFound', advice?.missing);
  // 202: the file is still being made.
  return failure(meaning === 'busy' || status === 202 ? 'NetworkError' : 'Unsupported');
}
