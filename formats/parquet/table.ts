import { z } from 'zod';
import { QuaysideError } from '../../domain/failures.js';
import type { ColumnType } from '../firehose/column-type.js';
import { MAX_FIELDS, MAX_NESTING } from '../firehose/limits.js';

export interface Field {
  name: string;
  type: DeltaType;
}

export type DeltaType =
  | string
  | { type: 'struct'; fields: Field[] }
  | { type: 'array'; elementType: DeltaType }
  | { type: 'map'; keyType: DeltaType; valueType: DeltaType };

/** A shared table at one version. */
export interface Table {
  id: string;
  columns: Field[];
  /** Some of `columns`. */
  partitionColumns: Field[];
}

export const metadataSchema = z.object({
  id: z.string(),
  format: z.object({ provider: z.string() }),
  schemaString: z.string(),
  partitionColumns: z.array(z.string()).nullish(),
  configuration: z.record(z.string(), z.string().nullable()).nullish(),
  accessModes: z.array(z.string()).nullish(),
  version: z.int().nullish(),
});

/** DuckDB takes twice as long to plan a query for each further one. */
const MAX_NESTED_LISTS = 12;

const PRIMITIVE =
  /^(string|long|integer|short|byte|float|double|boolean|binary|date|timestamp|timestamp_ntz|void|decimal(\(\d+, ?\d+\))?|(var)?char\(\d+\))$/;

/** By the column's name in the table's schema. Null where the value is empty. */
export type PartitionValues = Map<string, string | null>;

export const unsupported = (name: string, feature: string): QuaysideError =>
  new QuaysideError(
    'Unsupported',
    `The table ${name} uses ${feature}, which Quayside cannot read. Ask the provider to share it without that.`,
  );

/** Throws `Unsupported`, naming the feature, for a table whose files would not give its rows. */
export function tableOf(name: string, metadata: z.output<typeof metadataSchema>): Table {
  const { id, format, schemaString, partitionColumns, configuration, accessModes } = metadata;
  if (format.provider !== 'parquet') throw unsupported(name, `the file format "${format.provider}"`);
  if (accessModes?.length && !accessModes.some((mode) => mode.toLowerCase() === 'url'))
    throw unsupported(name, 'directory-based access only');
  if ((configuration?.['delta.columnMapping.mode'] ?? 'none') !== 'none') throw unsupported(name, 'column mapping');

  const columns = fieldsIn(schemaString);
  if (!columns)
    throw new QuaysideError('Unsupported', `The schema of the table ${name} cannot be read. Tell the provider.`);
  if (columns.length > MAX_FIELDS) throw unsupported(name, `more than ${MAX_FIELDS} columns`);
  for (const column of columns) {
    const fault = faultOfType(column.type, 1, 0);
    if (fault) throw unsupported(name, `${fault} in "${column.name}"`);
  }
  const partitions = (partitionColumns ?? []).flatMap((partition) => named(columns, partition) ?? []);
  return { id, columns, partitionColumns: partitions };
}

function fieldsIn(schemaString: string): Field[] | undefined {
  try {
    const { fields } = JSON.parse(schemaString) as { fields: Field[] };
    return Array.isArray(fields) ? fields : undefined;
  } catch {
    return undefined;
  }
}

const KINDS: Record<string, ColumnType['kind']> = {
  long: 'integer',
  integer: 'integer',
  short: 'integer',
  byte: 'integer',
  float: 'float',
  double: 'float',
  boolean: 'boolean',
  date: 'date',
  timestamp: 'instant',
  timestamp_ntz: 'timestamp',
};

/** Bytes count as text, because the rows give them in hexadecimal. */
export function columnTypeOf({ type }: Field): ColumnType {
  if (typeof type !== 'string') return { kind: 'json' };
  if (!type.startsWith('decimal')) return { kind: KINDS[type] ?? 'text' };
  const [precision, scale] = type.match(/\d+/g)?.map(Number) ?? [];
  return { kind: 'decimal', precision, scale };
}

/** Delta's names ignore letter case. */
export function named<Item extends { name: string }>(items: Item[], name: string): Item | undefined {
  const lowerCase = name.toLowerCase();
  return items.find((item) => item.name === name) ?? items.find((item) => item.name.toLowerCase() === lowerCase);
}

export function faultOfType(type: DeltaType, depth: number, listsAround: number): string | undefined {
  const inner = innerTypesOf(type);
  if (!inner) return `the type ${typeof type === 'string' ? type : type.type}`;
  if (depth > MAX_NESTING) return `more than ${MAX_NESTING} levels of nesting`;
  if (typeof type === 'string') return undefined;
  const lists = listsAround + (type.type === 'struct' ? 0 : 1);
  if (lists > MAX_NESTED_LISTS) return `more than ${MAX_NESTED_LISTS} lists or maps within each other`;
  // Each such level would escape, and so double, the text of the one within.
  if (type.type === 'map' && JSON.stringify(type.keyType).includes('"keyType":')) return "a map within a map's key";
  return inner.map((one) => faultOfType(one, depth + 1, lists)).find(Boolean);
}

function innerTypesOf(type: DeltaType): DeltaType[] | undefined {
  if (typeof type === 'string') return PRIMITIVE.test(type) ? [] : undefined;
  if (type.type === 'struct') return type.fields.map((field) => field.type);
  if (type.type === 'array') return [type.elementType];
  return type.type === 'map' ? [type.keyType, type.valueType] : undefined;
}
