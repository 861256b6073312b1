import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import { foldName } from '../../domain/text.js';
import { amount } from '../format.js';
import { BeforeAndAfter, typeOf, Value } from './value.js';
import './records.css';

export type Fields = Record<string, unknown>;

export interface Update {
  before: Fields;
  after: Fields;
  /** By default, the fields whose values differ. */
  changed?: string[];
}

const MANY_COLUMNS = 8;

const fieldOf = (record: Fields, name: string): unknown => (Object.hasOwn(record, name) ? record[name] : undefined);
const namesIn = (records: Fields[]): string[] => [...new Set(records.flatMap((record) => Object.keys(record)))];

/** The key's fields as the records spell them. Without a key, the first field stands in for it. */
function keyAmong(names: string[], keyFields: string[] = []): string[] {
  const spelled = (part: string) =>
    names.includes(part) ? part : (names.find((name) => foldName(name) === foldName(part)) ?? part);
  return keyFields.length > 0 ? keyFields.map(spelled) : names.slice(0, 1);
}

/** A part of a key may be a path into a nested record. */
const keyPartOf = (record: Fields, name: string): unknown =>
  Object.hasOwn(record, name)
    ? record[name]
    : name.split('.').reduce<unknown>((inner, step) => fieldOf(Object(inner) as Fields, step), record);

const Key = ({ record, names }: { record: Fields; names: string[] }) => (
  <span class="dotted">
    {names.map((name) => (
      <span title={name}>
        <Value value={keyPartOf(record, name)} />
      </span>
    ))}
  </span>
);

interface RecordsProps {
  label: string;
  records: Fields[];
  keyFields?: string[];
  /** Columns that are not fields, such as a row's error. They come right after the key. */
  extra?: { title: string; cell: (index: number) => ComponentChildren }[];
}

/** One row for each record, with every field. The key stays in view while the other columns scroll. */
export function RecordsTable({ label, records, keyFields, extra = [] }: RecordsProps) {
  const all = namesIn(records);
  const key = keyAmong(all, keyFields);
  const names = all.filter((name) => !key.includes(name));
  const isMixed = names.map((name) =>
    records.some((record) => ['number', 'boolean', 'list', 'object'].includes(typeOf(fieldOf(record, name)))),
  );
  return (
    <div>
      <div class="records" role="region" aria-label={label} tabIndex={0}>
        <table>
          <thead>
            <tr>
              {key.length > 0 && (
                <th scope="col" class="key">
                  {key.join(' · ')}
                </th>
              )}
              {extra.map(({ title }) => (
                <th scope="col">{title}</th>
              ))}
              {names.map((name) => (
                <th scope="col">
                  <Value value={name} />
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {records.map((record, index) => (
              <tr>
                {key.length > 0 && (
                  <th scope="row" class="key">
                    <Key record={record} names={key} />
                  </th>
                )}
                {extra.map(({ cell }) => (
                  <td>{cell(index)}</td>
                ))}
                {names.map((name, column) => (
                  <td>
                    <Value value={fieldOf(record, name)} isQuoted={isMixed[column]} />
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      {all.length > MANY_COLUMNS && (
        <small>{`${amount(all.length, 'column')}. Scroll sideways to see them all.`}</small>
      )}
    </div>
  );
}

interface UpdatesProps {
  label: string;
  updates: Update[];
  keyFields?: string[];
  /** Shown beside a record's key, such as a link to its history. */
  beside?: (index: number) => ComponentChildren;
}

/** For each record, its key and the fields that changed, with the differences marked. The other fields can be opened. */
export const UpdatesTable = ({ label, updates, keyFields, beside }: UpdatesProps) => (
  <table class="updates" aria-label={label}>
    <thead>
      <tr>
        <th scope="col">Field</th>
        <th scope="col">Before</th>
        <th scope="col">After</th>
      </tr>
    </thead>
    {updates.map((update, index) => (
      <UpdateRows update={update} keyFields={keyFields} beside={beside?.(index)} />
    ))}
  </table>
);

function UpdateRows(props: { update: Update; keyFields?: string[]; beside: ComponentChildren }) {
  const { before, after, changed } = props.update;
  const [isOpen, setOpen] = useState(false);
  const names = namesIn([after, before]);
  const key = keyAmong(names, props.keyFields);
  const differing = new Set(
    names.filter((name) => JSON.stringify(fieldOf(before, name)) !== JSON.stringify(fieldOf(after, name))),
  );
  // A field that the feed ignores may differ without being among the changed ones.
  const listed = new Set(changed?.every((name) => names.includes(name)) ? changed : differing);
  const others = names.length - listed.size;
  return (
    <tbody>
      <tr>
        <th scope="rowgroup" colSpan={3} class="key">
          <div class="row">
            <span class="quiet">{key.join(' · ')}</span>
            <Key record={after} names={key} />
            <div class="actions">
              {props.beside}
              {others > 0 && (
                <button type="button" class="link" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
                  {`${isOpen ? 'Hide' : 'Show'} ${amount(others, 'other field')}`}
                </button>
              )}
            </div>
          </div>
        </th>
      </tr>
      {names
        .filter((name) => isOpen || listed.has(name))
        .map((name) => (
          <tr key={name}>
            <th scope="row">
              <Value value={name} />
            </th>
            {differing.has(name) ? (
              <BeforeAndAfter before={fieldOf(before, name)} after={fieldOf(after, name)} />
            ) : (
              <td colSpan={2}>
                <Value value={fieldOf(after, name)} />
              </td>
            )}
          </tr>
        ))}
    </tbody>
  );
}
