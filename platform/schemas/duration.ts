import ms from 'ms';
import { z } from 'zod';
import { QuaysideError } from '../../domain/failures.js';
import type { Settings } from '../settings.js';

const EXPECTED = 'expected a duration with its unit, such as 30s, 15m, 6h or 90d';

/** Text such as `15m`, read as milliseconds. A bare number is refused: its unit would be a guess. */
export const durationMs = z
  .string(EXPECTED)
  .regex(/^\d+(\.\d+)? ?(ms|s|m|h|d|w|y|(sec|second|min|minute|hour|day|week|year)s?)$/i, EXPECTED)
  .transform((text) => ms(text as ms.StringValue));

/** The duration in an environment variable, in milliseconds. */
export function durationSetting({ env }: Settings, name: string, fallback: string): number {
  const { data } = durationMs.safeParse(env[name] ?? fallback);
  if (data === undefined)
    throw new QuaysideError('BadConfiguration', `${name} must be a duration, such as ${fallback}.`);
  return data;
}
