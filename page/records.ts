import type { ResultKind } from '../domain/layout.js';
import { make, row, table } from './dom.js';

type Fields = Record<string, unknown>;

const LONGEST_TEXT = 400;
const MOST_FIELDS = 40;
/** Of the fields that stayed the same, the first few tell which record it is. */
const UNCHANGED_SHOWN = 3;

/** A reviver that keeps numbers as they were written, in the browsers that can. */
export function keepingDigits(_name: string, value: unknown, context?: { source?: string }): unknown {
  const { rawJSON } = JSON as { rawJSON?: (text: string) => unknown };
  return typeof value === 'number' && rawJSON && context?.source ? rawJSON(context.source) : value;
}

function textOf(value: unknown): string {
  const text = typeof value === 'string' ? value : (JSON.stringify(value) ?? '');
  return text.length > LONGEST_TEXT ? `${text.slice(0, LONGEST_TEXT)}…` : text;
}

const fieldOf = (record: Fields, name: string): string =>
  textOf(Object.hasOwn(record, name) ? record[name] : undefined);
const namesIn = (records: Fields[]): string[] => [...new Set(records.flatMap((record) => Object.keys(record)))];

export function entriesView(kind: ResultKind, entries: Fields[]): HTMLElement[] {
  if (kind === 'updated') return entries.map(sideBySide);
  const names = namesIn(entries).slice(0, MOST_FIELDS);
  return [
    table(
      names.map(textOf),
      entries.map((entry) => row(...names.map((name) => fieldOf(entry, name)))),
    ),
  ];
}

function sideBySide(entry: Fields): HTMLElement {
  const { before, after, changed } = entry as { before: Fields; after: Fields; changed: string[] };
  const isChanged = new Set(changed);
  let unchanged = 0;
  const rows = namesIn([after, before])
    .filter((name) => isChanged.has(name) || unchanged++ < UNCHANGED_SHOWN)
    .slice(0, MOST_FIELDS)
    .map((name) => {
      const cell = (record: Fields, className: string) =>
        make('td', isChanged.has(name) ? className : '', fieldOf(record, name));
      return make('tr', '', make('td', '', textOf(name)), cell(before, 'was'), cell(after, 'is'));
    });
  return table(['Field', 'Before', 'After'], rows, 'pair');
}
