import { ServiceError } from '@temporalio/client';
import type { FastifyError, FastifyReply, FastifyRequest } from 'fastify';
import { z } from 'zod';
import { failureOf, type FailureType } from '../domain/failures.js';
import { redact } from '../domain/redaction.js';
import { TooLarge } from '../jobs/firehose/intake/intake.js';
import type { Log } from '../platform/log.js';

export const errorSchema = z.object({ error: z.string(), message: z.string() }).describe('What went wrong.');

const HTTP_CODES = {
  400: 'BadRequest',
  401: 'Unauthorized',
  403: 'Forbidden',
  404: 'NotFound',
  408: 'RequestTimeout',
  413: 'TooLarge',
  415: 'UnsupportedMediaType',
  429: 'Overloaded',
  503: 'Unavailable',
};
type RefusalStatus = keyof typeof HTTP_CODES;

/** 502 means that the partner's server caused the failure. */
const STATUS_OF: Partial<Record<FailureType, number>> = {
  BadConfiguration: 400,
  BadData: 400,
  NotFound: 404,
  AlreadyRunning: 409,
  AuthenticationFailed: 502,
  HostKeyMismatch: 502,
  CertificateNotTrusted: 502,
  ProxyRefused: 502,
  FileRefused: 502,
  Unsupported: 502,
  NetworkError: 502,
  Stalled: 502,
  StoreUnavailable: 503,
  StoreRefused: 503,
  NotRunning: 503,
  Cancelled: 503,
};

const LOG_EVERY_MS = 1_000;

/** An error at the HTTP level. Routes throw this or a `QuaysideError`. */
export class HttpError extends Error {
  constructor(
    readonly statusCode: RefusalStatus,
    message: string,
  ) {
    super(message);
  }
}

/** Answers every error as `{ error, message }`. */
export function errorHandler(log: Log) {
  let loggedMs = 0;
  return (error: FastifyError, request: FastifyRequest, reply: FastifyReply): void => {
    const { status, code, message } = describe(error);
    // Logging is rate-limited, because every request fails in the same way when the bucket is down.
    if (status >= 500 && status !== 502 && Date.now() - loggedMs > LOG_EVERY_MS) {
      loggedMs = Date.now();
      log.error({ stack: status === 500 ? error.stack : undefined }, `${request.routeOptions.url}: ${message}`);
    }
    if (status === 401) reply.header('www-authenticate', 'Bearer');
    if (status === 408) reply.header('connection', 'close');
    if (status === 429 || status === 503) reply.header('retry-after', status === 429 ? '1' : '5');
    void reply.code(status).send({ error: code, message: redact(message) });
  };
}

function describe(error: FastifyError | TooLarge): { status: number; code: string; message: string } {
  const { type, message } = failureOf(error);
  if (error instanceof TooLarge) return { status: 413, code: HTTP_CODES[413], message };
  if (error instanceof ServiceError) return { status: 503, code: HTTP_CODES[503], message: `Temporal: ${message}` };
  const status = error.statusCode;
  if (type !== 'Unexpected' || status === undefined) return { status: STATUS_OF[type] ?? 500, code: type, message };
  return { status, code: HTTP_CODES[status as RefusalStatus] ?? (status < 500 ? HTTP_CODES[400] : type), message };
}
