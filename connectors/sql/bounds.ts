import { wholeSecond } from './runs.js';

/** One end of a window. */
export interface Bound {
  /** For a column without a time zone: `2027-01-02 22:00:00`. */
  local: string;
  /** With this offset, such as `+01:00:00`, `local` is the exact moment. */
  offset: string;
}

type OffsetsAt = (timesMs: number[]) => Promise<number[]>;

/** Clocks change by less than this, and no more than once in twice that time. */
const NEAR_MS = 4 * 3_600_000;

/**
 * Local times repeat when the clocks go back, so a bound among them would lose or repeat rows. Such a bound stays at the
 * last second before them, and their rows go with the first run after them. Even the first repeated time will not do:
 * MariaDB takes it for one moment in an index, and for another in a row.
 */
export async function boundAt(timeMs: number, offsetsAt: OffsetsAt): Promise<Bound> {
  const [offsetMs, before, after] = await offsetsAt([timeMs, timeMs - NEAR_MS, timeMs + NEAR_MS]);
  const backMs = before! - after!;
  const changeMs = backMs > 0 ? await changeNear(timeMs, after!, offsetsAt) : Infinity;
  const isRepeated = timeMs >= changeMs - backMs && timeMs < changeMs + backMs;
  const localMs = isRepeated ? changeMs + after! - 1_000 : timeMs + offsetMs!;
  return {
    local: new Date(localMs).toISOString().slice(0, 19).replace('T', ' '),
    offset: (localMs < timeMs ? '-' : '+') + new Date(Math.abs(localMs - timeMs)).toISOString().slice(11, 19),
  };
}

/** The first second that has the offset `afterMs`. */
async function changeNear(timeMs: number, afterMs: number, offsetsAt: OffsetsAt): Promise<number> {
  let [earlyMs, lateMs] = [wholeSecond(timeMs - NEAR_MS), wholeSecond(timeMs + NEAR_MS)];
  while (lateMs - earlyMs > 1_000) {
    const middleMs = wholeSecond((earlyMs + lateMs) / 2);
    if ((await offsetsAt([middleMs]))[0] === afterMs) lateMs = middleMs;
    else earlyMs = middleMs;
  }
  return lateMs;
}

/** `since` without an offset is a local time. */
export async function momentOf(since: string, offsetsAt: OffsetsAt): Promise<number> {
  if (/T.*[Z+-]/.test(since)) return wholeSecond(Date.parse(since));
  const localMs = wholeSecond(Date.parse(since.includes('T') ? `${since}Z` : since));
  const [nearMs] = await offsetsAt([localMs]);
  const [offsetMs] = await offsetsAt([localMs - nearMs!]);
  return localMs - offsetMs!;
}
