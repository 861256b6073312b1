import pg from 'pg';
import { foldName } from '../../../domain/feed/names.js';

/** As the catalogue describes it. */
export interface StoredColumn {
  name: string;
  /** Fit for a statement. */
  type: string;
  /** `nested` is an array or a composite. */
  kind: 'text' | 'json' | 'time' | 'nested' | 'other';
}

/** A column of the table, with its name quoted for a statement, and the field or path that fills it. */
export interface TableColumn extends StoredColumn {
  field: string;
  /** Other spellings of it, such as `In stock` for `in_stock`. */
  aliases: string[];
  isKey: boolean;
}

export interface Matching {
  columns: TableColumn[];
  /** The fields that the table has no column for. */
  leftOut: string[];
}

const LONGEST_NAME_BYTES = 63;

/** What PostgreSQL keeps of a name. */
export function storedName(name: string): string {
  return Buffer.from(name.replaceAll('\0', ''))
    .toString('utf8', 0, LONGEST_NAME_BYTES)
    .replace(/\uFFFD$/, '');
}

const snakeCase = (name: string): string =>
  foldName(name)
    .replace(/[^\p{L}\p{N}]+/gu, '_')
    .replace(/^_|_$/g, '');

/** Gives each column to the field whose name is closest: the same, then in any case, then with any punctuation. */
export function matchColumns(stored: StoredColumn[], fields: string[], key: string[]): Matching {
  const unused = new Set(stored);
  const matches = new Map<string, StoredColumn>();
  for (const spell of [storedName, (name: string) => foldName(storedName(name)), snakeCase]) {
    const bySpelling = new Map([...unused].toReversed().map((column) => [spell(column.name), column]));
    for (const field of fields) {
      const column = matches.has(field) ? undefined : bySpelling.get(spell(field));
      if (column && unused.delete(column)) matches.set(field, column);
    }
  }
  const columns = fields.flatMap((field): TableColumn[] => {
    const column = matches.get(field);
    if (!column) return [];
    return [{ ...column, name: pg.escapeIdentifier(column.name), field, aliases: [], isKey: key.includes(field) }];
  });
  const bySnakeCase = new Map(columns.map((column) => [snakeCase(column.field), column]));
  const leftOut: string[] = [];
  for (const field of fields.filter((each) => !matches.has(each))) {
    const column = snakeCase(field) && !key.includes(field) ? bySnakeCase.get(snakeCase(field)) : undefined;
    (column?.aliases ?? leftOut).push(field);
  }
  return { columns, leftOut };
}
