import { foldName } from '../../domain/text.js';
import type { ReadRequest } from '../read-feed.js';
import type { RecordsRead } from '../read-records.js';
import type { ColumnSettings, ReadSettings } from '../read-settings.js';
import type { FeedMemory } from '../records/reading.js';
import type { QueryResult, ResultColumn } from './run-query.js';
import { remembered, type Shape } from './shapes.js';
import { sqlCase } from './syntax.js';
import type { Input } from './write-input.js';

type FieldType = NonNullable<ColumnSettings['type']>;

/** In a feed with `sql`, `names` and `absent` are about the query's result. */
export interface QueryMemory extends FeedMemory {
  /** The type of each field of the result. A field that has only ever been NULL has none. */
  types?: Record<string, FieldType>;
  /** The fields that the query reads. */
  input?: Pick<FeedMemory, 'names' | 'absent'> & { shapes: [name: string, shape: Shape][] };
}

interface Ran {
  input: Input;
  result: QueryResult;
  isFilled: boolean[];
  /** The names that the query uses, in `sqlCase`. */
  names: string[];
}

/** The memory as the reader left it. */
export function inputMemory(memory: QueryMemory | undefined): FeedMemory | undefined {
  if (!memory?.input) return memory;
  const { input, types: _, ...rest } = memory;
  return { ...rest, names: input.names, absent: input.absent };
}

export const declaredType = ({ columns = {} }: ReadSettings, field: string): FieldType | undefined =>
  Object.entries(columns).find(([name]) => foldName(name) === foldName(field))?.[1].type;

const foldedSet = (names: string[] = []) => new Set(names.map(foldName));

/** What the guard against lost columns needs, and what the next version needs. Without `ran`, the file had no records. */
export function factsOfResult(
  { settings, memory }: Pick<ReadRequest, 'settings' | 'memory'>,
  read: RecordsRead,
  ran?: Ran,
): Pick<RecordsRead, 'fileFields' | 'unfilled'> & { memory: QueryMemory } {
  const earlier: QueryMemory = memory ?? { names: [] };
  const shapes = new Map(earlier.input?.shapes);
  for (const { name, shape } of ran?.input.fields ?? []) if (shape) shapes.set(name, remembered(shape));
  const input = { names: read.memory.names, absent: read.memory.absent, shapes: [...shapes] };
  if (!ran) {
    const { names, absent, types } = earlier;
    return { fileFields: read.fileFields, unfilled: [], memory: { ...read.memory, names, absent, types, input } };
  }

  const { columns } = ran.result;
  const fieldOf = ({ field }: ResultColumn) => (field === undefined ? undefined : ran.input.fields[field]!.name);
  const gone = foldedSet(input.absent);
  const inFile = foldedSet(input.names.filter((name) => !gone.has(foldName(name))));
  const present = columns.filter((at) => at.kind || !at.isFromStar || inFile.has(foldName(fieldOf(at)!)));
  const inResult = foldedSet(present.map(({ name }) => name));
  const absent = earlier.names.filter((name) => !inResult.has(foldName(name)));
  const types = columns.flatMap((column) => {
    const type = typeOf(column, fieldOf(column), settings) ?? earlier.types?.[column.name];
    return type ? [[column.name, type] as const] : [];
  });

  // A column that is empty while the query misses one of its fields has probably lost that field.
  const isOptional = (name: string) => settings.columns?.[name]?.required === false;
  const missing = [...(input.absent ?? []), ...read.unfilled.filter((name) => !isOptional(name))];
  const missesField = missing.some((name) => ran.names.includes(sqlCase(name)));
  const isUnfilled = (column: ResultColumn) =>
    column.kind ? missesField && !ran.isFilled[columns.indexOf(column)] : missing.includes(fieldOf(column)!);
  return {
    // What an earlier query made, and this one does not, was not lost by the file.
    fileFields: [...read.fileFields, ...absent.filter((name) => !gone.has(foldName(name)))],
    unfilled: present.filter(isUnfilled).map(({ name }) => name),
    memory: {
      ...read.memory,
      names: [...present.map(({ name }) => name), ...absent],
      absent: absent.length > 0 ? absent : undefined,
      types: { ...earlier.types, ...Object.fromEntries(types) },
      input,
    },
  };
}

/** A field that passes through has the type that it would have without the query. */
function typeOf({ kind }: ResultColumn, field: string | undefined, settings: ReadSettings): FieldType | undefined {
  if (field !== undefined) return declaredType(settings, field) ?? 'text';
  if (kind === 'null') return undefined;
  return kind === 'float' || kind === 'double'
    ? 'number'
    : kind === 'number' || kind === 'boolean' || kind === 'date'
      ? kind
      : 'text';
}
