import { pino, type Logger } from 'pino';
import { QuaysideError } from '../domain/failures.js';
import { redact } from '../domain/redaction.js';
import { printable } from '../domain/text.js';
import type { Environment } from './settings.js';

export type Log = Logger;
type LogFormat = 'json' | 'text';

const LEVELS = ['debug', 'info', 'warn', 'error', 'silent'];

/** Logs to standard error, without secrets. A message must make sense alone: the text format shows no fields. */
export function createLog(env: Environment, defaultFormat: LogFormat, write = writeToStderr): Log {
  const format = env.QUAYSIDE_LOG_FORMAT || defaultFormat;
  const level = env.QUAYSIDE_LOG_LEVEL || 'info';
  if (!LEVELS.includes(level))
    throw new QuaysideError('BadConfiguration', `QUAYSIDE_LOG_LEVEL must be one of ${LEVELS.join(', ')}.`);
  return pino(
    {
      level,
      base: null,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
    },
    { write: (line) => write(redact(format === 'json' ? line : asText(line))) },
  );
}

function writeToStderr(line: string): void {
  process.stderr.write(line);
}

function asText(line: string): string {
  const { time, level, msg = '' } = JSON.parse(line) as { time: string; level: string; msg?: string };
  return `${time.slice(11, 19)} ${level === 'info' ? '' : `${level}: `}${printable(redact(msg))}\n`;
}
