import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import http from 'node:http';
import https from 'node:https';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { homeOf, readSettings } from '../../adapters/settings.js';
import { failureOf, QuaysideError, type FailureType } from '../../domain/failures.js';
import { interruption } from '../interruption.js';

export interface ApiRequest {
  body?: Buffer | string;
  headers?: Record<string, string>;
}

/** What the API's refusals are to a command. Its other errors carry a failure's type as their code. */
const FAILURE_OF_STATUS: Record<number, FailureType> = {
  401: 'BadConfiguration',
  403: 'BadConfiguration',
  413: 'BadData',
  429: 'StoreUnavailable',
  503: 'StoreUnavailable',
};

/** Calls the API at `QUAYSIDE_URL`, or else the one that was last started with this `QUAYSIDE_HOME`. */
export async function callApi<Reply>(method: string, path: string, { body, headers }: ApiRequest = {}): Promise<Reply> {
  const base = await apiUrl();
  const authorization = process.env.QUAYSIDE_TOKEN || readSettings().adminToken;
  const signal = interruption();
  // Not `fetch`, which gives up on a flush after five minutes.
  const request = (base.startsWith('https:') ? https : http).request(base + path, {
    method,
    signal,
    agent: false,
    headers: { ...headers, authorization },
  });
  let status, reply;
  try {
    const [response] = (await once(request.on('error', () => {}).end(body), 'response')) as [http.IncomingMessage];
    [status = 0, reply] = [response.statusCode, await json(response)];
  } catch (error) {
    signal.throwIfAborted();
    throw new QuaysideError(
      'NotRunning',
      `No answer from the API at ${base}: ${failureOf(error).message}. ${HOW_TO_START}`,
    );
  }
  if (status < 300) return reply as Reply;
  const { error: code, message } = reply as { error: string; message: string };
  const type = FAILURE_OF_STATUS[status] ?? (code === 'BadRequest' ? 'BadConfiguration' : code);
  throw Object.assign(new Error(message), { type });
}

const HOW_TO_START = 'Start `quayside up`, or name a running API in QUAYSIDE_URL.';

async function apiUrl(): Promise<string> {
  const url =
    process.env.QUAYSIDE_URL || (await readFile(join(homeOf(process.env), 'api-url'), 'utf8').catch(() => undefined));
  if (!url) throw new QuaysideError('NotRunning', `No API has been started here. ${HOW_TO_START}`);
  if (!/^https?:\/\//.test(url) || !URL.canParse(url))
    throw new QuaysideError('BadConfiguration', 'QUAYSIDE_URL must be a URL, such as http://127.0.0.1:8470.');
  return url.replace(/\/$/, '');
}
