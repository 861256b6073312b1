import { LIMITS } from '../limits.js';
import { RowError, type Column } from '../records/column.js';
import type { Reading } from '../records/reading.js';
import type { RecordWriter } from '../records/record-writer.js';
import { textAt, valueAt, type Fields, type Value } from '../values/value.js';

/** Takes the records of a JSON or XML file: applies `columns`, finds the key, and writes each one or its error. */
export function treeRecords(reading: Reading, writer: RecordWriter) {
  const totals = reading.frame?.totals ?? [];
  const mappings = new Map<string, Column[] | string>();

  function mappingOf(name: string): Column[] | string {
    let mapping = mappings.get(name);
    if (mapping !== undefined) return mapping;
    reading.noteFileField(name);
    mapping = reading.mappingOf(name);
    if (mappings.size < LIMITS.names) mappings.set(name, mapping);
    if (typeof mapping === 'string') reading.noteName(mapping);
    return mapping;
  }
  for (const { name } of reading.columns) reading.noteName(name);

  function staysAsItIs(given: Fields): boolean {
    for (const name of given.keys()) if (mappingOf(name) !== name) return false;
    return reading.columns.length === 0;
  }

  function reshape(given: Fields, line: number): { record: Fields; problem?: RowError } {
    if (staysAsItIs(given)) return { record: given };
    const record: Fields = new Map();
    let problem: RowError | undefined;
    for (const [name, value] of given) {
      const mapping = mappingOf(name);
      // Two names that differ only in case are two fields, and both stay.
      if (typeof mapping === 'string')
        record.set(mapping === name || given.has(mapping) || record.has(mapping) ? name : mapping, value);
      else for (const column of mapping) record.set(column.name, value);
    }
    for (const column of reading.columns) {
      const found = column.isSupplied ? undefined : valueAt(given, column.from);
      column.isInFile ||= found !== undefined;
      const value = column.convert(found, line);
      if (value instanceof RowError) {
        problem ??= value;
        record.delete(column.name);
      } else record.set(column.name, value);
    }
    return { record, problem };
  }

  return (given: Value, line: number, damage?: string): void => {
    if (!(given instanceof Map)) return writer.reject(line, damage ?? 'this is not an object', given, 'unreadable');
    for (const total of totals) total.add(valueAt(given, total.from), line);
    const { record, problem } = reshape(given, line);
    const key = reading.key.map((path) => textAt(record, path));
    const keyError = reading.keyError(key);
    // A query may drop a row that has no key, so its result is checked instead.
    const reason = damage ?? problem?.reason ?? (reading.settings.sql ? undefined : keyError?.reason);
    if (reason !== undefined) {
      const isKeyLost = reading.key.some((name) => reading.columnNamed(name) && valueAt(record, name) === undefined);
      const isKeyUnreadable = key.length === 0 || keyError || isKeyLost || damage;
      return writer.reject(line, reason, given, isKeyUnreadable ? 'unreadable' : key);
    }
    writer.record(record, key, line);
  };
}
