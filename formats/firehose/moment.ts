import { IANAZone } from 'luxon';
import * as ascii from '../ascii.js';
import { daysIn } from '../values/dates.js';

const { COLON, MINUS, PLUS, SPACE } = ascii;
const [POINT, ZERO, LETTER_T, LETTER_Z] = [0x2e, 0x30, 0x54, 0x5a];
export const DAY_SECONDS = 86_400;
/** The Gregorian calendar repeats after 400 years. Counted from March, a year ends in its leap day. */
const ERA_DAYS = 146_097;
const DAYS_TO_1970 = 719_468;

/** A date, a time of day or both, read from ISO 8601. One is used for many values, since a file has millions. */
export class Moment {
  hasDate = false;
  hasTime = false;
  /** Since 1970, on the clock that the value shows. */
  days = 0;
  seconds = 0;
  nanos = 0;
  /** In seconds. Only an instant has one. */
  offset: number | undefined;
  private bytes: Uint8Array = new Uint8Array();
  private at = 0;
  private end = 0;

  /** Returns false if the bytes are no such value. */
  read(bytes: Uint8Array, start: number, end: number): boolean {
    this.bytes = bytes;
    this.at = start;
    this.end = end;
    this.days = this.seconds = this.nanos = 0;
    this.offset = undefined;
    this.hasDate = bytes[start + 2] !== COLON;
    if (this.hasDate && !this.readDate()) return false;
    this.hasTime = !this.hasDate || this.takes(LETTER_T) || this.takes(SPACE);
    return (!this.hasTime || this.readTime()) && this.at === end;
  }

  /** Seconds since 1970. Without an offset, that is as if the clock showed UTC. */
  get epochSeconds(): number {
    return this.days * DAY_SECONDS + this.seconds - (this.offset ?? 0);
  }

  /** Sets the clock to what it shows in the zone at that instant. */
  moveTo(zone: Zone, epochSeconds = this.epochSeconds): void {
    this.offset = zone.offsetAt(epochSeconds);
    this.days = Math.floor((epochSeconds + this.offset) / DAY_SECONDS);
    this.seconds = epochSeconds + this.offset - this.days * DAY_SECONDS;
  }

  /** The date as one number, such as 20270102. */
  get calendarDate(): number {
    const era = Math.floor((this.days + DAYS_TO_1970) / ERA_DAYS);
    const inEra = this.days + DAYS_TO_1970 - era * ERA_DAYS;
    const year = ((inEra - ((inEra / 1460) | 0) + ((inEra / 36_524) | 0) - ((inEra / 146_096) | 0)) / 365) | 0;
    const inYear = inEra - (365 * year + (year >> 2) - ((year / 100) | 0));
    const month = ((5 * inYear + 2) / 153) | 0;
    const day = inYear - (((153 * month + 2) / 5) | 0) + 1;
    return (era * 400 + year) * 10_000 + (month < 10 ? month + 3 : month + 91) * 100 + day;
  }

  private readDate(): boolean {
    const year = (this.takes(MINUS) ? -1 : 1) * this.digits(4, 6);
    const month = this.takes(MINUS) ? this.digits(2, 2) : NaN;
    const day = this.takes(MINUS) ? this.digits(2, 2) : NaN;
    if (!(year < Infinity && month >= 1 && month <= 12 && day >= 1 && (day <= 28 || day <= daysIn(year, month))))
      return false;
    const fromMarch = month > 2 ? year : year - 1;
    const era = Math.floor(fromMarch / 400);
    const inEra = fromMarch - era * 400;
    const inYear = (((153 * ((month + 9) % 12) + 2) / 5) | 0) + day - 1;
    this.days = era * ERA_DAYS + inEra * 365 + (inEra >> 2) - ((inEra / 100) | 0) + inYear - DAYS_TO_1970;
    return true;
  }

  private readTime(): boolean {
    const hours = this.digits(2, 2);
    const minutes = this.takes(COLON) ? this.digits(2, 2) : NaN;
    const seconds = this.takes(COLON) ? this.digits(2, 2) : 0;
    this.seconds = hours * 3600 + minutes * 60 + seconds;
    if (this.takes(POINT)) {
      const start = this.at;
      this.nanos = this.digits(1, 9);
      for (let digits = this.at - start; digits < 9; digits++) this.nanos *= 10;
    }
    if (this.takes(LETTER_Z)) this.offset = 0;
    else if (this.takes(PLUS)) this.offset = this.readOffset();
    else if (this.takes(MINUS)) this.offset = -this.readOffset();
    return hours < 24 && minutes < 60 && seconds < 60 && this.nanos >= 0 && Math.abs(this.offset ?? 0) < DAY_SECONDS;
  }

  private readOffset(): number {
    let offset = this.digits(2, 2) * 3600;
    for (let unit = 60; unit >= 1 && this.at < this.end; unit /= 60) {
      this.takes(COLON);
      offset += this.digits(2, 2) * unit;
    }
    return offset;
  }

  private takes(byte: number): boolean {
    if (this.at >= this.end || this.bytes[this.at] !== byte) return false;
    this.at++;
    return true;
  }

  private digits(least: number, most: number): number {
    const { bytes, at: start } = this;
    const end = Math.min(this.end, start + most);
    let [number, at] = [0, start];
    for (; at < end && (bytes[at]! - ZERO) >>> 0 < 10; at++) number = number * 10 + bytes[at]! - ZERO;
    this.at = at;
    return at - start < least ? NaN : number;
  }
}

const MOST_KNOWN_DAYS = 100_000;
const zones = new Map<string, Zone>();

/** A time zone's offsets. Asking for one takes as long as writing twenty rows, so each day is asked about once. */
export class Zone {
  private readonly days = new Map<number, { before: number; changesAt: number; after: number }>();

  private constructor(private readonly zone: IANAZone) {}

  static named(name: string): Zone {
    if (!zones.has(name)) zones.set(name, new Zone(IANAZone.create(name)));
    return zones.get(name)!;
  }

  offsetAt(epochSeconds: number): number {
    const day = Math.floor(epochSeconds / DAY_SECONDS);
    const { before, changesAt, after } = this.days.get(day) ?? this.learn(day);
    return epochSeconds < changesAt ? before : after;
  }

  /** Whether clocks show the same time at another instant, because they are put back. */
  showsTwice(epochSeconds: number): boolean {
    const offset = this.offsetAt(epochSeconds);
    const hasTwin = (other: number) => other !== offset && this.offsetAt(epochSeconds + offset - other) === other;
    return hasTwin(this.offsetAt(epochSeconds - DAY_SECONDS)) || hasTwin(this.offsetAt(epochSeconds + DAY_SECONDS));
  }

  private learn(day: number) {
    const ask = (seconds: number) => Math.round(this.zone.offset(seconds * 1000) * 60);
    let [start, changesAt] = [day * DAY_SECONDS, (day + 1) * DAY_SECONDS];
    const [before, after] = [ask(start), ask(changesAt)];
    if (before !== after)
      while (changesAt - start > 1) {
        const middle = Math.floor((start + changesAt) / 2);
        if (ask(middle) === before) start = middle;
        else changesAt = middle;
      }
    if (this.days.size >= MOST_KNOWN_DAYS) this.days.clear();
    this.days.set(day, { before, changesAt, after });
    return { before, changesAt, after };
  }
}
