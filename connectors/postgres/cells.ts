import { foldName, quoted } from '../../domain/text.js';
import type { ReadSettings } from '../../formats/read-settings.js';
import { parseRecord } from '../../formats/tree/json-parser.js';
import { inUtc } from '../../formats/values/dates.js';
import { readNumber } from '../../formats/values/numbers.js';
import { Literal, NULL, textAt, toJson, valueAt, type Fields, type Value } from '../../formats/values/value.js';
import type { TableColumn } from './match-columns.js';

/** Records that have the same names in the same order, and nothing nested. */
interface Shape {
  /** Captures each value. */
  pattern: RegExp;
  /** For each column, the capture that fills it, or 0. */
  captures: number[];
}

/** A column, with what the feed's settings say of its field. */
interface CellColumn extends TableColumn {
  /** Dates are converted to UTC, so that one instant has one spelling. Only a `date` column keeps the offset. */
  isInUtc: boolean;
  /** Whether an XML element or a list of one item is replaced by its text. In a text column, this applies only to XML. */
  unwraps: boolean;
}

const TEXT = String.raw`"[^"\\]*(?:\\.[^"\\]*)*"`;
const SHORT_DATE = /^"\s*\d\d?[-/. ]+\w+[-/. ]+\d\d?(?!\d)/;
/** A longer record that is full of escapes could overflow the stack of the regular expression. */
const LONGEST_MATCHED = 1_000_000;
/** Where each record has fields of its own, making patterns would cost more than they save. */
const MOST_SHAPES = 4;

/** Finds each column's value in a record, as JSON. Records of a known shape are matched by a regex, not parsed. */
export class CellReader {
  private readonly shapes: Shape[] = [];
  private readonly columns: CellColumn[];

  constructor(columns: TableColumn[], { columns: settings = {}, lists = [] }: ReadSettings, isXml: boolean) {
    const byName = new Map(Object.entries(settings).map(([name, column]) => [foldName(name), column]));
    this.columns = columns.map((column) => {
      const named = [column.field, ...column.aliases].map((name) => byName.get(foldName(name))).find(Boolean);
      const isList = lists.map(foldName).includes(foldName(named?.from ?? column.field));
      return {
        ...column,
        isInUtc: named?.type === 'date' && !column.isDay,
        unwraps: column.kind === 'text' ? isXml && !isList : column.kind === 'time' || column.kind === 'other',
      };
    });
  }

  cellsOf(json: string): string[] {
    if (json.length > LONGEST_MATCHED) return this.parsedCells(parseRecord(json));
    for (const { pattern, captures } of this.shapes) {
      const values = pattern.exec(json);
      if (values)
        return this.columns.map((column, at) => cellOf(column, captures[at] ? values[captures[at]]! : 'null'));
    }
    const record = parseRecord(json);
    if (this.shapes.length < MOST_SHAPES && [...record.values()].every(isScalar))
      this.shapes.push(this.shapeOf(record));
    return this.parsedCells(record);
  }

  /** The cell of the column at this place, for a value that is not nested. */
  cellAt(place: number, json: string): string {
    return cellOf(this.columns[place]!, json);
  }

  /** Whether `cellAt` keeps the text of every value that is neither empty nor null. */
  keepsValuesAt(place: number): boolean {
    const { kind, isInUtc } = this.columns[place]!;
    return kind !== 'time' && kind !== 'array' && !isInUtc;
  }

  private parsedCells(record: Fields): string[] {
    return this.columns.map((column) =>
      cellOf(
        column,
        toJson(column.isKey ? textAt(record, column.field) : inShapeOf(column, valueFor(column, record) ?? NULL)),
      ),
    );
  }

  private shapeOf(record: Fields): Shape {
    const names = [...record.keys()];
    const members = names.map((name) => `${JSON.stringify(name).replace(/[^\w" ]/g, asEscape)}:(${TEXT}|[-+.\\w]+)`);
    const numbered: Fields = new Map(names.map((name, at) => [name, String(at + 1)]));
    return {
      pattern: new RegExp(`^\\{${members.join(',')}\\}$`),
      captures: this.columns.map((column) => Number(valueFor(column, numbered) ?? 0)),
    };
  }
}

const isScalar = (value: Value): boolean => typeof value === 'string' || value instanceof Literal;
const asEscape = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;

function valueFor({ field, aliases, isKey }: TableColumn, record: Fields): Value | undefined {
  let value = valueAt(record, field);
  if (!isKey) for (const alias of aliases) value ??= valueAt(record, alias);
  return value;
}

/** One XML element with an attribute, or one that repeats, changes the shape of its field in every record. */
function inShapeOf({ kind, type, unwraps }: CellColumn, value: Value): Value {
  if (kind === 'array' && !type.startsWith('json'))
    return Array.isArray(value) ? value.map((item) => ownText(item)) : ownText(value);
  if (!unwraps) return value;
  const items = (Array.isArray(value) ? value : [value]).map((item) => ownText(item, kind !== 'text'));
  return items.length === 1 ? items[0]! : items;
}

/** An element with attributes and no text keeps them, as they are all that it says, unless `mustBeScalar`. */
function ownText(value: Value, mustBeScalar = false): Value {
  if (!(value instanceof Map) || [...value.keys()].some((name) => name !== '#text' && !name.startsWith('@')))
    return value;
  return value.get('#text') ?? (value.size === 0 || mustBeScalar ? '' : value);
}

/** A key is always text, and an empty text is null in a column of any other type. */
function cellOf({ kind, isKey, isInUtc }: CellColumn, json: string): string {
  const cell = !isKey || json.startsWith('"') ? json : json === 'null' ? '""' : `"${json}"`;
  if (cell === '""') return kind === 'text' ? cell : 'null';
  // PostgreSQL would read this date year first. The added words make it refuse the record, and appear in its error.
  if (kind === 'time' && SHORT_DATE.test(cell)) return `${cell.slice(0, -1)} is ambiguous: type its field as a date"`;
  if (isInUtc && cell.startsWith('"')) return `"${inUtc(cell.slice(1, -1))}"`;
  // A lone value is a list of one, unless it is an array in PostgreSQL's own spelling or in JSON's.
  return kind === 'array' && !/^(null|\[|"\s*[[{])/.test(cell) ? `[${cell}]` : cell;
}

/** PostgreSQL's own error for a NUL names no column. `json` holds all the cells, and is quicker to search. */
export function nulRefusal(json: string, cells: string[], columns: TableColumn[]): string | undefined {
  if (!json.includes('\\u0000')) return undefined;
  const column = columns[cells.findIndex((cell) => cell.replaceAll('\\\\', '').includes('\\u0000'))];
  return (
    column &&
    `Its value for the column ${column.name} holds a NUL character, which PostgreSQL cannot store. ` +
      'Ask the partner to remove it. If most values contain NULs, the file is UTF-16: set `encoding`'
  );
}

/** A value may be rounded to its column's scale. A key may not, as it would become another record's. */
export function keyRoundingCheck(keys: TableColumn[]): (cells: string[]) => string | undefined {
  const rounding = keys.flatMap((column, part) => {
    const keeps = precisionCheckFor(column.type);
    return keeps ? { column, part, keeps } : [];
  });
  return (cells) => {
    for (const { column, part, keeps } of rounding) {
      const text = cells[part]!.slice(1, -1);
      const number = readNumber(text.trim(), '.');
      if (number !== undefined && !keeps(number))
        return `Its key ${quoted(text)} would be rounded in the column ${column.name}, which is ${column.type}. Give the column a type that holds every digit`;
    }
    return undefined;
  };
}

/** Whether a column of this type keeps every digit of a number in its shortest form. None for a type that always does. */
function precisionCheckFor(type: string): ((number: string) => boolean) | undefined {
  const scale = /^numeric\(\d+,(\d+)\)$/.exec(type)?.[1];
  if (scale) return (number) => (number.split('.')[1]?.length ?? 0) <= Number(scale);
  const round = type === 'real' ? Math.fround : type === 'double precision' ? Number : undefined;
  return (
    round &&
    ((number) => {
      const digits = number.replace(/\D/g, '').replace(/^0+|0+$/g, '').length;
      return digits <= 17 && readNumber(round(Number(number)).toPrecision(digits || 1), '.') === number;
    })
  );
}
