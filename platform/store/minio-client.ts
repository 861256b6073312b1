import type http from 'node:http';
import { createRequire } from 'node:module';
import { Readable } from 'node:stream';
import type * as Minio from 'minio';
import { untrustedCertificate } from '../authorities.js';
import { nodeAgent, nodeRequest, nodeResponse } from '../http/node-request.js';
import { addressIn, hostAndPort, proxyFor, proxyForOwnServer, type Address } from '../http/proxy.js';
import type { S3Access } from '../settings.js';
import type { Keys } from './aws-credentials.js';
import { TRAILER_HEADER } from './checksums.js';

// Its CommonJS build loads in a third of the time, and every command that reads the bucket waits for it.
const require = createRequire(import.meta.url);
const { Client, S3Error } = require('minio') as typeof Minio;
const { signV4 } = require('minio/dist/main/signing.js') as {
  signV4: (request: object, accessKey: string, secretKey: string, region: string, at: Date, payload: string) => string;
};

const SILENCE_LIMIT_MS = 60_000;
const UNREAD_STATUSES = [408, 429, 499, 500, 502, 503, 504, 520];
const PASSING_S3_ERRORS =
  /^(SlowDown|InternalError|ServiceUnavailable|RequestTimeout|IncompleteBody|BadDigest|XAmzContentChecksumMismatch|OperationAborted|ConditionalRequestConflict|XMinioServerNotInitialized|XMinioStorageFull)/;
const STALE_KEYS = /^(ExpiredToken|InvalidToken|TokenRefreshRequired|InvalidAccessKeyId)/;

type Send = Minio.Client['makeRequestStreamAsync'];

/**
 * minio-js with what it lacks: the proxy, the private authority, keys that are renewed, a deadline on silent sockets, and
 * bodies that stream without being hashed first. `route` chooses the proxy for each request. `onStatus` gets each reply's HTTP
 * status, which minio-js leaves out of its errors.
 */
export function createMinioClient(
  access: S3Access,
  { route = proxyFor, silenceMs = SILENCE_LIMIT_MS, onStatus = (_status: number) => {} } = {},
): Minio.Client {
  const url = new URL(access.endpoint);
  const isSecure = url.protocol === 'https:';
  let keys: Keys = access.credentials ? { accessKey: 'none yet', secretKey: 'none yet' } : access;

  const request = (options: http.RequestOptions, onResponse?: (response: http.IncomingMessage) => void) => {
    signForTrailer(options, keys, access.region);
    // Amazon's host depends on the bucket.
    const origin = options.host === url.hostname ? url : new URL(`${url.protocol}//${hostAndPort(options as Address)}`);
    const outgoing = nodeRequest(origin, route(origin), { ...options, timeout: silenceMs }, onResponse);
    outgoing.on('response', ({ statusCode = 0 }) => onStatus(statusCode));
    // minio-js throws for these without reading the reply, which would hold its socket.
    outgoing.on('response', (response) => UNREAD_STATUSES.includes(response.statusCode ?? 0) && response.resume());
    // After it has refused a write, MinIO drops the connection without saying so, and the next request would get no reply.
    outgoing.on('response', ({ statusCode = 0 }) => {
      if (options.method === 'PUT' && statusCode >= 300) outgoing.shouldKeepAlive = false;
    });
    return outgoing.on('timeout', () => outgoing.destroy(new Error(`no answer for ${silenceMs / 1000} s`)));
  };
  const { host: endPoint, port } = addressIn(url);
  const client = new Client({
    endPoint,
    port,
    useSSL: isSecure,
    accessKey: keys.accessKey,
    secretKey: keys.secretKey,
    region: access.region,
    transport: { request: request as typeof http.request },
    transportAgent: nodeAgent(isSecure),
    retryOptions: { disableRetry: true },
  });
  client.enableSHA256 = false;

  function send(this: Minio.Client, ...args: Parameters<Send>): ReturnType<Send> {
    return Client.prototype.makeRequestStreamAsync.apply(this, args).catch((error: unknown) => {
      throw untrustedCertificate(error, url.host) ?? error;
    });
  }
  async function sendWithRole(this: Minio.Client, ...args: Parameters<Send>): ReturnType<Send> {
    const { awsKeys } = await import('./aws-credentials.js');
    const sendWith = (current: Keys) => send.apply(Object.assign(this, (keys = current)), args);
    const used = await awsKeys();
    return sendWith(used).catch(async (error: unknown) => {
      if (!STALE_KEYS.test(s3CodeOf(error) ?? '')) throw error;
      const renewed = await awsKeys(used);
      if (renewed.accessKey === used.accessKey) throw error;
      // A stream cannot be sent twice, so the caller's retry must do it.
      if (args[1] instanceof Readable) throw new Error('its credentials expired, and have been renewed');
      return sendWith(renewed);
    });
  }
  // Every call of minio-js ends in this method.
  client.makeRequestStreamAsync = access.credentials ? sendWithRole : send;
  return client;
}

/** A body that ends in a checksum must be announced in the signature, which minio-js has no option for. */
function signForTrailer(options: http.RequestOptions, keys: Keys, region: string): void {
  const headers = options.headers as Record<string, string>;
  if (!headers[TRAILER_HEADER]) return;
  const [now, payload] = [new Date(), 'STREAMING-UNSIGNED-PAYLOAD-TRAILER'];
  if (keys.sessionToken) headers['x-amz-security-token'] = keys.sessionToken;
  headers['x-amz-date'] = now.toISOString().replace(/[-:]|\.\d+/g, '');
  headers['x-amz-content-sha256'] = payload;
  headers.authorization = signV4(options, keys.accessKey, keys.secretKey, region, now, payload);
}

export const closeMinioClient = (client: Minio.Client): void =>
  (client as unknown as { transportAgent: http.Agent }).transportAgent.destroy();

/** The same client, whose requests `signal` ends even while they wait for an answer. */
export const abortedBy = (client: Minio.Client, signal: AbortSignal): Minio.Client =>
  Object.create(client, { reqOptions: { value: { signal } } }) as Minio.Client;

export const s3Error = (code: string, message: string): Error => Object.assign(new S3Error(message), { code });

export const s3CodeOf = (error: unknown): string | undefined => (error instanceof S3Error ? error.code : undefined);

/** Whether the store understood the request and said no, as opposed to being away or overloaded. */
export function isRefusal(error: unknown): boolean {
  // The statuses of an overloaded store never become an `S3Error`, so one without a code is a refused HEAD.
  return error instanceof S3Error && !PASSING_S3_ERRORS.test(error.code ?? '');
}

/** Whether the store is a MinIO that spreads each object over several drives. Its health route says so to anybody. */
export async function hasManyDrives({ endpoint }: S3Access, signal?: AbortSignal): Promise<boolean> {
  const url = new URL('/minio/health/cluster', endpoint);
  const options = { method: 'HEAD', signal, timeout: SILENCE_LIMIT_MS };
  const { statusCode = 0, headers } = (await nodeResponse(url, proxyForOwnServer(url), options)).resume();
  const quorum = headers['x-minio-write-quorum'];
  if (!quorum && statusCode >= 502) throw new Error(`its health route answered ${statusCode}`);
  return Number(quorum) > 1;
}
