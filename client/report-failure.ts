import { exitStatusOf, failureOf } from '../domain/failures.js';
import { redact } from '../domain/redaction.js';
import type { Log } from '../platform/log.js';
import { printNotice } from './output.js';

let serverLog: Log | undefined;

/** As Node words it: `EISDIR: illegal operation on a directory, open 'out'`. A worker's error arrives as this text alone. */
const FILE_ERROR = /\b(E[A-Z]+): ([a-z/ -]+), [a-z]+(?: '(.*?)'(?: -> '.*?')?(?=[.\s]|$))?/g;
const FILE_CAUSES: Record<string, string> = {
  EISDIR: 'it is a folder, and a file is needed',
  ENOTDIR: 'a part of its path is a file, not a folder',
  EEXIST: 'a file of that name is in the way',
  ENOENT: 'there is no such file or folder',
  EACCES: 'this user has no permission for it',
  ELOOP: 'its symbolic links form a loop',
};

/** Prints why the process ends, and returns its exit status. */
export function reportFailure(error: unknown): number {
  const failure = failureOf(error);
  const { type } = failure;
  const text = `${type}: ${redact(inPlainWords(failure.message))}`;
  const stack = type === 'Unexpected' && error instanceof Error ? error.stack : undefined;
  if (serverLog?.isLevelEnabled('error')) serverLog.error({ type, stack }, text);
  else printNotice(text.split('\n'));
  return exitStatusOf(failure);
}

/** For a server: even after a crash, the last line must be in the log's format for a log collector. */
export function reportFailuresTo(log: Log): void {
  serverLog = log;
  process.on('uncaughtException', (error) => process.exit(reportFailure(error)));
}

/** The path is added unless the sentence around the error has it. */
function inPlainWords(message: string): string {
  return message.replace(FILE_ERROR, (_, code: string, meaning: string, path: string | undefined, offset: number) => {
    const cause = FILE_CAUSES[code] ?? meaning;
    return path && !message.slice(0, offset).includes(path) ? `${path}: ${cause}` : cause;
  });
}
