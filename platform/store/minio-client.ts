import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { createRequire } from 'node:module';
import type * as Minio from 'minio';
import { LARGE_READS } from '../http/large-reads.js';
import type { StoreSettings } from '../settings.js';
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

/** minio-js with what it lacks: a deadline on silent sockets, and bodies that stream without being hashed first. */
export function createMinioClient(settings: StoreSettings): Minio.Client {
  const url = new URL(settings.endpoint);
  const protocol = url.protocol === 'https:' ? https : http;
  const request = (options: http.RequestOptions, onResponse?: (response: http.IncomingMessage) => void) => {
    signForTrailer(options, settings);
    const outgoing = protocol.request({ ...options, timeout: SILENCE_LIMIT_MS }, onResponse);
    // minio-js throws for these without reading the reply, which would hold its socket.
    outgoing.on('response', (response) => UNREAD_STATUSES.includes(response.statusCode ?? 0) && response.resume());
    return outgoing.on('timeout', () => outgoing.destroy(new Error(`no answer for ${SILENCE_LIMIT_MS / 1000} s`)));
  };
  const client = new Client({
    endPoint: url.hostname.replace(/^\[|\]$/g, ''),
    port: url.port ? Number(url.port) : undefined,
    useSSL: protocol === https,
    accessKey: settings.accessKey,
    secretKey: settings.secretKey,
    region: settings.region,
    transport: { request: request as typeof http.request },
    transportAgent: new protocol.Agent({ keepAlive: true, timeout: 15_000, ...LARGE_READS }),
    retryOptions: { disableRetry: true },
  });
  client.enableSHA256 = false;
  return client;
}

/** A body that ends in a checksum must be announced in the signature, which minio-js has no option for. */
function signForTrailer(options: http.RequestOptions, { accessKey, secretKey, region }: StoreSettings): void {
  const headers = options.headers as Record<string, string>;
  if (!headers[TRAILER_HEADER]) return;
  const [now, payload] = [new Date(), 'STREAMING-UNSIGNED-PAYLOAD-TRAILER'];
  headers['x-amz-date'] = now.toISOString().replace(/[-:]|\.\d+/g, '');
  headers['x-amz-content-sha256'] = payload;
  headers.authorization = signV4(options, accessKey, secretKey, region, now, payload);
}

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
export async function hasManyDrives({ endpoint }: StoreSettings, signal?: AbortSignal): Promise<boolean> {
  const url = new URL('/minio/health/cluster', endpoint);
  const options = { method: 'HEAD', agent: false, signal, timeout: SILENCE_LIMIT_MS };
  const outgoing = (url.protocol === 'https:' ? https : http).request(url, options).end();
  outgoing.on('timeout', () => outgoing.destroy(new Error(`no answer for ${SILENCE_LIMIT_MS / 1000} s`)));
  const [{ statusCode = 0, headers }] = (await once(outgoing, 'response')) as [http.IncomingMessage];
  outgoing.destroy();
  const quorum = headers['x-minio-write-quorum'];
  if (!quorum && statusCode >= 502) throw new Error(`its health route answered ${statusCode}`);
  return Number(quorum) > 1;
}
