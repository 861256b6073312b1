import { setTimeout as sleep } from 'node:timers/promises';
import { fetch, type Response } from 'undici';
import { backoffMs } from '../../domain/backoff.js';
import { isFailure, QuaysideError } from '../../domain/failures.js';
import { redact } from '../../domain/redaction.js';
import { httpAgent } from '../../platform/http/agent.js';
import { classifyStatus, networkError, retryAfterMs, USER_AGENT } from '../../platform/http/client.js';
import { AccessTokens } from '../../platform/http/oauth2.js';
import { nameOfTable, parseProfile, type DeltaSharingSettings, type Profile } from './schema.js';

const ATTEMPTS = 4;
const BACKOFF = { baseDelayMs: 250, maxDelayMs: 2_000 };
export const CAPABILITIES = 'delta-sharing-capabilities';
/** The schema of a wide table is one line. */
const LONGEST_LINE = 32_000_000;

/** Makes the requests about one table. The token goes to the profile's endpoint, and follows no redirect. */
export class ShareEndpoint {
  readonly name: string;
  private readonly profile: Profile;
  private readonly url: string;
  private readonly login: Pick<AccessTokens, 'authorize'>;
  private readonly dispatcher = httpAgent({ replyMs: 320_000, bodyMs: 120_000 });

  constructor(
    settings: DeltaSharingSettings,
    protected readonly signal: AbortSignal,
  ) {
    this.name = nameOfTable(settings);
    this.profile = parseProfile(settings.config).data!;
    this.login = loginOf(this.profile, signal);
    const [share, schema, table] = [settings.share, settings.schema, settings.table].map(encodeURIComponent);
    this.url = `${this.profile.endpoint.replace(/\/+$/, '')}/shares/${share}/schemas/${schema}/tables/${table}`;
  }

  get isEncrypted(): boolean {
    return new URL(this.url).protocol === 'https:';
  }

  close(): Promise<void> {
    return this.dispatcher.destroy();
  }

  /** Resolves to a 200 reply. */
  protected async request(path: string, body?: object): Promise<Response> {
    const { signal, dispatcher } = this;
    const send = (authorization: string) => {
      const headers = {
        authorization,
        ...USER_AGENT,
        [CAPABILITIES]: 'responseformat=parquet;includeendstreamaction=true',
        ...(body && { 'content-type': 'application/json; charset=utf-8' }),
      };
      const init = { method: body ? 'POST' : 'GET', body: JSON.stringify(body), headers, signal, dispatcher };
      return fetch(`${this.url}/${path}`, { ...init, redirect: 'manual' }).catch((error: unknown) =>
        Promise.reject(networkError(new URL(this.url).host, error)),
      );
    };
    const response = await this.login.authorize(send, async ({ status, body: unread }) => {
      if (status === 401) await unread?.cancel();
      return status === 401;
    });
    if (response.status !== 200) throw await this.refusal(response);
    return response;
  }

  private async refusal(response: Response): Promise<QuaysideError> {
    const { status, headers } = response;
    let text = '';
    for await (const line of this.linesOf(response)) if ((text += `${line}\n`).length > 10_000) break;
    const said = /"message"\s*:\s*"((?:[^"\\]|\\.)+)/.exec(redact(text))?.[1];
    const message = `${new URL(this.url).host} answered HTTP ${status} for ${this.name}${said ? ` ("${said.slice(0, 500)}")` : ''}.`;
    if (classifyStatus(status) === 'busy') return new ServerBusy(message, retryAfterMs(headers.get('retry-after')));
    return new RequestRefused(status, `${message} ${this.adviceFor(status)}`);
  }

  private adviceFor(status: number): string {
    if (classifyStatus(status) === 'missing') return 'Check share, schema and table.';
    if (status < 400) return 'Redirects are not followed: check the endpoint in config.';
    if (classifyStatus(status) !== 'unauthorized')
      return 'Quayside reads tables that are shared as plain parquet files.';
    if (this.profile.type === 'oauth_client_credentials')
      return 'The access token was refused. Ask the provider whether this client may read the table.';
    const { expirationTime } = this.profile;
    const cause = Date.parse(expirationTime ?? '') < Date.now() ? `expired at ${expirationTime}` : 'was refused';
    return `The bearer token ${cause}. Give a new profile in input.delta_sharing.config.`;
  }

  protected async *linesOf({ body }: Response): AsyncGenerator<string> {
    let rest = '';
    try {
      for await (const text of body?.pipeThrough(new TextDecoderStream()) ?? []) {
        const [first, ...others] = text.split('\n');
        const lines = [rest + first, ...others];
        rest = lines.pop()!;
        if (rest.length > LONGEST_LINE) throw new Error(`a line is longer than ${LONGEST_LINE} characters`);
        yield* lines;
      }
    } catch (error) {
      throw networkError(new URL(this.url).host, error);
    }
    yield rest;
  }
}

function loginOf(profile: Profile, signal: AbortSignal): Pick<AccessTokens, 'authorize'> {
  if (profile.type !== 'oauth_client_credentials')
    return { authorize: (send) => send(`Bearer ${profile.bearerToken}`) };
  const { tokenEndpoint: token_url, clientId: client_id, clientSecret: client_secret, scope } = profile;
  const settings = { token_url, client_id, client_secret, scope: scope ?? undefined };
  return new AccessTokens(settings, signal, 'input.delta_sharing.config');
}

/** The server is busy or broken, and may have said when to come back. */
export class ServerBusy extends QuaysideError {
  constructor(
    message: string,
    readonly waitMs = 0,
  ) {
    super('NetworkError', message);
  }
}

/** Retries a brief network error, so that it does not fail the whole poll. The workflow handles longer outages. */
export async function withRetries<T>(signal: AbortSignal, request: () => Promise<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await request();
    } catch (error) {
      signal.throwIfAborted();
      if (attempt === ATTEMPTS || !isFailure(error, 'NetworkError')) throw error;
      const waitMs = Math.max(backoffMs(BACKOFF, attempt), error instanceof ServerBusy ? error.waitMs : 0);
      await sleep(waitMs, undefined, { signal });
    }
  }
}

/** The server understood the request, and said no. */
export class RequestRefused extends QuaysideError {
  constructor(
    readonly status: number,
    message: string,
  ) {
    const meaning = classifyStatus(status);
    super(
      meaning === 'unauthorized' ? 'AuthenticationFailed' : meaning === 'missing' ? 'NotFound' : 'Unsupported',
      message,
    );
  }
}
