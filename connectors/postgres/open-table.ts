import pg from 'pg';
import { QuaysideError } from '../../domain/failures.js';
import { quoted, quotedList } from '../../domain/text.js';
import type { ReadSettings } from '../../formats/read-settings.js';
import type { LoadContext } from '../contracts/target.js';
import { namedIn, type TableColumn } from './match-columns.js';
import { createTable, fitTable } from './own-table.js';
import { keysOf, uniqueKeyTestSql } from './statements.js';
import { findTable, originNamesFor, withKey, type Table } from './table.js';

const NO_UNIQUE_INDEX = '42P10';

const stopped = (message: string) => new QuaysideError('LoadRefused', message);

/** Creates the table, or adds columns to one that Quayside created. Throws if a field has no clear column. */
export async function openTable(
  client: pg.Client,
  given: string,
  settings: ReadSettings,
  { feed, names, absent = [], newNames = [], types, signal }: LoadContext,
): Promise<Table> {
  const [added, gone] = [new Set(newNames), new Set(absent)];
  // Of two fields that fit one column equally well, the one that has filled it so far keeps it.
  const fields = [...names.filter((name) => !added.has(name)), ...newNames];
  const find = () => findTable(client, given, fields, settings);
  const typed = typedSettings(settings, types);
  const origin = originNamesFor(fields, settings);
  const table =
    (await find()) ?? (await createTable(client, given, [...withKey(names, settings), ...origin], typed).then(find))!;
  /** Spellings share a column only while the file has no more than one of them. */
  const spellingsOf = ({ field, aliases }: TableColumn) => [field, ...aliases].filter((name) => !gone.has(name));

  if (!table.isOurs) requireNamedColumns(table, settings);
  await requireUniqueKey(client, table, settings, feed);
  if (table.isOurs) {
    const sharers = table.columns.flatMap((column) => spellingsOf(column).slice(1));
    const needColumn = new Set([...table.leftOut, ...sharers]);
    const lacking = origin.filter((name) => !table.origin.some(({ field }) => field === name));
    const inOrder = [...fields.filter((field) => needColumn.has(field)), ...lacking];
    return (await fitTable(client, table, inOrder, typed, signal)) ? (await find())! : table;
  }
  for (const column of table.columns) {
    const isFilled = spellingsOf(column).length > 0;
    const rivals = column.rivals.filter((rival) => isFilled || !gone.has(rival));
    if (rivals.length > 0) throw contested(table, column, [column.field, ...rivals]);
    if (spellingsOf(column).length > 1) throw contested(table, column, spellingsOf(column));
  }
  return table;
}

/** In a feed with `sql`, the query's types take the place of those under `columns`. */
export const typedSettings = (settings: ReadSettings, types: LoadContext['types']): ReadSettings =>
  types
    ? { ...settings, columns: Object.fromEntries(Object.entries(types).map(([field, type]) => [field, { type }])) }
    : settings;

function requireNamedColumns({ name, leftOut }: Table, settings: ReadSettings): void {
  const missing = leftOut.filter(namedIn(settings));
  if (missing.length === 0) return;
  const key = missing.find((field) => settings.key?.includes(field));
  const rename = "give the field a column's name under `columns`, with its name in the file as `from`";
  throw stopped(
    key === undefined
      ? `The table ${name} has no writable column for ${quotedList(missing)}, which \`columns\` names. ` +
          `Add the column to the table, or ${rename}. To leave a field out, remove it from \`columns\`.`
      : `The table ${name} has no column for the key ${quoted(key)}. Add the column to the table, or ${rename}.`,
  );
}

const contested = (table: Table, { name }: TableColumn, fields: string[]) =>
  stopped(
    `The fields ${quotedList(fields)} would share the column ${name} of the table ${table.name}. ` +
      `Give each a column of exactly its name, or say which one fills it: \`columns: { ${name}: { from: <field> } }\`.`,
  );

/** Without a unique index on the key, a COPY that is repeated would double its rows. */
export async function requireUniqueKey(client: pg.Client, table: Table, { key = [] }: ReadSettings, feed: string) {
  if (key.length === 0) return;
  if (keysOf(table).length === key.length) {
    try {
      await client.query(uniqueKeyTestSql(table));
      return;
    } catch (error) {
      if (!(error instanceof pg.DatabaseError && error.code === NO_UNIQUE_INDEX)) throw error;
    }
  }
  const cause = `The table ${table.name} has no unique index on the feed's key (${quotedList(key)}).`;
  const primary = table.stored.filter(({ isPrimary }) => isPrimary).map(({ name }) => name);
  if (table.isOurs && primary.length > 0)
    throw stopped(
      `${cause} It was made for the key (${quotedList(primary)}). Put \`key\` back. Or, to keep the new key, ` +
        `run \`DROP TABLE ${table.name}\` and then \`quayside replay ${feed} --reload\`.`,
    );
  throw stopped(
    table.isView
      ? `${cause} It is a view, and must be a simple one of a table that has such an index. Otherwise load that table.`
      : `${cause} Give the table a primary key or a unique index on it, or correct \`key\`.`,
  );
}
