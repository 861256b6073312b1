import { LIMITS } from '../limits.js';
import { Problem, type Column } from '../records/column.js';
import type { Reading } from '../records/reading.js';
import type { RecordWriter } from '../records/record-writer.js';
import { textAt, valueAt, type Fields, type Value } from '../values/value.js';

/** Takes the records of a JSON or XML file: applies `columns`, finds the key, and writes each one or its error. */
export function treeRecords(reading: Reading, writer: RecordWriter) {
  const totals = reading.frame?.totals ?? [];
  const fates = new Map<string, Column[] | string>();

  function fateOf(name: string): Column[] | string {
    let fate = fates.get(name);
    if (fate !== undefined) return fate;
    reading.noteFileField(name);
    fate = reading.fateOf(name);
    if (fates.size < LIMITS.names) fates.set(name, fate);
    if (typeof fate === 'string') reading.noteName(fate);
    return fate;
  }
  for (const { name } of reading.columns) reading.noteName(name);

  function staysAsItIs(given: Fields): boolean {
    for (const name of given.keys()) if (fateOf(name) !== name) return false;
    return reading.columns.length === 0;
  }

  function reshape(given: Fields, line: number): { record: Fields; problem?: Problem } {
    if (staysAsItIs(given)) return { record: given };
    const record: Fields = new Map();
    let problem: Problem | undefined;
    for (const [name, value] of given) {
      const fate = fateOf(name);
      // Two names that differ only in case are two fields, and both stay.
      if (typeof fate === 'string')
        record.set(fate === name || given.has(fate) || record.has(fate) ? name : fate, value);
      else for (const column of fate) record.set(column.name, value);
    }
    for (const column of reading.columns) {
      const found = valueAt(given, column.from);
      column.isInFile ||= found !== undefined;
      const value = column.convert(found, line);
      if (value instanceof Problem) {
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
    const keyProblem = reading.keyProblem(key);
    const reason = damage ?? problem?.reason ?? keyProblem?.reason;
    if (reason !== undefined) {
      const isKeyLost = reading.key.some((name) => reading.columnNamed(name) && valueAt(record, name) === undefined);
      return writer.reject(
        line,
        reason,
        given,
        key.length === 0 || keyProblem || isKeyLost || damage ? 'unreadable' : key,
      );
    }
    writer.record(record, key, line);
  };
}
