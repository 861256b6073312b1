import { existsSync } from 'node:fs';
import type http from 'node:http';
import { text } from 'node:stream/consumers';
import { failureOf, QuaysideError, type FailureType } from '../../domain/failures.js';
import { nodeResponse } from '../../platform/http/node-request.js';
import { proxyForOwnServer } from '../../platform/http/proxy.js';
import { homeOf, readSettings } from '../../platform/settings.js';
import { parseExactly } from './exact-json.js';
import { findHomeApi } from './home-api.js';

export interface ApiAddress {
  /** By default `QUAYSIDE_URL`, or else the API that was last started with this `QUAYSIDE_HOME`. */
  url?: string;
  /** By default `QUAYSIDE_TOKEN`, or else, unless `url` is given, the one generated in `QUAYSIDE_HOME`. */
  token?: string;
  /** With the administrator's token, the event log names this user instead of `admin`. */
  user?: string;
}

interface FoundApi extends Required<Omit<ApiAddress, 'user'>> {
  /** It was started with this `QUAYSIDE_HOME`, so it is on this machine whatever its address. */
  isLocal: boolean;
}

export interface ApiRequest {
  body?: Uint8Array | string;
  headers?: Record<string, string>;
  signal?: AbortSignal;
  /** How long the connection may be silent before the reply begins. For ever by default. */
  timeoutMs?: number;
}

/** A refusal by the API, or no answer from it. */
export class ApiError extends QuaysideError {
  constructor(
    type: FailureType,
    message: string,
    /** The HTTP status. Absent if there was no answer. */
    readonly status?: number,
  ) {
    super(type, message);
  }
}

/** What the API's refusals are to a caller. Its other errors carry a failure's type as their code. */
const FAILURE_OF_STATUS: Record<number, FailureType> = {
  401: 'BadConfiguration',
  403: 'BadConfiguration',
  413: 'BadData',
  415: 'BadData',
  429: 'StoreUnavailable',
};
const FAILURE_OF_CODE: Record<string, FailureType> = {
  BadRequest: 'BadConfiguration',
  Unavailable: 'StoreUnavailable',
};
const HOW_TO_START = 'Start `quayside up`, or name a running API in QUAYSIDE_URL.';

/** Calls the HTTP API, for the commands and the library alike. */
export class ApiCaller {
  // Private in earnest, so that printing a client shows no token.
  readonly #given: ApiAddress;
  #found?: FoundApi;

  constructor(given: ApiAddress = {}) {
    this.#given = given;
  }

  /** Resolves to the reply's JSON. */
  async call<Reply>(method: string, path: string, request: ApiRequest = {}): Promise<Reply> {
    const response = await this.open(method, path, request);
    try {
      return parseExactly((await text(response)) || 'null') as Reply;
    } catch (error) {
      throw this.noAnswer(error, request);
    }
  }

  /** Resolves to the body of a 2xx reply, unread. */
  async open(method: string, path: string, options: ApiRequest = {}): Promise<http.IncomingMessage> {
    const { body, headers, signal, timeoutMs: timeout = 0 } = options;
    const { url, token, isLocal } = (this.#found ??= await findApi(this.#given));
    const target = new URL(url + path);
    const proxy = isLocal ? undefined : proxyForOwnServer(target);
    const user = this.#given.user && { 'quayside-user': encodeURIComponent(this.#given.user) };
    const sent = { method, signal, timeout, headers: { ...headers, ...user, authorization: `Bearer ${token}` } };
    // Not `fetch`, which gives up on a flush after five minutes.
    const response = await nodeResponse(target, proxy, sent, body).catch((error: unknown) => {
      // A refusal by the proxy or of a certificate is no `ApiError`, so nobody retries it.
      throw error instanceof QuaysideError ? error : this.noAnswer(error, options);
    });
    if (response.statusCode! < 300) return response;
    throw await refusalIn(response, url);
  }

  private noAnswer(error: unknown, { signal }: ApiRequest): ApiError {
    signal?.throwIfAborted();
    return new ApiError(
      'NotRunning',
      `No answer from the API at ${this.#found?.url}: ${failureOf(error).message}. ${HOW_TO_START}`,
    );
  }
}

async function refusalIn(response: http.IncomingMessage, url: string): Promise<ApiError> {
  const status = response.statusCode!;
  const reply = await text(response)
    .then((body) => JSON.parse(body) as { error?: string; message?: string } | null)
    .catch(() => null);
  // A proxy in between answers in its own way.
  if (!reply?.error || !reply.message) return new ApiError('NotRunning', `${url} answered HTTP ${status}.`, status);
  const type = FAILURE_OF_STATUS[status] ?? FAILURE_OF_CODE[reply.error] ?? (reply.error as FailureType);
  return new ApiError(type, reply.message, status);
}

async function findApi(given: ApiAddress): Promise<FoundApi> {
  const { env } = process;
  const url = given.url || env.QUAYSIDE_URL || (await findHomeApi())?.url;
  if (!url) throw new QuaysideError('NotRunning', `No API has been started here. ${HOW_TO_START}`);
  if (!/^https?:\/\//.test(url) || !URL.canParse(url))
    throw new QuaysideError(
      'BadConfiguration',
      `${given.url ? 'url' : 'QUAYSIDE_URL'} must be a URL, such as http://127.0.0.1:8470.`,
    );
  // A token that is generated now, in a new home, is one that no API knows.
  const token =
    given.token || env.QUAYSIDE_TOKEN || (!given.url && existsSync(homeOf(env)) && readSettings().adminToken);
  if (!token)
    throw new QuaysideError(
      'BadConfiguration',
      given.url
        ? 'Give a token with the url, or set QUAYSIDE_TOKEN.'
        : 'QUAYSIDE_URL is set, so set QUAYSIDE_TOKEN too.',
    );
  return { url: url.replace(/\/$/, ''), token, isLocal: !given.url && !env.QUAYSIDE_URL };
}
