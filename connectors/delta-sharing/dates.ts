import { QuaysideError } from '../../domain/failures.js';
import { named, type Field, type Table } from '../../formats/parquet/table.js';
import type { SharedFile } from './listing.js';
import type { DeltaSharingSettings } from './schema.js';

export type Filter = DeltaSharingSettings['filter'];

/** The filter's column, or else the table's only partition column of the type `date`. */
function dateColumnOf({ partitionColumns }: Table, filter: Filter): Field | undefined {
  if (filter) return named(partitionColumns, filter.date_field_name);
  const dates = partitionColumns.filter(({ type }) => type === 'date');
  return dates.length === 1 ? dates[0] : undefined;
}

export function requireDateColumn(table: Table, filter: Filter): void {
  if (!filter || dateColumnOf(table, filter)) return;
  const names = table.partitionColumns.map(({ name }) => name).join(', ');
  throw new QuaysideError(
    'BadConfiguration',
    `filter.date_field_name: "${filter.date_field_name}" is not a partition column. The table has ${names || 'none'}.`,
  );
}

/** The partition's date as `2027-01-02`, if it has one. Text and integer columns may hold it as `20270102`. */
export function dayOf(file: SharedFile, filter: Filter): string | undefined {
  const column = dateColumnOf(file.table, filter);
  const value = column && file.partitionValues.get(column.name);
  if (!value) return undefined;
  const [, year, month, day] = /^(\d{4})[-/]?(0[1-9]|1[0-2])[-/]?([0-2]\d|3[01])(?:$|[T ])/.exec(value) ?? [];
  if (year) return `${year}-${month}-${day}`;
  if (!hasBounds(filter)) return undefined;
  throw new QuaysideError(
    'BadConfiguration',
    `filter.date_field_name: the partition ${column.name}=${value.slice(0, 60)} is not a date such as 2027-01-02.`,
  );
}

/** As in SQL, a null date is within no bounds. */
export function isWanted(file: SharedFile, filter: Filter): boolean {
  if (!hasBounds(filter)) return true;
  const day = dayOf(file, filter);
  return day !== undefined && isWithin(day, filter);
}

export function isWithin(day: string, filter: Filter): boolean {
  const [since, until] = [filter?.since_datetime_value?.date_value, filter?.until_datetime_value?.date_value];
  return (!since || day >= since) && (!until || day < until);
}

/** Only for a real date column: a server that compared other types by its own rules could leave out wanted files. */
export function predicateHintsOf(table: Table, filter: Filter): string | undefined {
  const column = dateColumnOf(table, filter);
  if (column?.type !== 'date') return undefined;
  const bounds = { greaterThanOrEqual: filter?.since_datetime_value, lessThan: filter?.until_datetime_value };
  const comparisons = Object.entries(bounds).flatMap(([op, bound]) => {
    const literal = { op: 'literal', value: bound?.date_value, valueType: 'date' };
    return bound ? [{ op, children: [{ op: 'column', name: column.name, valueType: 'date' }, literal] }] : [];
  });
  const predicate = comparisons.length > 1 ? { op: 'and', children: comparisons } : comparisons[0];
  return predicate && JSON.stringify(predicate);
}

const hasBounds = (filter: Filter): boolean => Boolean(filter?.since_datetime_value ?? filter?.until_datetime_value);
