import type { ColumnSettings } from '../read-settings.js';
import { readNumber } from '../values/numbers.js';
import { Literal, NULL, textOf, toJson, type Fields, type Value } from '../values/value.js';
import { sqlCase, sqlName } from './syntax.js';

/**
 * The type that a field has in `records`. It only ever widens, and a feed remembers it. So a file in which the field is
 * empty, or has one item where others have a list, gives the query the same type as the files before it.
 */
export interface Shape {
  /** `blank` is an empty XML element, which may yet turn out to be an object. */
  kind: 'unknown' | 'blank' | 'text' | 'boolean' | 'number' | 'date' | 'time' | 'instant' | 'list' | 'object' | 'json';
  /** The most digits that a number had before its point, and after it. */
  whole?: number;
  scale?: number;
  item?: Shape;
  members?: [name: string, shape: Shape][];
}

/** What a query shows of the shapes that it expects. Names are in `sqlCase`. */
export interface Hints {
  /** What it unnests. */
  lists: string[];
  /** Each `parent.member` in it. */
  paths: [parent: string, member: string][];
}

/** An object with more is used as a map, and its names are data. */
const MOST_MEMBERS = 500;
export const MOST_DIGITS = 38;
/** DuckDB reads a number inside JSON as a double. */
const MOST_JSON_DIGITS = 15;

const isXmlPart = (name: string): boolean => name.startsWith('@') || name === '#text';
const isDate = ({ kind }: Shape): boolean => kind === 'date' || kind === 'time' || kind === 'instant';
const memberOf = ({ members }: Shape, name: string) =>
  members!.find(([known]) => known === name) ?? members!.find(([known]) => sqlCase(known) === sqlCase(name));

export function startingShape(declared: ColumnSettings['type'], earlier: Shape = { kind: 'unknown' }): Shape {
  const fits = declared === 'date' ? isDate(earlier) : !declared || earlier.kind === declared;
  if (declared ? !fits : isDate(earlier)) return { kind: declared ?? 'unknown' };
  return structuredClone(earlier);
}

/** Widens shapes to hold the values of one file. */
export class ShapeLearner {
  /** A shape changed so that values which were given earlier are now written differently. */
  isStale = false;

  constructor(
    private readonly hints: Hints,
    private readonly isXml: boolean,
  ) {}

  learn(shape: Shape, value: Value, name: string): void {
    if (value === NULL) return;
    if (shape.kind === 'json') return noteJsonDigits(shape, value);
    if (this.isXml && Array.isArray(value) && shape.kind !== 'list') this.become(shape, listOf(shape));
    if (shape.kind === 'list' && (this.isXml || Array.isArray(value)))
      for (const item of Array.isArray(value) ? value : [value]) this.learn(shape.item!, item, name);
    else if (Array.isArray(value) && shape.kind === 'unknown') {
      this.become(shape, listOf(shape));
      this.learn(shape, value, name);
    } else if (Array.isArray(value) || shape.kind === 'list') this.becomeJson(shape, value);
    else if (value instanceof Map) this.learnObject(shape, value, name);
    else this.learnScalar(shape, value, name);
  }

  /** Adds what the query expects and the file does not show. Call it after the values. */
  complete(shape: Shape, name: string): void {
    const isOpen = shape.kind === 'unknown' || shape.kind === 'blank';
    if (this.isXml && shape.kind !== 'list' && this.hints.lists.includes(sqlCase(name)))
      this.become(shape, listOf(shape));
    const inner = shape.item ?? shape;
    for (const [parent, member] of this.hints.paths) {
      if (parent !== sqlCase(name) || !this.isXml || !(isOpen || isXmlPart(member))) continue;
      if (['unknown', 'blank', 'text'].includes(inner.kind)) this.become(inner, objectOf(inner));
      if (inner.members && !memberOf(inner, member)) inner.members.push([member, { kind: 'unknown' }]);
    }
    for (const [member, within] of inner.members ?? []) this.complete(within, member);
  }

  /** The value as DuckDB reads it. Every scalar is text, because DuckDB would read a JSON number as a double. */
  written(shape: Shape, value: Value): string {
    if (value === NULL) return 'null';
    if (shape.kind === 'json') return JSON.stringify(toJson(value));
    if (shape.kind === 'list')
      return `[${(Array.isArray(value) ? value : [value]).map((item) => this.written(shape.item!, item)).join()}]`;
    if (shape.kind !== 'object')
      return JSON.stringify(shape.kind === 'number' ? digitsOf(value) : textOf(ownText(value)));
    const members = [...asObject(value)].flatMap(([name, member]) => {
      const known = memberOf(shape, name);
      return known ? `${JSON.stringify(known[0])}:${this.written(known[1], member)}` : [];
    });
    return `{${members.join()}}`;
  }

  private learnScalar(shape: Shape, value: string | Literal, name: string): void {
    if (shape.kind === 'object')
      return this.isXml ? this.learnObject(shape, asObject(value), name) : this.becomeJson(shape, value);
    if (typeof value === 'string' && isDate(shape)) {
      if (/T.*[Z+-]/.test(value)) shape.kind = 'instant';
      else if (value.includes('T') && shape.kind === 'date') shape.kind = 'time';
      return;
    }
    const isOpen = shape.kind === 'unknown' || shape.kind === 'blank';
    const text = this.isXml && isOpen && value === '' ? 'blank' : 'text';
    const kind = typeof value === 'string' ? text : /^[tf]/.test(value.text) ? 'boolean' : 'number';
    if (shape.kind === 'number' && kind !== 'number') this.become(shape, { kind: 'text' });
    shape.kind = isOpen || shape.kind === kind ? kind : 'text';
    if (shape.kind === 'number') noteDigits(shape, digitsOf(value));
  }

  private learnObject(shape: Shape, value: Fields, name: string): void {
    const names = [...value.keys()];
    const isText = this.isXml && (shape.kind === 'text' || shape.kind === 'blank');
    // An element that has been text stays text when it gains an attribute, unless the query asks for attributes.
    const isAsked = this.hints.paths.some(([parent]) => parent === sqlCase(name));
    if (isText && shape.kind === 'text' && names.every(isXmlPart) && !isAsked) return;
    if (isText || shape.kind === 'unknown') this.become(shape, objectOf(shape));
    if (shape.kind !== 'object') return this.becomeJson(shape, value);
    const found = new Set<Shape>();
    for (const [member, within] of value) {
      const [, inner] =
        memberOf(shape, member) ?? shape.members![shape.members!.push([member, { kind: 'unknown' }]) - 1]!;
      if (found.has(inner) || !/^[^\0]+$/.test(member) || shape.members!.length > MOST_MEMBERS)
        return this.becomeJson(shape, value);
      found.add(inner);
      this.learn(inner, within, member);
    }
  }

  private becomeJson(shape: Shape, value: Value): void {
    this.become(shape, { kind: 'json' });
    noteJsonDigits(shape, value);
  }

  private become(shape: Shape, next: Shape): void {
    this.isStale ||= shape.kind !== 'unknown';
    Object.assign(shape, { whole: undefined, scale: undefined, item: undefined, members: undefined }, next);
  }
}

const listOf = (shape: Shape): Shape => ({ kind: 'list', item: { ...shape } });
const objectOf = ({ kind }: Shape): Shape => ({
  kind: 'object',
  members: kind === 'text' ? [['#text', { kind }]] : [],
});
const ownText = (value: Value): Value => (value instanceof Map ? (value.get('#text') ?? '') : value);
const asObject = (value: Value): Fields =>
  value instanceof Map ? value : new Map(textOf(value).trim() === '' ? [] : [['#text', value]]);

/** A number that is too long to spell out counts as having too many digits. */
const digitsOf = (value: Value): string => readNumber(textOf(value), '.') ?? '9'.repeat(MOST_DIGITS + 1);

function noteDigits(shape: Shape, digits: string): void {
  const [whole = '', fraction = ''] = digits.replace(/^-?0?/, '').split('.');
  shape.whole = Math.max(shape.whole ?? 0, whole.length);
  shape.scale = Math.max(shape.scale ?? 0, fraction.length);
}

function noteJsonDigits(shape: Shape, value: Value): void {
  if (value instanceof Map || Array.isArray(value)) for (const inner of value.values()) noteJsonDigits(shape, inner);
  else if (value instanceof Literal && /\d/.test(value.text))
    shape.whole = Math.max(shape.whole ?? 0, digitsOf(value).replace(/^[-0.]+|\./g, '').length);
}

/** Whether DuckDB can hold every digit of every number in it. */
export function isExact({ kind, whole = 0, scale = 0, item, members = [] }: Shape): boolean {
  if (whole + scale > (kind === 'json' ? MOST_JSON_DIGITS : MOST_DIGITS)) return false;
  return (!item || isExact(item)) && members.every(([, member]) => isExact(member));
}

/** What the next file starts from. One huge number must not make every later file fail. */
export function remembered({ kind, whole = 0, scale = 0, item, members }: Shape): Shape {
  return {
    kind,
    ...(kind === 'number' && whole + scale <= MOST_DIGITS && { scale }),
    ...(item && { item: remembered(item) }),
    ...(members && { members: members.map(([name, member]) => [name, remembered(member)]) }),
  };
}

const SQL_TYPES = {
  unknown: '"NULL"',
  blank: 'VARCHAR',
  text: 'VARCHAR',
  boolean: 'BOOLEAN',
  date: 'DATE',
  time: 'TIMESTAMP',
  instant: 'TIMESTAMPTZ',
  json: 'JSON',
};

/** With `asWritten`, the type of what `ShapeLearner.written` gives. */
export function sqlTypeOf(shape: Shape, asWritten = false): string {
  const { kind, whole = 0, scale = 0, item, members = [] } = shape;
  if (kind === 'list') return `${sqlTypeOf(item!, asWritten)}[]`;
  if (kind === 'object' && members.length === 0) return 'JSON';
  if (kind === 'object')
    return `STRUCT(${members.map(([name, member]) => `${sqlName(name)} ${sqlTypeOf(member, asWritten)}`).join(', ')})`;
  if (asWritten) return 'VARCHAR';
  if (kind !== 'number') return SQL_TYPES[kind];
  // DuckDB keeps a product within 18 digits unless a factor is wider. But where it must unite two types that need more
  // than 38, as in CASE, it drops decimals. So a type is only as wide as it must be.
  const digits = whole + scale;
  const width = Math.min(MOST_DIGITS, digits <= 12 ? 18 : Math.max(19, digits));
  return `DECIMAL(${width}, ${Math.min(scale, width)})`;
}
