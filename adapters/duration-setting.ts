import { QuaysideError } from '../domain/failures.js';
import { durationMs } from '../domain/schemas/duration.js';
import type { Settings } from './settings.js';

/** The duration in an environment variable, in milliseconds. */
export function durationSetting({ env }: Settings, name: string, fallback: string): number {
  const { data } = durationMs.safeParse(env[name] ?? fallback);
  if (data === undefined)
    throw new QuaysideError('BadConfiguration', `${name} must be a duration, such as ${fallback}.`);
  return data;
}
