import { DateTime } from 'luxon';

export const PERIODS = ['1m', '1h', '2h', '3h', '4h', '6h', '8h', '12h', '1d'] as const;
type Period = (typeof PERIODS)[number];

/** From `startMs` up to but not including `endMs`. */
export interface Window {
  startMs: number;
  endMs: number;
}

const MINUTE_MS = 60_000;

const LABEL = { locale: 'en-US' };

/** Windows follow the wall clock, so one that holds a daylight-saving change is shorter or longer than its period. */
export function windowAt(timeMs: number, period: Period, zone: string): Window {
  if (period === '1m') {
    const startMs = Math.floor(timeMs / MINUTE_MS) * MINUTE_MS;
    return { startMs, endMs: startMs + MINUTE_MS };
  }
  const hours = period === '1d' ? 24 : Number.parseInt(period);
  const today = DateTime.fromMillis(timeMs, { zone }).setZone('utc', { keepLocalTime: true });
  const bounds = [-1, 0, 1].flatMap((days) => boundsOfDay(today.plus({ days }), hours, zone));
  return {
    startMs: Math.max(...bounds.filter((bound) => bound <= timeMs)),
    endMs: Math.min(...bounds.filter((bound) => bound > timeMs)),
  };
}

/** An hour that the clock shows twice starts two hourly windows, but only one longer window. */
function boundsOfDay({ year, month, day }: DateTime, hours: number, zone: string): number[] {
  return Array.from({ length: 24 / hours }, (_, index) => {
    const wallTime = DateTime.fromObject({ year, month, day, hour: index * hours }, { zone });
    const instants = wallTime.getPossibleOffsets().map((instant) => instant.toMillis());
    return hours === 1 ? instants : Math.min(...instants);
  }).flat();
}

/** Such as `2023-01-01_00:00-2023-01-02_00:00`. */
export function windowLabel({ startMs, endMs }: Window, zone: string): string {
  return [startMs, endMs].map((ms) => DateTime.fromMillis(ms, { zone }).toFormat('yyyy-MM-dd_HH:mm', LABEL)).join('-');
}
