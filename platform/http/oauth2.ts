import { hash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { request } from 'undici';
import { z } from 'zod';
import { unlessAborted } from '../../domain/concurrency.js';
import { failureOf, isTransient, QuaysideError } from '../../domain/failures.js';
import { hideSecret, hideToken, redact } from '../../domain/redaction.js';
import { httpAgent } from './agent.js';
import { classifyStatus, networkError, USER_AGENT } from './client.js';
import type { OAuth2Settings } from './oauth2-schema.js';

interface Token {
  value: string;
  renewAtMs: number;
}

/** One client's token, which all the runs in this process share. */
interface Slot {
  token?: Token;
  asking?: Promise<Token>;
}

const REPLY_LIMIT_MS = 30_000;
const LONGEST_REPLY_BYTES = 1 << 20;
/** A token is renewed this long before it expires, or for a short one, after three quarters of its life. */
const RENEW_EARLY_MS = 60_000;

const grantSchema = z.object({
  access_token: z.string().regex(/^[!-~]+$/),
  // Some servers send it as text. Without it, the token is used until it is refused.
  expires_in: z.coerce.number().positive().catch(Infinity),
});
const refusalSchema = z.object({ error: z.string(), error_description: z.string().optional().catch(undefined) });

const slots = new LRUCache<string, Slot>({ max: 256 });

/** The access tokens of one run, by OAuth2's client credentials grant. */
export class AccessTokens {
  private readonly slot: Slot;
  /** After a refusal, this run does not ask again. */
  private refusal: unknown;

  /** `whereSet` names the settings in advice. */
  constructor(
    private readonly settings: OAuth2Settings,
    private readonly signal: AbortSignal,
    private readonly whereSet = 'oauth2',
  ) {
    const key = hash('sha256', JSON.stringify(settings));
    slots.set(key, (this.slot = slots.get(key) ?? {}));
  }

  /**
   * Calls `send` with an `Authorization` header. If `isRefused` says that the token has expired or was revoked, it calls it
   * once more with a new one. `isRefused` must then let go of the first reply.
   */
  async authorize<Reply>(
    send: (authorization: string) => Promise<Reply>,
    isRefused: (reply: Reply) => boolean | Promise<boolean>,
  ): Promise<Reply> {
    const token = await this.current();
    const reply = await send(`Bearer ${token}`);
    if (!(await isRefused(reply))) return reply;
    // Another request may have renewed it already.
    if (this.slot.token?.value === token) this.slot.token = undefined;
    return send(`Bearer ${await this.current()}`);
  }

  async current(): Promise<string> {
    const { token } = this.slot;
    const { value } = token && Date.now() < token.renewAtMs ? token : await this.renew();
    hideToken(value);
    return value;
  }

  private async renew(): Promise<Token> {
    if (this.refusal) throw this.refusal;
    const { slot } = this;
    slot.asking ??= askForToken(this.settings, this.whereSet)
      .then((token) => (slot.token = token))
      .finally(() => (slot.asking = undefined));
    try {
      return await unlessAborted(slot.asking, this.signal);
    } catch (error) {
      if (!isTransient(failureOf(error))) this.refusal = error;
      throw error;
    }
  }
}

async function askForToken(settings: OAuth2Settings, whereSet: string): Promise<Token> {
  const { host } = new URL(settings.token_url);
  const askedMs = Date.now();
  const { status, json } = await postForm(settings).catch((error: unknown) => {
    throw networkError(`The token server ${host}`, error);
  });
  const meaning = classifyStatus(status);
  const grant = meaning === 'ok' && grantSchema.safeParse(json).data;
  if (grant) {
    const lifeMs = grant.expires_in * 1000;
    return { value: grant.access_token, renewAtMs: askedMs + lifeMs - Math.min(RENEW_EARLY_MS, lifeMs / 4) };
  }
  const refusal = refusalSchema.safeParse(json).data;
  const reason = redact([refusal?.error, refusal?.error_description].filter(Boolean).join(': '));
  const said = reason && ` (${reason.replace(/\s+/g, ' ').slice(0, 300)})`;
  const answer = `The token server ${host} answered HTTP ${status}${said}`;
  if (meaning === 'busy') throw new QuaysideError('NetworkError', `${answer}.`);
  if (refusal || meaning === 'unauthorized' || status === 400) {
    // A Delta Sharing profile has no `client_auth`.
    const mayBeForm = whereSet.endsWith('oauth2') && refusal?.error !== 'invalid_scope';
    const other =
      settings.client_auth === 'body' ? 'in a header, set client_auth: basic' : 'as form fields, set client_auth: body';
    const hint = mayBeForm ? ` If the server wants the id and the secret ${other}.` : '';
    throw new QuaysideError(
      'AuthenticationFailed',
      `${answer}. Check the client's id, secret and scope in ${whereSet}.${hint}`,
    );
  }
  throw new QuaysideError('BadConfiguration', `${answer}, with no access token. Check the token URL in ${whereSet}.`);
}

/** Follows no redirect, because the secret is for this URL alone. */
async function postForm({ token_url, client_id, client_secret, scope, client_auth }: OAuth2Settings) {
  const isInBody = client_auth === 'body';
  const form = {
    grant_type: 'client_credentials',
    ...(scope && { scope }),
    ...(isInBody && { client_id, client_secret }),
  };
  // RFC 6749 has the pair form-encoded, but many servers do not decode it. So only what decoding would change is encoded.
  const pair = [client_id.replace(/[%+:]/g, encodeURIComponent), client_secret.replace(/[%+]/g, encodeURIComponent)];
  const login = Buffer.from(pair.join(':')).toString('base64');
  [login, pair[1], new URLSearchParams({ s: client_secret }).toString().slice('s='.length)].forEach(hideSecret);
  const headers = {
    ...USER_AGENT,
    accept: 'application/json',
    'content-type': 'application/x-www-form-urlencoded',
    ...(!isInBody && { authorization: `Basic ${login}` }),
  };
  const dispatcher = httpAgent({ replyMs: REPLY_LIMIT_MS });
  const signal = AbortSignal.timeout(REPLY_LIMIT_MS);
  try {
    const sent = { method: 'POST', headers, body: new URLSearchParams(form).toString(), dispatcher, signal };
    const { statusCode: status, body } = await request(token_url, sent);
    let text = '';
    for await (const chunk of body.setEncoding('utf8')) if ((text += String(chunk)).length > LONGEST_REPLY_BYTES) break;
    return { status, json: parseJson(text) };
  } catch (error) {
    throw signal.aborted ? new Error(`no answer in ${REPLY_LIMIT_MS / 1000} s`) : error;
  } finally {
    await dispatcher.destroy();
  }
}

/** The parser's own message could quote a token. */
function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
