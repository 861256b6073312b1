import { randomUUID } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { basename } from 'node:path';
import { buffer } from 'node:stream/consumers';
import mime from 'mime-types';
import { failureOf, QuaysideError } from '../../domain/failures.js';
import { counted } from '../../domain/quantities.js';
import { wholeLines } from '../../formats/whole-lines.js';
import type { JsonOption } from '../commands/define.js';
import { interruption } from '../interruption.js';
import { ApiCaller } from '../library/api-caller.js';
import { postWithRetries } from '../library/send.js';
import { printResult } from '../output.js';

export interface SendOptions extends JsonOption {
  type?: string;
  filePath?: string;
  idempotencyKey?: string;
}

const NDJSON = 'application/x-ndjson';
const LINES_PER_REQUEST_BYTES = 8_000_000;

/** Lines of JSON may be of any number: they go in several requests, in order. */
export async function send(ids: string, file: string | undefined, options: SendOptions): Promise<void> {
  const path = file === '-' ? undefined : file;
  const type = options.type ?? typeOf(path);
  const isMessages = /json\b/i.test(type);
  const filePath = options.filePath ?? (path && !isMessages ? basename(path) : undefined);
  const key = options.idempotencyKey ?? randomUUID();
  const [caller, source] = [new ApiCaller(), read(path)];
  let [accepted, requests] = [0, 0];
  for await (const body of type === NDJSON ? wholeLines(source, LINES_PER_REQUEST_BYTES) : [await buffer(source)]) {
    const idempotencyKey = requests++ === 0 ? key : `${key}/${requests}`;
    const posting = { body, contentType: type, filePath, idempotencyKey, signal: interruption() };
    accepted += await postWithRetries(caller, ids, posting).catch((error: unknown) => {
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
