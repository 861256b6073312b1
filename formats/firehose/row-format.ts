import { QuaysideError } from '../../domain/failures.js';
import { quoted, quotedList } from '../../domain/text.js';
import type { ColumnType } from './column-type.js';
import { summedNamesOf } from './control-text.js';
import { mostGrowthOf } from './gzip-pieces.js';

export const EXTENSIONS = ['csv', 'json', 'jsonl', 'xlsx', 'parquet', 'fixed'] as const;

export interface SchemaEntry {
  name: string;
  from?: string;
  required?: boolean;
  date_format?: string;
  width?: number;
  align?: 'left' | 'right';
  pad?: string;
  scale?: number;
  type?: ColumnType['kind'];
}

/** How rows are written. It holds no secret, and can be sent to a thread. */
export interface RowFormat {
  extension: (typeof EXTENSIONS)[number];
  separator: string;
  nested: 'map' | 'json';
  formulas: 'escape' | 'keep';
  newline?: 'lf' | 'crlf';
  header?: boolean;
  quote?: 'minimal' | 'all';
  encoding?: string;
  bom?: boolean;
  decimal?: '.' | ',';
  preamble?: string;
  trailer?: string;
  schema?: SchemaEntry[];
  timezone: string;
  gzip: boolean;
  /** The size limit of one file, before encryption. */
  limitBytes: number;
}

export interface Column extends Omit<SchemaEntry, 'type'> {
  from: string;
  type?: ColumnType;
}

/** A format, with the columns of one file. */
export interface Layout extends RowFormat {
  columns: Column[];
}

/** What a control line may state about some rows. `sums` follows `summedNamesOf`. */
export interface Totals {
  rows: number;
  sums: string[];
}

/** What a control line may state about its file. */
export interface Stamp {
  part: number;
  dateMs: number;
}

/** `fields` are those that the rows have, and `types` are theirs. A schema takes their place. */
export function layoutOf(format: RowFormat, fields: string[], types: (ColumnType | undefined)[] = []): Layout {
  if (keepsMessages(format)) return { ...format, columns: [] };
  const known = new Map(fields.map((field, index) => [field, types[index]]));
  const entries: SchemaEntry[] = format.schema ?? fields.map((name) => ({ name }));
  const columns = entries.map(({ type: kind, from, ...entry }): Column => {
    const given = kind === 'decimal' ? { kind, precision: 38, scale: entry.scale } : kind && { kind };
    return { ...entry, from: from ?? entry.name, type: given ?? known.get(from ?? entry.name) };
  });
  // These are compressed within, so `gzip` can only wrap the finished file.
  const isPacked = format.extension === 'xlsx' || format.extension === 'parquet';
  return { ...format, columns, ...(isPacked && { gzip: false, limitBytes: contentLimitOf(format) }) };
}

/** Whether each message is written whole, so that a file has no columns. */
export const keepsMessages = ({ extension, schema }: RowFormat): boolean =>
  extension === 'json' || (extension === 'jsonl' && !schema);

/** Whether there are values that the format cannot hold, apart from those that are too large for a file. */
export const mayRefuse = (format: RowFormat): boolean =>
  !['csv', 'json', 'jsonl'].includes(format.extension) ||
  format.encoding !== undefined ||
  summedNamesOf(format).length > 0 ||
  (format.schema ?? []).some((entry) => entry.date_format);

/** The most content that is sure to fit in a file: gzip makes what does not compress a little longer. */
export const contentLimitOf = ({ gzip, limitBytes }: RowFormat): number =>
  gzip ? limitBytes - mostGrowthOf(limitBytes) : limitBytes;

/** A misspelt or renamed field must not pass as an empty column, or as a sum of 0. */
export function requireFields(format: RowFormat, fields: string[], { mayLackColumns = false } = {}): void {
  const summed = summedNamesOf(format);
  const isRequired = ({ name, from, required }: SchemaEntry) =>
    required ?? (!mayLackColumns || from !== undefined || summed.includes(name));
  const needed = format.schema?.filter(isRequired).map(({ name, from }) => from ?? name) ?? summed;
  const missing = needed.find((field) => !fields.includes(field));
  if (missing !== undefined && fields.length > 0)
    throw new QuaysideError(
      'BadData',
      `The settings under \`file\` name the column ${quoted(missing)}, but the rows have only ${quotedList(fields)}. Correct the name. If the column may be empty, give it \`required: false\` in \`schema\`.`,
    );
}
