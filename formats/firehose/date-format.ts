import { DATE_SEPARATOR, DATE_TOKEN } from '../values/dates.js';
import { Moment, Zone } from './moment.js';

const LONGEST_DATE_FORMAT = 40;
const PARTS = ['YYYY', 'YY', 'MM', 'DD', 'HH', 'mm', 'ss', 'SSS'];
const FIRST_OF_TIME = PARTS.indexOf('HH');
const ZERO = 0x30;

export function dateFormatFault(format: string): string | undefined {
  const tokens: string[] = format.match(DATE_TOKEN) ?? [];
  const isKnown = tokens.every((token) => PARTS.includes(token) || DATE_SEPARATOR.test(token));
  const parts = tokens.filter((token) => PARTS.includes(token));
  // MMMM and HH:MM are mistakes that would otherwise give a wrong date.
  const isSound = parts.length > 0 && new Set(parts).size === parts.length && !/HH\W?MM|mm\W?DD|DD\W?mm/.test(format);
  return isKnown && isSound && format.length <= LONGEST_DATE_FORMAT
    ? undefined
    : 'expected a date format of YYYY or YY, MM, DD, HH, mm, ss and SSS, such as DD/MM/YYYY HH:mm';
}

/** Writes a moment in a format such as `DD/MM/YYYY`. The text is as long as the format. */
export class DateFormat {
  private readonly template: Buffer;
  /** Three numbers for each part: which one it is, and where it starts and ends. */
  private readonly slots: number[] = [];
  private readonly values = new Int32Array(PARTS.length);
  private readonly needsDate: boolean;
  private readonly zone: Zone;

  constructor(format: string, timezone: string) {
    this.template = Buffer.from(format);
    for (const { 0: token, index } of format.matchAll(DATE_TOKEN))
      if (PARTS.includes(token)) this.slots.push(PARTS.indexOf(token), index, index + token.length);
    this.needsDate = PARTS.slice(0, FIRST_OF_TIME).some((part) => format.includes(part));
    // `Z` says that the time is UTC.
    this.zone = Zone.named(format.includes('Z') ? 'UTC' : timezone);
  }

  /** Returns where the text ends, or -1 if the moment lacks a date that the format can show. */
  write(moment: Moment, out: Uint8Array, at: number): number {
    const { template, slots, values } = this;
    if (moment.hasDate && moment.offset !== undefined) moment.moveTo(this.zone);
    const { calendarDate: date, seconds } = moment;
    if (this.needsDate && !(moment.hasDate && date > 0 && date < 1e8)) return -1;
    values[0] = values[1] = date / 10_000;
    values[2] = date / 100;
    values[3] = date;
    values[4] = seconds / 3600;
    values[5] = (seconds % 3600) / 60;
    values[6] = seconds % 60;
    values[7] = moment.nanos / 1e6;
    for (let index = 0; index < template.length; index++) out[at + index] = template[index]!;
    for (let slot = 0; slot < slots.length; slot += 3) {
      let value = values[slots[slot]!]!;
      for (let to = slots[slot + 2]! - 1; to >= slots[slot + 1]!; to--, value = (value / 10) | 0)
        out[at + to] = ZERO + (value % 10);
    }
    return at + template.length;
  }
}

export function formatTime(format: string, timeMs: number, timezone: string): string {
  const iso = Buffer.from(new Date(timeMs).toISOString());
  const [moment, out] = [new Moment(), Buffer.alloc(format.length)];
  moment.read(iso, 0, iso.length);
  new DateFormat(format, timezone).write(moment, out, 0);
  return out.toString();
}
