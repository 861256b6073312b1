import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { json, text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { fileURLToPath } from 'node:url';
import { failureOf, QuaysideError, type Failure } from '../domain/failures.js';
import { LIMITS, unreadable } from './limits.js';

/**
 * A converter is a module that runs in a process of its own, and prints what a library makes of a partner's file. In a
 * worker's thread, a crash of that library would end the whole worker. So would cancelling the thread during a query of
 * DuckDB's. A converter whose reader has gone ends at its next write.
 */

/** The last line of its standard error is then a `Failure`. */
const FAILURE_STATUS = 6;
/** Any other signal comes from outside, and is not the file's fault. */
const CRASHES = ['SIGABRT', 'SIGBUS', 'SIGFPE', 'SIGILL', 'SIGSEGV', 'SIGTRAP'];

/** What the converter prints. It is whole only if this ends without an error. */
export async function* converted(converter: URL, request: object): AsyncGenerator<Buffer, void> {
  const child = spawn(process.execPath, [`--max-old-space-size=${LIMITS.converterMb}`, fileURLToPath(converter)], {
    // SheetJS reads some dates in the local time zone.
    env: { ...process.env, TZ: 'UTC', NODE_OPTIONS: undefined },
  });
  await once(child, 'spawn');
  const ended = Promise.all([once(child, 'close'), text(child.stderr)]);
  // The exit status tells why the request was not read.
  child.stdin.on('error', () => {}).end(JSON.stringify(request));
  try {
    yield* child.stdout as AsyncIterable<Buffer>;
    const [[status, signal], message] = await ended;
    if (status === FAILURE_STATUS) {
      const failure = JSON.parse(message.split('\n').at(-1)!) as Failure;
      throw new QuaysideError(failure.type, failure.message);
    }
    if (CRASHES.includes(signal as string))
      throw unreadable('it is damaged, or needs too much memory. Ask the partner to send it again, or as CSV.');
    if (status !== 0) throw new Error(`the file's converter stopped (${signal ?? status}): ${message.slice(-1000)}`);
  } finally {
    child.kill('SIGKILL');
    await ended;
  }
}

/** The main function of a converter. */
export async function runConverter(
  convert: (
    request: never,
    print: (chunks: Iterable<string> | AsyncIterable<Buffer>) => Promise<void>,
  ) => Promise<void>,
): Promise<void> {
  // The reader has gone. An orderly exit would wait for DuckDB, and a pipeline for ever.
  process.stdout.on('error', () => process.kill(process.pid, 'SIGKILL'));
  try {
    await convert((await json(process.stdin)) as never, (chunks) => pipeline(chunks, process.stdout, { end: false }));
  } catch (error) {
    if (!(error instanceof QuaysideError)) throw error;
    process.stderr.write(`\n${JSON.stringify(failureOf(error))}`);
    process.exitCode = FAILURE_STATUS;
  }
}
