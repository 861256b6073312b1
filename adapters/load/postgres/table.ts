import pg from 'pg';
import { QuaysideError } from '../../../domain/failures.js';
import { foldName, quoted } from '../../../domain/feed/names.js';
import type { ColumnSettings, FeedSettings } from '../../../domain/schemas/feed.js';
import { matchColumns, storedName, type Matching, type StoredColumn } from './match-columns.js';

export interface Table extends Matching {
  /** Quoted for a statement. */
  name: string;
  /** Quayside made it, and may add columns. */
  isOurs: boolean;
}

/** A `date` may carry a time, with an offset or without, and only text keeps all three as they are. */
const SQL_TYPES: Partial<Record<NonNullable<ColumnSettings['type']>, string>> = {
  number: 'numeric',
  boolean: 'boolean',
};
const OURS = 'Made by Quayside, which adds a column for each new field.';

const quotedTable = (given: string): string => given.split('.').map(pg.escapeIdentifier).join('.');
const withKey = (fields: string[], key: string[]): string[] => [
  ...key,
  ...fields.filter((field) => !key.some((part) => foldName(part) === foldName(field))),
];

/** Matches the fields to the columns of the table, if it is there. */
export async function findTable(
  client: pg.Client,
  given: string,
  fields: string[],
  { key = [] }: FeedSettings,
): Promise<Table | undefined> {
  const found = await client.query<Pick<Table, 'name' | 'isOurs'>>(
    `SELECT id::text AS name, obj_description(id, 'pg_class') IS NOT DISTINCT FROM $3 AS "isOurs"
     FROM coalesce(to_regclass($1), to_regclass($2)) AS id WHERE id IS NOT NULL`,
    [quotedTable(given), quotedTable(given).toLowerCase(), OURS],
  );
  const [table] = found.rows;
  if (!table) return undefined;
  const { rows } = await client.query<StoredColumn>(
    `SELECT attname AS name, format_type(atttypid, atttypmod) AS type,
       CASE WHEN typcategory = 'S' THEN 'text' WHEN typcategory = 'D' THEN 'time' WHEN typcategory IN ('A', 'C') THEN 'nested'
            WHEN typoutput IN ('json_out'::regproc, 'jsonb_out'::regproc) THEN 'json' ELSE 'other' END AS kind
     FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
     WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY attnum`,
    [table.name],
  );
  return { ...table, ...matchColumns(rows, withKey(fields, key), key) };
}

/** Makes the table if it is not there, and gives one that we made a column for each new field. */
export async function openTable(
  client: pg.Client,
  given: string,
  fields: string[],
  settings: FeedSettings,
): Promise<Table> {
  const { key = [] } = settings;
  const find = () => findTable(client, given, fields, settings);
  const table = (await find()) ?? (await createTable(client, given, withKey(fields, key), settings).then(find))!;
  const keyless = table.leftOut.find((field) => key.includes(field));
  if (keyless !== undefined)
    throw new QuaysideError(
      'LoadRefused',
      `The table ${table.name} has no column for the key ${quoted(keyless)}. Add it, or rename the field under \`columns\`.`,
    );
  const added = table.isOurs ? table.leftOut.filter(storedName) : [];
  if (added.length === 0) return table;
  const additions = added.map((field) => `ADD COLUMN IF NOT EXISTS ${definitionOf(field, settings)}`);
  await client.query(`ALTER TABLE ${table.name} ${additions.join(', ')}`);
  return (await find())!;
}

function definitionOf(field: string, { columns = {} }: FeedSettings): string {
  const type = Object.entries(columns).find(([column]) => foldName(column) === foldName(field))?.[1].type;
  return `${pg.escapeIdentifier(storedName(field))} ${(type && SQL_TYPES[type]) ?? 'text'}`;
}

async function createTable(client: pg.Client, given: string, fields: string[], settings: FeedSettings) {
  const name = quotedTable(given);
  const keyNames = (settings.key ?? []).map((field) => pg.escapeIdentifier(storedName(field)));
  const definitions = fields.filter(storedName).map((field) => definitionOf(field, settings));
  await client.query(
    `CREATE TABLE IF NOT EXISTS ${name} (${definitions.join(', ')}, PRIMARY KEY (${keyNames.join(', ')}));
     COMMENT ON TABLE ${name} IS ${pg.escapeLiteral(OURS)}`,
  );
}
