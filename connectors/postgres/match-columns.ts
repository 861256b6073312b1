import { hash } from 'node:crypto';
import pg from 'pg';
import { foldName } from '../../domain/text.js';
import type { ReadSettings } from '../../formats/read-settings.js';

/** As the catalogue describes it. */
export interface StoredColumn {
  name: string;
  /** The type as it is written in SQL. */
  type: string;
  kind: 'text' | 'json' | 'time' | 'array' | 'composite' | 'other';
  /** A built-in text type, under a collation that tells all texts apart. */
  isBytewise: boolean;
  /** A `date`, or a domain over it. */
  isDay: boolean;
  isGenerated: boolean;
  /** An identity or serial column. */
  isNumbered: boolean;
  isPrimary: boolean;
  comment: string | null;
}

/** A column of the table, with its name quoted for a statement, and the field or path that fills it. */
export interface TableColumn extends StoredColumn {
  field: string;
  /** Other spellings of it, such as `In stock` for `in_stock`. */
  aliases: string[];
  /** Other fields that fit its name, where the settings do not say which is meant. They are left out. */
  rivals: string[];
  isKey: boolean;
}

export interface Matching {
  columns: TableColumn[];
  /** The fields that reach no column. */
  leftOut: string[];
}

const LONGEST_NAME_BYTES = 63;
const SYSTEM_COLUMNS = ['tableoid', 'xmin', 'cmin', 'xmax', 'cmax', 'ctid'];

type Spell = (name: string) => string;

const cut = (name: string, bytes: number): string =>
  Buffer.from(name.replaceAll('\0', ''))
    .toString('utf8', 0, bytes)
    .replace(/\uFFFD$/, '');

/** The nearest name that PostgreSQL takes for a column. Two fields may have the same. */
export const storedName = (field: string): string =>
  SYSTEM_COLUMNS.includes(field) ? `${field}_` : cut(field, LONGEST_NAME_BYTES);

/** A column's name that belongs to this field alone, whichever others there are. */
export function distinctName(field: string): string {
  const suffix = `_${hash('sha256', foldName(field)).slice(0, 8)}`;
  return cut(field, LONGEST_NAME_BYTES - suffix.length) + suffix;
}

const snakeCase = (name: string): string =>
  foldName(name)
    .replace(/[^\p{L}\p{N}]+/gu, '_')
    .replace(/^_|_$/g, '');

/** A name's words and symbols. Punctuation only separates words, but a symbol tells `Price (€)` from `Price ($)`. */
const wordsOf = (name: string): string =>
  foldName(name)
    .match(/[\p{L}\p{M}\p{N}]+|[\p{S}%‰#&@]/gu)
    ?.join('_') ?? '';

const hasSign = (name: string): boolean => wordsOf(name) !== snakeCase(name);
const haveOtherSigns = (field: string, column: string): boolean => hasSign(field) && hasSign(column);

const asItIs: Spell = (name) => name;

/** Ways to match names, from strictest to loosest. Each pair normalizes a field's name and a column's name. */
const NAME_MATCHERS: [ofField: Spell, ofColumn: Spell][] = [
  [distinctName, asItIs],
  [storedName, asItIs],
  [(field) => foldName(storedName(field)), foldName],
  [wordsOf, wordsOf],
  [snakeCase, snakeCase],
];

/** Whether `key` or `columns` has this field. */
export function namedIn({ key = [], columns = {} }: ReadSettings): (field: string) => boolean {
  const names = new Set([...key, ...Object.keys(columns)].map(foldName));
  return (field) => names.has(foldName(field));
}

/** Gives each column to the field whose name is closest, and among equals to the first. */
export function matchColumns(stored: StoredColumn[], given: string[], feed: ReadSettings, isOurs: boolean): Matching {
  const isNamed = namedIn(feed);
  // The primary key of our own table is made of fields, even once the feed has another key.
  const mayFill = (field: string, { isGenerated, isNumbered, isPrimary }: StoredColumn) =>
    !isGenerated && (isNamed(field) || !(isNumbered || (isPrimary && !isOurs)));
  const fields = isOurs ? given : [...given.filter(isNamed), ...given.filter((field) => !isNamed(field))];
  const taken = new Map<StoredColumn, TableColumn>();
  const matches = new Map<string, TableColumn>();
  const wanted = new Map<string, TableColumn>();
  for (const [ofField, ofColumn] of NAME_MATCHERS) {
    const bySpelling = new Map<string, StoredColumn[]>();
    for (const column of stored) {
      const spelling = ofColumn(column.name);
      if (spelling) bySpelling.set(spelling, [...(bySpelling.get(spelling) ?? []), column]);
    }
    for (const field of fields.filter((each) => !matches.has(each))) {
      const fitting = (bySpelling.get(ofField(field)) ?? []).filter(
        (column) => mayFill(field, column) && !(ofField === snakeCase && haveOtherSigns(field, column.name)),
      );
      const column = fitting.find((each) => !taken.has(each));
      if (column) {
        const isKey = Boolean(feed.key?.includes(field));
        const match = { ...column, name: pg.escapeIdentifier(column.name), field, aliases: [], rivals: [], isKey };
        matches.set(field, match);
        taken.set(column, match);
      } else if (fitting[0] && !wanted.has(field)) wanted.set(field, taken.get(fitting[0])!);
    }
  }

  // A field that the settings name has its column to itself.
  const open = [...taken.values()].filter(({ field }) => !isNamed(field));
  const byWords = new Map(open.toReversed().map((column) => [wordsOf(column.field), column]));
  const leftOut: string[] = [];
  for (const field of given.filter((each) => !matches.has(each))) {
    const respelled = wordsOf(field) && !feed.key?.includes(field) ? byWords.get(wordsOf(field)) : undefined;
    (respelled?.aliases ?? leftOut).push(field);
    const contested = respelled ? undefined : wanted.get(field);
    if (contested && !isNamed(contested.field)) contested.rivals.push(field);
  }
  return { columns: given.flatMap((field) => matches.get(field) ?? []), leftOut };
}
