import { SCHEDULE } from '../domain/events.js';

const UNITS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
] as const;

let serverAheadMs = 0;

/** Ages are told by the server's clock, whatever the viewer's says. */
export function setServerTime(time: string, browserMs: number): void {
  serverAheadMs = Date.parse(time) - browserMs;
}

export const number = (count: number): string => count.toLocaleString('en');
export const amount = (count: number, noun: string): string => `${number(count)} ${noun}${count === 1 ? '' : 's'}`;
export const exactly = (time: string): string => `${time.slice(0, 19).replace('T', ' ')} UTC`;
export const serverTimeOf = (browserMs: number): string => new Date(browserMs + serverAheadMs).toISOString();
export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** `3 h ago` or `in 5 min`. */
export function fromNow(time: string): string {
  const aheadMs = Date.parse(time) - Date.now() - serverAheadMs;
  const [unit, unitMs] = UNITS.find(([name, ms]) => Math.abs(aheadMs) >= (name === 'd' ? 2 * ms : ms)) ?? [];
  const span = unitMs && `${Math.round(Math.abs(aheadMs) / unitMs)} ${unit}`;
  return aheadMs > 2_000 ? `in ${span ?? `${Math.round(aheadMs / 1_000)} s`}` : span ? `${span} ago` : 'just now';
}

export function whoIs(by: string, isInSentence = false): string {
  if (by === SCHEDULE) return 'Quayside';
  if (by === 'admin') return isInSentence ? 'the administrator' : 'The administrator';
  return by.replace(/^user:/, '').replace(/^token:(.*)/s, '$1 (token)');
}

/** A failure's message without its advice for a terminal. */
export const withoutCommands = (message: string): string =>
  message
    .split(/(?<=\.) (?=[A-Z])/)
    .filter((sentence, place) => place === 0 || !sentence.includes('`quayside '))
    .join(' ');
