import pg from 'pg';
import { QuaysideError } from '../../../domain/failures.js';
import { foldName, quoted } from '../../../domain/feed/names.js';
import type { ColumnSettings, FeedSettings } from '../../../domain/schemas/feed.js';

/** A column of the table, and the field or path that fills it. */
export interface TableColumn {
  field: string;
  /** Other spellings of it, such as `In stock` for `in_stock`. */
  aliases: string[];
  /** Quoted for a statement. */
  name: string;
  /** As the catalogue writes it, which is fit for a statement. */
  type: string;
  /** `nested` is an array or a composite. */
  kind: 'text' | 'json' | 'nested' | 'other';
  isKey: boolean;
}

export interface Table {
  /** Quoted for a statement. */
  name: string;
  columns: TableColumn[];
  /** The fields that the table has no column for. */
  leftOut: string[];
}

/** A `date` may carry a time, with an offset or without, and only text keeps all three as they are. */
const SQL_TYPES: Partial<Record<NonNullable<ColumnSettings['type']>, string>> = {
  number: 'numeric',
  boolean: 'boolean',
};
const LONGEST_NAME_BYTES = 63;
const OURS = 'Made by Quayside, which adds a column for each new field.';

/** Matches the fields to the columns of the table, which is made if it is not there. */
export async function openTable(
  client: pg.Client,
  given: string,
  fields: string[],
  settings: FeedSettings,
): Promise<Table> {
  const { key = [] } = settings;
  const all = [...key, ...fields.filter((field) => !key.some((part) => foldName(part) === foldName(field)))];
  const asGiven = given.split('.').map(pg.escapeIdentifier).join('.');
  const found = await client.query<{ name: string | null }>(
    'SELECT coalesce(to_regclass($1), to_regclass($2))::text AS name',
    [asGiven, asGiven.toLowerCase()],
  );
  const name = found.rows[0]?.name ?? (await createTable(client, asGiven, all, settings));
  const { rows } = await client.query<Pick<TableColumn, 'name' | 'type' | 'kind'>>(
    `SELECT attname AS name, format_type(atttypid, atttypmod) AS type,
       CASE WHEN typcategory = 'S' THEN 'text' WHEN typcategory IN ('A', 'C') THEN 'nested'
            WHEN typoutput IN ('json_out'::regproc, 'jsonb_out'::regproc) THEN 'json' ELSE 'other' END AS kind
     FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
     WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = ''`,
    [name],
  );

  const table: Table = { name, columns: [], leftOut: [] };
  const unused = new Set(rows);
  const matches = new Map<string, (typeof rows)[number]>();
  for (const spell of [stored, (text: string) => foldName(stored(text)), snakeCase]) {
    for (const field of all) {
      const row = matches.has(field) ? undefined : [...unused].find((each) => spell(each.name) === spell(field));
      if (row && unused.delete(row)) matches.set(field, row);
    }
  }
  const unmatched = all.filter((field) => !matches.has(field) && !key.includes(field));
  for (const field of all) {
    const row = matches.get(field);
    if (row) {
      const aliases = unmatched.filter((other) => snakeCase(other) && snakeCase(other) === snakeCase(field));
      table.columns.push({ ...row, field, aliases, name: pg.escapeIdentifier(row.name), isKey: key.includes(field) });
    } else if (!key.includes(field)) table.leftOut.push(field);
    else
      throw new QuaysideError(
        'LoadRefused',
        `The table ${name} has no column for the key ${quoted(field)}. Add it, or rename the field under \`columns\`.`,
      );
  }
  table.leftOut = table.leftOut.filter((field) => !table.columns.some(({ aliases }) => aliases.includes(field)));
  const added = table.leftOut.find((field) => stored(field) && !rows.some((row) => row.name === stored(field)));
  if (!added) return table;
  const ours = await client.query("SELECT WHERE obj_description($1::regclass, 'pg_class') = $2", [name, OURS]);
  if (!ours.rowCount) return table;
  await client.query(`ALTER TABLE ${name} ADD COLUMN ${definitionOf(added, settings)}`);
  return openTable(client, given, fields, settings);
}

function definitionOf(field: string, { columns = {} }: FeedSettings): string {
  const type = Object.entries(columns).find(([column]) => foldName(column) === foldName(field))?.[1].type;
  return `${pg.escapeIdentifier(stored(field))} ${(type && SQL_TYPES[type]) ?? 'text'}`;
}

async function createTable(client: pg.Client, name: string, fields: string[], settings: FeedSettings) {
  const { key = [] } = settings;
  const nameOf = (field: string) => pg.escapeIdentifier(stored(field));
  const definitions = fields.filter(stored).map((field) => definitionOf(field, settings));
  await client.query(
    `CREATE TABLE IF NOT EXISTS ${name} (${definitions.join(', ')}, PRIMARY KEY (${key.map(nameOf).join(', ')}));
     COMMENT ON TABLE ${name} IS ${pg.escapeLiteral(OURS)}`,
  );
  return name;
}

/** What PostgreSQL keeps of a name. */
function stored(name: string): string {
  return Buffer.from(name.replaceAll('\0', ''))
    .toString('utf8', 0, LONGEST_NAME_BYTES)
    .replace(/\uFFFD$/, '');
}

const snakeCase = (name: string): string =>
  foldName(name)
    .replace(/[^\p{L}\p{N}]+/gu, '_')
    .replace(/^_|_$/g, '');
