import pg from 'pg';
import { foldName } from '../../domain/text.js';
import type { ReadSettings } from '../../formats/read-settings.js';
import { matchColumns, type Matching, type StoredColumn, type TableColumn } from './match-columns.js';

interface Relation {
  /** Quoted for a statement. */
  name: string;
  /** Also quoted. */
  schema: string;
  /** Quayside made it, and may add columns. */
  isOurs: boolean;
  isView: boolean;
  /** A view's condition or row-level security may hide a row that was written. */
  mayHideRows: boolean;
  /** It hides no row, and has no rule or child table that could lead one past its unique index. */
  isPlain: boolean;
}

export interface Table extends Relation, Matching {
  /** All of its columns, filled or not. */
  stored: StoredColumn[];
  /** The columns that Quayside fills itself. They are not among `columns`. */
  origin: TableColumn[];
}

export const OWN_TABLE_COMMENT = 'Made by Quayside, which adds a column for each new field.';

const RELATION = `
  SELECT oid::regclass::text AS name, relnamespace::regnamespace::text AS schema, obj_description(oid, 'pg_class') IS NOT DISTINCT FROM $3 AS "isOurs",
    relkind = 'v' AS "isView", relkind = 'v' OR row_security_active(oid) AS "mayHideRows",
    NOT (relhasrules OR row_security_active(oid) OR (relhassubclass AND relkind = 'r')) AS "isPlain"
  FROM pg_class WHERE oid = coalesce(to_regclass($1), to_regclass($2))`;

/** A view's column is taken to be the one of that name in the tables that the view reads. */
const COLUMNS = `
  WITH RECURSIVE sources(id) AS (
    SELECT $1::regclass::oid
    UNION
    SELECT refobjid FROM sources JOIN pg_rewrite ON ev_class = id AND ev_type = '1'
    JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = pg_rewrite.oid AND refclassid = 'pg_class'::regclass
  ), origins AS (
    SELECT attname, bool_or(attnum = ANY (conkey)) AS is_primary,
      bool_or(attidentity <> '' OR pg_get_expr(adbin, adrelid) LIKE 'nextval(%') AS is_numbered
    FROM sources JOIN pg_attribute ON attrelid = id
    LEFT JOIN pg_attrdef ON adrelid = id AND adnum = attnum
    LEFT JOIN pg_constraint ON conrelid = id AND contype = 'p'
    GROUP BY attname
  )
  SELECT attname AS name, format_type(atttypid, atttypmod) AS type, col_description(attrelid, attnum) AS comment,
    CASE typcategory WHEN 'S' THEN 'text' WHEN 'D' THEN 'time' WHEN 'A' THEN 'array' WHEN 'C' THEN 'composite'
      ELSE CASE WHEN typoutput IN ('json_out'::regproc, 'jsonb_out'::regproc) THEN 'json' ELSE 'other' END END AS kind,
    typoutput IN ('textout'::regproc, 'varcharout'::regproc, 'bpcharout'::regproc) AND collisdeterministic AS "isBytewise",
    typoutput = 'date_out'::regproc AS "isDay", attgenerated <> '' AS "isGenerated", is_numbered IS TRUE AS "isNumbered", is_primary IS TRUE AS "isPrimary"
  FROM pg_attribute JOIN origins USING (attname) JOIN pg_type ON pg_type.oid = atttypid
  LEFT JOIN pg_collation ON pg_collation.oid = attcollation
  WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum`;

/** Under `append`, Quayside fills these itself, in any table that has them. */
export const ORIGIN_NAMES = ['_feed', '_file'];

/** Those of them that no field of the records fills. */
export const originNamesFor = (fields: string[], { append }: ReadSettings): string[] =>
  append ? ORIGIN_NAMES.filter((name) => !fields.includes(name)) : [];

const asOriginColumn = (column: StoredColumn): TableColumn => ({
  ...column,
  name: pg.escapeIdentifier(column.name),
  field: column.name,
  aliases: [],
  rivals: [],
  isKey: false,
});

/** Matches the fields to the columns of the table, if it is there. */
export async function findTable(
  client: pg.Client,
  given: string,
  fields: string[],
  settings: ReadSettings,
): Promise<Table | undefined> {
  const name = quotedTable(given);
  const found = await client.query<Relation>(RELATION, [name, name.toLowerCase(), OWN_TABLE_COMMENT]);
  const [relation] = found.rows;
  if (!relation) return undefined;
  const { rows: stored } = await client.query<StoredColumn>(COLUMNS, [relation.name]);
  const isOrigin = (column: StoredColumn) => originNamesFor(fields, settings).includes(column.name);
  const [origin, others] = [stored.filter(isOrigin).map(asOriginColumn), stored.filter((column) => !isOrigin(column))];
  return { ...relation, stored, origin, ...matchColumns(others, withKey(fields, settings), settings, relation.isOurs) };
}

export const quotedTable = (given: string): string => given.split('.').map(pg.escapeIdentifier).join('.');

export const withKey = (fields: string[], { key = [] }: ReadSettings): string[] => [
  ...key,
  ...fields.filter((field) => !key.some((part) => foldName(part) === foldName(field))),
];
