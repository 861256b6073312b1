import { QuaysideError } from '../../domain/failures.js';
import { quoted, quotedList } from '../../domain/text.js';
import type { ColumnType } from './column-type.js';
import { summedNamesOf } from './control-text.js';
import { mostGrowthOf } from './gzip-pieces.js';

export const EXTENSIONS = ['csv', 'json', 'jsonl', 'xlsx', 'parquet', 'fixed'] as const;

export interface SchemaEntry {
  name: string;
  from?: string;
  value?: string | null;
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
  quote?: 'minimal' | 'all' | 'none';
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
  /** The way to a nested value, for a row that has no top-level field called `from`. */
  steps?: string[];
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
  seq: number;
  dateMs: number;
}

/** `fields` are those that the rows have, and `types` are theirs. A schema takes their place. */
export function layoutOf(format: RowFormat, fields: string[], types: (ColumnType | undefined)[] = []): Layout {
  if (keepsMessages(format)) return { ...format, columns: [] };
  const known = new Map(fields.map((field, index) => [field, types[index]]));
  const entries: SchemaEntry[] = format.schema ?? fields.map((name) => ({ name }));
  const columns = entries.map(({ type: kind, from, ...entry }): Column => {
    const given = kind === 'decimal' ? { kind, precision: 38, scale: entry.scale } : kind && { kind };
    if (entry.value !== undefined) return { ...entry, from: entry.name, type: { kind: 'text' } };
    const steps = from?.includes('.') ? from.split('.') : undefined;
    from ??= entry.name;
    return { ...entry, from, steps, type: given ?? known.get(from) };
  });
  // A binary format is compressed within, so `gzip` can only wrap the finished file.
  return { ...format, columns, ...(isBinary(format) && { gzip: false, limitBytes: contentLimitOf(format) }) };
}

/** The top-level fields that may fill a column. */
export const fieldsReadBy = ({ name, from, value }: SchemaEntry): string[] =>
  value === undefined ? [...new Set([from ?? name, from?.split('.')[0] ?? name])] : [];

/** The most columns that one value can be written in. A nested value is also in the columns of the objects around it. */
export function mostCopiesIn(schema: SchemaEntry[] = []): number {
  const counts = new Map<string, number>();
  for (const { name, from = name } of schema) counts.set(from, (counts.get(from) ?? 0) + 1);
  const copiesOf = (from: string): number =>
    (counts.get(from) ?? 0) + (from.includes('.') ? copiesOf(from.slice(0, from.lastIndexOf('.'))) : 0);
  return Math.max(1, ...Array.from(counts.keys(), copiesOf));
}

export const isBinary = ({ extension }: RowFormat): boolean => extension === 'xlsx' || extension === 'parquet';

/** Whether each message is written whole, so that a file has no columns. */
export const keepsMessages = ({ extension, schema }: RowFormat): boolean =>
  extension === 'json' || (extension === 'jsonl' && !schema);

/** Whether there are values that the format cannot hold, apart from those that are too large for a file. */
export const mayRefuse = (format: RowFormat): boolean =>
  !['csv', 'json', 'jsonl'].includes(format.extension) ||
  format.encoding !== undefined ||
  format.quote === 'none' ||
  summedNamesOf(format).length > 0 ||
  (format.schema ?? []).some((entry) => entry.date_format);

/** The most content that is sure to fit in a file: gzip makes what does not compress a little longer. */
export const contentLimitOf = ({ gzip, limitBytes }: RowFormat): number =>
  gzip ? limitBytes - mostGrowthOf(limitBytes) : limitBytes;

/** A misspelt or renamed field must not pass as an empty column, or as a sum of 0. */
export function requireFields(format: RowFormat, fields: string[], { mayLackColumns = false } = {}): void {
  const summed = summedNamesOf(format);
  const isRequired = ({ name, from, value, required }: SchemaEntry) =>
    value === undefined && (required ?? (!mayLackColumns || from !== undefined || summed.includes(name)));
  const needed = format.schema?.filter(isRequired).map(fieldsReadBy) ?? summed.map((name) => [name]);
  const [missing] = needed.find((names) => !names.some((name) => fields.includes(name))) ?? [];
  if (missing !== undefined && fields.length > 0)
    throw new QuaysideError(
      'BadData',
      `The settings under \`file\` name the column ${quoted(missing)}, but the rows have only ${quotedList(fields)}. Correct the name. If the column may be empty, give it \`required: false\` in \`schema\`.`,
    );
}
