import type { Log } from '../adapters/log.js';
import { exitStatusOf, failureOf } from '../domain/failures.js';
import { printable } from '../domain/printable.js';
import { redact } from '../domain/redaction.js';

let serverLog: Log | undefined;

/** Tells why the process ends, and returns its exit status. */
export function reportFailure(error: unknown): number {
  const failure = failureOf(error);
  const { type } = failure;
  const text = `${type}: ${redact(failure.message)}`;
  const stack = type === 'Unexpected' && error instanceof Error ? error.stack : undefined;
  if (serverLog?.isLevelEnabled('error')) serverLog.error({ type, stack }, text);
  else process.stderr.write(`${text.split('\n').map(printable).join('\n')}\n`);
  return exitStatusOf(failure);
}

/** For a server: whatever collects its log must be able to read its last line too, even after a crash. */
export function reportFailuresTo(log: Log): void {
  serverLog = log;
  process.on('uncaughtException', (error) => process.exit(reportFailure(error)));
}
