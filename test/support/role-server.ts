import { hash, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { signV4 } from 'minio/dist/esm/signing.mjs';
import type { Environment, S3Access } from '../../platform/settings.js';
import { LOOPBACK } from '../../worker/local/ports.js';
import { scratchFolder } from './scratch.js';

interface RoleKeys {
  AccessKeyId: string;
  SecretAccessKey: string;
  Token: string;
}

/** Stands in for AWS's three sources of a role's keys. The keys are real ones, from the STS of the given MinIO. */
export class RoleServer {
  readonly issued: RoleKeys[] = [];
  readonly paths: string[] = [];
  /** The life that it claims for the keys. MinIO's shortest is 15 minutes. */
  lifeMs = 3_600_000;
  isDown = false;
  /** The web identity that it trusts. */
  identity: string = randomUUID();
  private readonly folder = scratchFolder('role');

  private readonly server = createServer((request, response) => {
    void this.answer(request).then(([status, body]) => response.writeHead(status).end(body));
  });

  private constructor(private readonly minio: S3Access) {}

  static async start(minio: S3Access): Promise<RoleServer> {
    const role = new RoleServer(minio);
    writeFileSync(join(role.folder, 'token'), role.identity);
    await once(role.server.listen(0, LOOPBACK), 'listening');
    return role;
  }

  get url(): string {
    return `http://${LOOPBACK}:${(this.server.address() as AddressInfo).port}`;
  }

  /** The variables of a machine with such a role. Each of them keeps the SDK away from Amazon and from `~/.aws`. */
  env(kind: 'container' | 'instance' | 'web identity' | 'none'): Environment {
    return {
      AWS_CONFIG_FILE: join(this.folder, 'absent'),
      AWS_SHARED_CREDENTIALS_FILE: join(this.folder, 'absent'),
      AWS_ENDPOINT_URL: this.url,
      AWS_EC2_METADATA_SERVICE_ENDPOINT: this.url,
      AWS_EC2_METADATA_DISABLED: String(kind !== 'instance'),
      ...(kind === 'container' && { AWS_CONTAINER_CREDENTIALS_FULL_URI: `${this.url}/container` }),
      ...(kind === 'web identity' && {
        AWS_ROLE_ARN: 'arn:aws:iam::000000000000:role/quayside',
        AWS_WEB_IDENTITY_TOKEN_FILE: join(this.folder, 'token'),
      }),
    };
  }

  stop(): void {
    this.server.close().closeAllConnections();
  }

  private async answer(request: IncomingMessage): Promise<[number, string]> {
    const path = request.url ?? '';
    const identity = new URLSearchParams(await text(request)).get('WebIdentityToken');
    this.paths.push(path);
    if (this.isDown) return [503, ''];
    if (path === '/latest/api/token') return [200, 'session'];
    if (path.endsWith('/security-credentials/')) return [200, 'quayside'];
    if (identity && identity !== this.identity)
      return [400, xml({ ErrorResponse: xml({ Error: xml({ Code: 'InvalidIdentityToken', Message: 'Unknown.' }) }) })];
    const { Token, ...keys } = await this.assumeRole();
    const Expiration = new Date(Date.now() + this.lifeMs).toISOString();
    if (!identity) return [200, JSON.stringify({ ...keys, Token, Expiration })];
    const Credentials = xml({ ...keys, SessionToken: Token, Expiration });
    return [
      200,
      xml({ AssumeRoleWithWebIdentityResponse: xml({ AssumeRoleWithWebIdentityResult: xml({ Credentials }) }) }),
    ];
  }

  private async assumeRole(): Promise<RoleKeys> {
    const { endpoint, accessKey, secretKey, region } = this.minio;
    const [body, now] = ['Action=AssumeRole&Version=2011-06-15', new Date()];
    const headers = {
      'content-type': 'application/x-www-form-urlencoded',
      'x-amz-date': now.toISOString().replace(/[-:]|\.\d+/g, ''),
    };
    const signed = {
      protocol: 'http:',
      method: 'POST',
      path: '/',
      headers: { ...headers, host: new URL(endpoint).host },
    };
    const authorization = signV4(signed, accessKey!, secretKey!, region, now, hash('sha256', body), 'sts');
    const reply = await (
      await fetch(endpoint, { method: 'POST', headers: { ...headers, authorization }, body })
    ).text();
    const field = (name: string) => new RegExp(`<${name}>(.*?)<`).exec(reply)![1]!;
    const keys = {
      AccessKeyId: field('AccessKeyId'),
      SecretAccessKey: field('SecretAccessKey'),
      Token: field('SessionToken'),
    };
    this.issued.push(keys);
    return keys;
  }
}

const xml = (fields: Record<string, string>): string =>
  Object.entries(fields)
    .map(([name, value]) => `<${name}>${value}</${name}>`)
    .join('');
