import { randomUUID } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { basename } from 'node:path';
import { failureOf, QuaysideError } from '../../domain/failures.js';
import { counted } from '../../domain/text.js';
import { wholeLines } from '../../formats/file-chunks.js';
import { formatOf, mediaTypeOf, NDJSON, type BodyFormat } from '../../formats/firehose/body-format.js';
import { cannotRead } from '../../formats/text-file.js';
import { IN_FOLDER } from '../../jobs/firehose/names.js';
import { interruption } from '../interruption.js';
import { ApiError } from '../library/api-caller.js';
import { postWithRetries } from '../library/send.js';
import { printResult, type JsonOption } from '../output.js';
import { apiCaller } from './call-api.js';

export interface SendOptions extends JsonOption {
  type?: string;
  filePath?: string;
  idempotencyKey?: string;
}

const LINES_PER_REQUEST_BYTES = 8_000_000;

/** NDJSON may be of any size: it is split into several requests, which are sent in order. */
export async function send(ids: string, file: string | undefined, options: SendOptions): Promise<void> {
  const path = file === '-' ? undefined : file;
  const type = options.type ?? (await typeOf(path));
  const format = formatOf(mediaTypeOf(type));
  const filePath = options.filePath ?? (path && !format ? IN_FOLDER + basename(path) : undefined);
  const key = options.idempotencyKey ?? randomUUID();
  const caller = await apiCaller();
  let [accepted, requests] = [0, 0];
  for await (const body of bodiesIn(path, format)) {
    const idempotencyKey = requests++ === 0 ? key : `${key}/${requests}`;
    const posting = { body, contentType: type, filePath, idempotencyKey, signal: interruption() };
    accepted += await postWithRetries(caller, ids, posting).catch((error: unknown) => {
      throw withAdvice(error, accepted, key);
    });
  }
  printResult(options, { accepted }, () => [`Accepted ${counted(accepted, format ? 'message' : 'file')}.`]);
}

function withAdvice(error: unknown, accepted: number, key: string): unknown {
  const mayBeStored = error instanceof ApiError && (error.status ?? 500) >= 500;
  if (accepted === 0 && !mayBeStored) return error;
  const { type, message } = failureOf(error);
  const progress =
    accepted > 0
      ? ` Line numbers in this error start after the first ${counted(accepted, 'message')}, which Quayside accepted.`
      : '';
  return new QuaysideError(
    type,
    `${message}${progress} To send it again without repeating any, add --idempotency-key ${key}.`,
  );
}

async function typeOf(path: string | undefined): Promise<string> {
  if (path === undefined) return 'application/json';
  if (/\.(ndjson|jsonl)$/i.test(path)) return NDJSON;
  return (await import('mime-types')).lookup(path) || 'application/octet-stream';
}

async function* bodiesIn(path: string | undefined, format: BodyFormat | undefined): AsyncGenerator<Buffer> {
  try {
    if (format !== 'ndjson') yield path ? await readFile(path) : Buffer.concat(await process.stdin.toArray());
    else {
      // The stream reads the next request's lines while this one is on its way.
      const source = path ? createReadStream(path, { highWaterMark: LINES_PER_REQUEST_BYTES }) : process.stdin;
      yield* wholeLines(source, LINES_PER_REQUEST_BYTES);
    }
  } catch (error) {
    throw new QuaysideError('BadConfiguration', cannotRead(path ?? 'standard input', error));
  }
}
