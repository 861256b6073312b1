import { MINUTE_MS } from '../../platform/temporal/cron.js';
import { wholeSecond } from './runs.js';

/** One end of a window. */
export interface Bound {
  /** For a column without a time zone: `2027-01-02 22:00:00`. */
  local: string;
  /** With this offset, such as `+01:00:00`, `local` is the exact moment. */
  offset: string;
}

type OffsetsAt = (timesMs: number[]) => Promise<number[]>;

/** Clocks change on a quarter of an hour, and by three hours at most. */
const STEP_MS = 15 * MINUTE_MS;
const STEPS = 13;

/**
 * Local times repeat when the clocks go back, so a bound among them would lose or repeat rows. Such a bound stays at the
 * last second before them, and their rows go with the first run after them. Even the first repeated time will not do:
 * MariaDB takes it for one moment in an index, and for another in a row.
 */
export async function boundAt(timeMs: number, offsetsAt: OffsetsAt): Promise<Bound> {
  const firstMs = (Math.floor(timeMs / STEP_MS) - STEPS) * STEP_MS;
  const nearMs = Array.from({ length: 2 * STEPS + 1 }, (_, step) => firstMs + step * STEP_MS);
  const [offsetMs, ...offsetsMs] = await offsetsAt([timeMs, ...nearMs]);
  const change = nearMs.findIndex((atMs, step) => {
    const backMs = step === 0 ? 0 : offsetsMs[step - 1]! - offsetsMs[step]!;
    return timeMs >= atMs - backMs && timeMs < atMs + backMs;
  });
  const localMs = change < 0 ? timeMs + offsetMs! : nearMs[change]! + offsetsMs[change]! - 1_000;
  return {
    local: new Date(localMs).toISOString().slice(0, 19).replace('T', ' '),
    offset: (localMs < timeMs ? '-' : '+') + new Date(Math.abs(localMs - timeMs)).toISOString().slice(11, 19),
  };
}

/** `since` without an offset is a local time. */
export async function momentOf(since: string, offsetsAt: OffsetsAt): Promise<number> {
  if (/T.*[Z+-]/.test(since)) return wholeSecond(Date.parse(since));
  const localMs = wholeSecond(Date.parse(since.includes('T') ? `${since}Z` : since));
  const [nearMs] = await offsetsAt([localMs]);
  const [offsetMs] = await offsetsAt([localMs - nearMs!]);
  return localMs - offsetMs!;
}
