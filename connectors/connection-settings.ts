import { z } from 'zod';
import { durationMs } from '../platform/schemas/duration.js';
import { secret } from '../platform/schemas/secrets.js';

/** The settings that are the same for every server at which Quayside logs in. */

const text = z.string().min(1);

/** This many more jobs may run without a connection, while they prepare or finish writing to the bucket. */
export const TURNS_WITHOUT_CONNECTION = 12;

export const hostSchema = (example: string) =>
  text
    .regex(/^(?![^:]*:[^:]*$)[^\s/@]+$/, `expected only a host name or an IP address, such as ${example}`)
    .describe('Quayside connects to this host name or IP address.');

export const portSchema = z.int('expected a port number').min(1).max(65_535);

/** API replies mask the user name. Logs and errors show it, because the reader must know which account failed. */
export const usernameFor = (sentTo: string[]) =>
  secret(text.describe('Quayside logs in with this user name.'), { sentTo, texts: () => [] });

/** A timeout stays a text after parsing, so that parsed settings can be stored and parsed again. */
export const timeoutSchema = durationMs.in.refine((value) => {
  const ms = durationMs.safeParse(value).data;
  return ms === undefined || (ms >= 10 && ms <= 86_400_000);
}, 'expected a duration between 10ms and 1d');

export const connectionLimitsShape = {
  max_connections: z
    .int()
    .min(1)
    .max(64)
    .default(4)
    .describe(
      'One worker opens at most this many connections to this host and port, for all sources and firehoses ' +
        'together.',
    ),
  stall_timeout: timeoutSchema
    .default('60s')
    .describe(
      'The server may be silent for this long while a request waits for an answer. The value can be from `10ms` ' +
        'to `1d`.',
    ),
};
