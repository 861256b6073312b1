import { randomUUID } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { basename } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import mime from 'mime-types';
import { backoffMs } from '../../domain/backoff.js';
import { failureOf, isFailure, QuaysideError } from '../../domain/failures.js';
import { counted } from '../../domain/quantities.js';
import { wholeLines } from '../../formats/firehose/whole-lines.js';
import type { JsonOption } from '../commands/define.js';
import { interruption } from '../interruption.js';
import { printResult } from '../output.js';
import { callApi, type ApiRequest } from './call-api.js';

export interface SendOptions extends JsonOption {
  type?: string;
  filePath?: string;
  idempotencyKey?: string;
}

const NDJSON = 'application/x-ndjson';
const LINES_PER_REQUEST_BYTES = 8_000_000;
const RETRY = { attempts: 6, baseDelayMs: 500, maxDelayMs: 8_000 };

/** Lines of JSON may be of any number: they go in several requests, in order. */
export async function send(ids: string, file: string | undefined, options: SendOptions): Promise<void> {
  const path = file === '-' ? undefined : file;
  const type = options.type ?? typeOf(path);
  const isMessages = /json\b/i.test(type);
  const filePath = options.filePath ?? (path && !isMessages ? basename(path) : undefined);
  const key = options.idempotencyKey ?? randomUUID();
  const source = read(path);
  let [accepted, requests] = [0, 0];
  for await (const body of type === NDJSON ? wholeLines(source, LINES_PER_REQUEST_BYTES) : [await buffer(source)]) {
    const headers = {
      'content-type': type,
      'idempotency-key': requests++ === 0 ? key : `${key}/${requests}`,
      ...(filePath && { 'file-path': Buffer.from(filePath).toString('latin1') }),
    };
    accepted += await post(ids, { body, headers }).catch((error: unknown) => {
      const { type: cause, message } = failureOf(error);
      const progress = ` Lines count from after the first ${counted(accepted, 'message')}, which were accepted. To send the file again without repeating them, add --idempotency-key ${key}.`;
      throw new QuaysideError(cause, message + (accepted > 0 ? progress : ''));
    });
  }
  printResult(options, { accepted }, () => [`Accepted ${counted(accepted, isMessages ? 'message' : 'file')}.`]);
}

function typeOf(path: string | undefined): string {
  if (path === undefined) return 'application/json';
  return /\.(ndjson|jsonl)$/i.test(path) ? NDJSON : mime.lookup(path) || 'application/octet-stream';
}

async function* read(path: string | undefined): AsyncGenerator<Buffer> {
  try {
    yield* path === undefined ? process.stdin : createReadStream(path, { highWaterMark: 1 << 20 });
  } catch (error) {
    throw new QuaysideError('BadConfiguration', `Cannot read ${path}: ${failureOf(error).message}`);
  }
}

async function post(ids: string, request: ApiRequest): Promise<number> {
  for (let attempt = 1; ; attempt++) {
    try {
      return (
        await callApi<{ accepted: number }>('POST', `/v1/webhook?firehose-ids=${encodeURIComponent(ids)}`, request)
      ).accepted;
    } catch (error) {
      if (attempt === RETRY.attempts || !isFailure(error, 'StoreUnavailable')) throw error;
      await sleep(backoffMs(RETRY, attempt), undefined, { signal: interruption() });
    }
  }
}
