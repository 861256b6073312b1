import { setMaxListeners } from 'node:events';
import type { IncomingMessage } from 'node:http';
import type { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from 'minio';
import { backoffMs } from '../../domain/backoff.js';
import { failureOf, isFailure, QuaysideError, type FailureType } from '../../domain/failures.js';
import { PartnerWatch } from '../../platform/partner-watch.js';
import { durationMs } from '../../platform/schemas/duration.js';
import {
  abortedBy,
  closeMinioClient,
  createMinioClient,
  isRefusal,
  s3CodeOf,
} from '../../platform/store/minio-client.js';
import type { SessionOptions } from '../contracts/place.js';
import { addressOf, endpointOf, REGION, type Bucket } from './schema.js';

export interface Request {
  method: 'GET' | 'HEAD' | 'PUT' | 'POST' | 'DELETE';
  key?: string;
  query?: string;
  headers?: Record<string, string | undefined>;
  body?: Buffer | string | Readable;
  /** Ends this request and its reply. It must follow the session's own signal. */
  signal?: AbortSignal;
}

const TRIES = 3;
const RETRY_BACKOFF = { baseDelayMs: 100, maxDelayMs: 1_000 };
/** A page of a thousand keys, each of the greatest length and fully encoded, is a quarter of this. */
const LONGEST_REPLY_BYTES = 16 << 20;
const REFUSED_KEYS =
  /^(InvalidAccessKeyId|SignatureDoesNotMatch|ExpiredToken|InvalidToken|InvalidSecurity|TokenRefreshRequired|XMinioAccessKeyDisabled|Unauthorized)/;
const WRONG_REGION =
  /^(AuthorizationHeaderMalformed|PermanentRedirect|MovedPermanently|TemporaryRedirect|InvalidRegion|IllegalLocationConstraint)/;

export const hasCode = (error: unknown, ...codes: string[]): boolean => codes.includes(s3CodeOf(error) ?? '');
export const isMissing = (error: unknown): boolean => hasCode(error, 'NoSuchKey', 'NotFound');

/** The region that a refusal says the bucket is in. */
export function regionNamedBy(error: unknown): string | undefined {
  if (!WRONG_REGION.test(s3CodeOf(error) ?? '')) return undefined;
  const { region, amzBucketRegion, message } = error as Partial<Record<string, string>>;
  const named = amzBucketRegion ?? /expecting (?:'|&#39;)([\w-]+)/.exec(message ?? '')?.[1] ?? region;
  return named && REGION.test(named) ? named : undefined;
}

/** One session's requests to a partner's bucket, and what their errors mean. */
export class Requests {
  readonly address: string;
  readonly signal: AbortSignal;
  private readonly life = new AbortController();
  private readonly client: Client;
  private readonly partner: PartnerWatch;
  private readonly silenceMs: number;
  private lastStatus = 0;
  private readonly abort = (): void => this.life.abort(this.options.signal?.reason);

  constructor(
    readonly settings: Bucket,
    readonly region: string,
    private readonly options: SessionOptions,
  ) {
    const { credentials, access_key: accessKey = '', secret_key: secretKey = '', stall_timeout } = settings;
    const login = credentials ? { credentials } : { accessKey, secretKey };
    this.silenceMs = durationMs.parse(stall_timeout);
    this.client = createMinioClient(
      { endpoint: endpointOf(settings, region), region, ...login },
      { silenceMs: this.silenceMs, onStatus: (status) => (this.lastStatus = status) },
    );
    this.address = addressOf(settings);
    this.partner = PartnerWatch.of(this.address);
    this.signal = this.life.signal;
    setMaxListeners(0, this.signal);
    if (options.signal?.aborted) this.abort();
    options.signal?.addEventListener('abort', this.abort);
  }

  close(): void {
    this.options.signal?.removeEventListener('abort', this.abort);
    this.life.abort(new QuaysideError('NetworkError', `The session with ${this.address} is closed.`));
    closeMinioClient(this.client);
  }

  /** Runs `work` with a signal that ends whatever requests it leaves behind. */
  async scoped<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const scope = new AbortController();
    const abort = (): void => scope.abort(this.signal.reason);
    this.signal.throwIfAborted();
    this.signal.addEventListener('abort', abort);
    setMaxListeners(0, scope.signal);
    try {
      return await work(scope.signal);
    } catch (error) {
      scope.abort(error);
      throw error;
    } finally {
      this.signal.removeEventListener('abort', abort);
    }
  }

  /** Sends a request once. It rejects with the client's own error, which the caller passes to `explain`. */
  async sendOnce({ method, key, query, headers, body = '', signal = this.signal }: Request): Promise<IncomingMessage> {
    const { trace } = this.options;
    signal.throwIfAborted();
    const target = {
      method,
      bucketName: this.settings.bucket,
      objectName: key,
      query,
      headers: headers as Record<string, string>,
    };
    const line = trace && `${method} ${JSON.stringify(key ?? '')} ${query ?? headers?.range ?? ''}`;
    try {
      const reply = await abortedBy(this.client, signal).makeRequestStreamAsync(
        target,
        body,
        '',
        [200, 204, 206],
        this.region,
      );
      trace?.(`${line}: ${reply.statusCode}`);
      // Without a listener, the end of a reply that nobody reads would be an uncaught error.
      return reply.on('error', () => {}).prependListener('timeout', () => reply.destroy(this.stalled()));
    } catch (error) {
      trace?.(`${line}: ${s3CodeOf(error) ?? failureOf(error).message}`);
      throw error;
    }
  }

  /** For a request that may be repeated. A busy store, or a connection that it had just closed, is tried again. */
  async send(request: Request): Promise<IncomingMessage> {
    for (let tries = 1; ; tries++) {
      try {
        return await this.sendOnce(request);
      } catch (error) {
        const { signal = this.signal } = request;
        if (tries === TRIES || signal.aborted || !isFailure(this.explain(error, ''), 'NetworkError')) throw error;
        await sleep(backoffMs(RETRY_BACKOFF, tries), undefined, { signal });
      }
    }
  }

  /** The text of a reply, which is short unless the server is not what it should be. */
  async read(reply: IncomingMessage): Promise<string> {
    const chunks: Buffer[] = [];
    let bytes = 0;
    for await (const chunk of reply as AsyncIterable<Buffer>) {
      if ((bytes += chunk.length) > LONGEST_REPLY_BYTES) throw this.notS3();
      chunks.push(chunk);
    }
    this.heard();
    return Buffer.concat(chunks).toString();
  }

  /** The server has taken or given data. */
  heard(): void {
    this.partner.heard();
    this.options.onProgress?.();
  }

  notS3(): QuaysideError {
    return new QuaysideError(
      'Unsupported',
      `${this.address} does not answer as an S3 server does. Check endpoint: it must be the address of the API, and not of a web console.`,
    );
  }

  /** For a refusal that names no S3 error, while only one request is under way. */
  notS3Refusal(): QuaysideError {
    const advice =
      this.lastStatus === 400 && this.settings.endpoint?.startsWith('http:')
        ? 'The server may need TLS: write https:// in endpoint'
        : 'Check endpoint and bucket';
    return new QuaysideError(
      'BadConfiguration',
      `${this.address} answered HTTP ${this.lastStatus}, and not as an S3 server does. ${advice}.`,
    );
  }

  /** `action` completes "refused to". */
  explain(error: unknown, action: string): unknown {
    if (this.signal.aborted) return this.signal.reason;
    if (error instanceof QuaysideError) return error;
    const failure = (type: FailureType, text: string) => new QuaysideError(type, `${this.address} ${text}`);
    const code = s3CodeOf(error) ?? '';
    const cause = failureOf(error)
      .message.replace(/^.*Retryable HTTP status:/, 'HTTP')
      .slice(0, 300);
    if (REFUSED_KEYS.test(code)) {
      const keys = this.settings.credentials ? 'the role of this worker' : 'access_key and secret_key';
      return failure('AuthenticationFailed', `refused the login (${code}). Check ${keys}.`);
    }
    if (code === 'NoSuchBucket')
      return failure('DirectoryNotFound', 'does not exist: the server has no such bucket. Check bucket.');
    if (code === 'RequestTimeTooSkewed')
      return failure('Unsupported', "says that this machine's clock is wrong. Set the clock.");
    if (WRONG_REGION.test(code)) {
      const named = regionNamedBy(error);
      const advice = named && named !== this.region ? `Set region: ${named}.` : `Check region and endpoint (${cause}).`;
      return failure('BadConfiguration', `is not in the region ${this.region}. ${advice}`);
    }
    if (isRefusal(error))
      return failure(
        'FileRefused',
        `refused to ${action}: ${cause.replace(/^S3Error$|\.$/, '') || 'no reason given'}${code && ` (${code})`}.`,
      );
    if (/SSL routines.*(wrong version number|packet length too long)/.test(cause))
      return failure(
        'BadConfiguration',
        'does not speak TLS. Check the port in endpoint, or write http:// if the server has no TLS.',
      );
    if (cause.startsWith('no answer for')) return this.stalled();
    return new QuaysideError('NetworkError', `${this.address}: ${cause}`);
  }

  private stalled(): QuaysideError {
    const message = `${this.address} answered nothing for ${this.silenceMs / 1000} s. If this keeps happening, raise stall_timeout.`;
    this.partner.stalled(message);
    return new QuaysideError('Stalled', message);
  }
}
