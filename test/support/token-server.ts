import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { LOOPBACK } from '../../worker/local/ports.js';

/** An OAuth2 server with one client, for the client credentials grant. */
export class TokenServer {
  /** It has every character that form encoding changes. */
  readonly secret = `s+%:/ &=${randomBytes(8).toString('hex')}`;
  readonly requests: { form: Record<string, string>; isBasic: boolean }[] = [];
  readonly issued: string[] = [];
  expiresIn: number | string | undefined = 3600;
  /** Statuses with which the next requests are answered. */
  readonly faults: number[] = [];
  private readonly valid = new Set<string>();

  private readonly server = createServer((request, response) => {
    void this.answer(request).then(([status, body]) => response.writeHead(status).end(JSON.stringify(body)));
  });

  static async start(): Promise<TokenServer> {
    const tokens = new TokenServer();
    await once(tokens.server.listen(0, LOOPBACK), 'listening');
    return tokens;
  }

  /** The settings under `oauth2`. */
  get settings() {
    const token_url = `http://${LOOPBACK}:${(this.server.address() as AddressInfo).port}/token`;
    return { token_url, client_id: 'urn:quayside', client_secret: this.secret, scope: 'read write' };
  }

  accepts(authorization: string | undefined): boolean {
    return this.valid.has(authorization ?? '');
  }

  revokeAll(): void {
    this.valid.clear();
  }

  stop(): void {
    this.server.close().closeAllConnections();
  }

  private async answer(request: IncomingMessage): Promise<[number, object]> {
    const form = Object.fromEntries(new URLSearchParams(await text(request)));
    const basic = /^Basic (.*)/.exec(request.headers.authorization ?? '')?.[1];
    const [, ...pair] = /^(.*?):(.*)$/.exec(Buffer.from(basic ?? '', 'base64').toString()) ?? [];
    const decoded = pair.map((part) => decodeURIComponent(part.replaceAll('+', ' ')));
    const [id, secret] = basic ? decoded : [form.client_id, form.client_secret];
    this.requests.push({ form, isBasic: basic !== undefined });
    if (this.faults.length > 0) return [this.faults.shift()!, {}];
    // It quotes the secret, as a careless server would.
    if (id !== this.settings.client_id || secret !== this.secret)
      return [401, { error: 'invalid_client', error_description: `No client has ${secret} (${basic})` }];
    const token = `access-${randomBytes(16).toString('hex')}`;
    this.issued.push(token);
    this.valid.add(`Bearer ${token}`);
    return [200, { access_token: token, token_type: 'Bearer', expires_in: this.expiresIn }];
  }
}
