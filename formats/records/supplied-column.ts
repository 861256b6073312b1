import { QuaysideError } from '../../domain/failures.js';
import { quoted } from '../../domain/text.js';
import type { ColumnSettings } from '../read-settings.js';
import { Literal, NULL, type Value } from '../values/value.js';
import { Column, RowError } from './column.js';

/** What `$file.name` and `$file.date` stand for. The date is YYYY-MM-DD. */
export interface FileFacts {
  name: string;
  date?: string;
}

/** Each fact, with the types that it can be given. */
const FACTS = new Map<string | undefined, ColumnSettings['type'][]>([
  ['$file.name', ['text', 'number', 'date']],
  ['$file.date', ['text', 'date']],
  ['$file.line', ['text', 'number']],
]);

/** A constant does not come from the partner, so the partner's way to write numbers and dates does not apply. */
const CONSTANTS: Record<string, [spelling: RegExp, example: string]> = {
  number: [/^[-+]?\d+(\.\d+)?$/, 'a number such as 1234.5'],
  date: [/^\d{4}-\d\d-\d\d/, 'a date such as 2027-01-31'],
};

export const isFact = ({ from }: ColumnSettings): boolean => FACTS.has(from);
export const isSupplied = (settings: ColumnSettings): boolean => settings.value !== undefined || isFact(settings);

/** A constant, or a fact about the file. Its value does not come from the rows. */
export class SuppliedColumn extends Column {
  override readonly isSupplied = true;
  private readonly constant: Value | RowError | undefined;

  constructor(name: string, settings: ColumnSettings, facts: FileFacts) {
    super(name, settings, { decimal: '.' });
    const { from, value } = settings;
    if (from === '$file.line') return;
    const given = from === undefined ? (value ?? NULL) : from === '$file.name' ? facts.name : facts.date;
    if (given === undefined)
      throw new QuaysideError('BadConfiguration', `${quoted(name)} is from $file.date, but the file has no date.`);
    this.constant = super.convert(given, 1);
  }

  override convert(_: Value | undefined, line: number): Value | RowError {
    return this.constant ?? (this.type === 'text' ? String(line) : new Literal(String(line)));
  }
}

/** The setting of a constant or a fact that cannot work, and why. */
export function suppliedFault(name: string, settings: ColumnSettings): [setting: string, cause: string] | undefined {
  const { from, value, type } = settings;
  if (value !== undefined && from !== undefined) return ['value', 'give either `value` or `from`'];
  const types = FACTS.get(from);
  if (!types && /^\$file\b/i.test(from ?? '')) return ['from', `expected one of ${[...FACTS.keys()].join(', ')}`];
  if (types && type && !types.includes(type)) return ['type', `${from} can only be ${types.join(' or ')}`];
  if (value === undefined) return undefined;
  if (settings.decimal) return ['decimal', 'a constant is always written with a decimal point'];
  const [spelling, example] = CONSTANTS[type ?? ''] ?? [];
  if (value && spelling && !spelling.test(value)) return ['value', `expected ${example}`];
  const converted = new SuppliedColumn(name, settings, { name }).convert(undefined, 1);
  return converted instanceof RowError ? ['value', converted.reason] : undefined;
}
