import { DuckDBTypeId as Id, type DuckDBConnection, type DuckDBType } from '@duckdb/node-api';
import { QuaysideError } from '../../domain/failures.js';
import { quoted, quotedList } from '../../domain/text.js';
import { sqlPath, sqlText, toTsv, withDuckDb } from '../duckdb.js';
import { LIMITS, unreadable } from '../limits.js';
import { refuseRounding } from './rounding.js';
import { isExact, sqlTypeOf } from './shapes.js';
import { partsOf, RECORDS, sqlCase, sqlName, sqlOf, type Select } from './syntax.js';
import { NUMBERED, ROW, trace, type Trace } from './trace.js';
import type { InputField } from './write-input.js';

export interface QueryLimits {
  /** Of processor time, so that a busy machine fails no query. */
  seconds: number;
  /** For the whole process. DuckDB gets a part of it, and spills to disk beyond that. */
  memoryMb: number;
  /** For the result, and again for what is spilled. */
  diskMb: number;
}

export interface QueryRequest {
  sql: string;
  query: Select;
  fields: InputField[];
  /** What `writeQueryInput` wrote. */
  input: string;
  /** Gets a line for each row: its `ROW` or nothing, and the JSON of each computed column, between tabs. */
  output: string;
  folder: string;
  limits: QueryLimits;
}

/** How DuckDB's JSON for a value is to be understood. An array holds the kind of a list's items, or of a map's values. */
export type Kind =
  | 'text'
  | 'number'
  | 'float'
  | 'double'
  | 'boolean'
  | 'date'
  | 'json'
  | 'null'
  | [Kind]
  | Map<string, Kind>;

/** A column of the result is either copied from a field of the record, or computed. */
export type ResultColumn = { name: string } & (
  | { field: number; isFromStar: boolean; kind?: undefined }
  | { field?: undefined; kind: Kind }
);

export interface QueryResult {
  columns: ResultColumn[];
  /** What each row stands for. */
  rows: 'record' | 'group' | 'unknown';
}

const DUCKDB_SHARE = 0.5;
/** For a query that takes one row at a time, whose result is the same with any number. */
const STREAMING_THREADS = 2;

/** Runs a query that `checkQuery` has passed. Use `inQueryProcess`, which enforces the limits. */
export function runQuery(request: QueryRequest): Promise<QueryResult> {
  const { folder, limits, fields } = request;
  // With one thread, even the order of a group's items and of a sum's terms is the same each time.
  return withDuckDb({ folder, memoryMb: Math.floor(limits.memoryMb * DUCKDB_SHARE), threads: 1 }, async (db) => {
    const names = columnNames(fields);
    await lockDown(db, request);
    try {
      await createStandIn(db, fields, names);
      await refuseRounding(db, request.sql, request.query);
      await createViews(db, request, names);
      return await writeResult(db, request, names);
    } catch (error) {
      throw error instanceof QuaysideError ? error : explained(error as Error, request);
    }
  });
}

/** `checkQuery` has refused whatever we know to reach outside. These settings stop the rest. */
export async function lockDown(db: DuckDBConnection, request: Pick<QueryRequest, 'input' | 'output' | 'limits'>) {
  const { input, output, limits } = request;
  await db.run(
    `SET allowed_paths = [${sqlText(input)}, ${sqlPath(input)}, ${sqlText(output)}];
     SET max_temp_directory_size = '${limits.diskMb}MB';
     SET allowed_configs = ['threads'];
     SET enable_external_access = false;
     SET lock_configuration = true`,
  );
}

/** JSON allows names that SQL does not: empty ones, and two that differ only in case. */
function columnNames(fields: InputField[]): string[] {
  const taken = new Set([ROW]);
  return fields.map(({ name }, field) => {
    const unique = /^[^\0]+$/.test(name) && !taken.has(sqlCase(name)) ? name : `${name.replaceAll('\0', '')}:${field}`;
    taken.add(sqlCase(unique));
    return unique;
  });
}

async function createStandIn(db: DuckDBConnection, fields: InputField[], names: string[]): Promise<void> {
  if (fields.length === 0) throw unreadable('its records have no fields for `sql` to read.');
  const types = fields.map(({ shape }) => (shape ? sqlTypeOf(shape) : 'VARCHAR'));
  const columns = types.map((type, field) => `CAST(NULL AS ${type}) AS ${sqlName(names[field]!)}`);
  await db.run(`CREATE VIEW ${RECORDS} AS SELECT ${columns.join(', ')}`);
}

async function createViews(db: DuckDBConnection, { fields, input }: QueryRequest, names: string[]): Promise<void> {
  const written = fields.flatMap(({ shape }, field) => (shape ? `"${field}": ${sqlText(sqlTypeOf(shape, true))}` : []));
  // DuckDB computes only the columns that a query uses, so only such a query meets these errors.
  const columns = fields.map(({ name, shape }, field) => {
    const failure = (cause: string) => `error(${sqlText(`${quoted(name)} ${cause}`)})`;
    if (!shape) return `CAST(${failure('was not loaded')} AS VARCHAR)`;
    return `CAST(${isExact(shape) ? `"${field}"` : failure(TOO_WIDE)} AS ${sqlTypeOf(shape)})`;
  });
  await db.run(
    `CREATE VIEW ${sqlName(NUMBERED)} AS
       SELECT ${columns.map((sql, field) => `${sql} AS ${sqlName(names[field]!)}, `).join('')} CAST("row" AS BIGINT) AS ${sqlName(ROW)}
       FROM read_json(${sqlPath(input)}, format = 'newline_delimited', hive_partitioning = false,
         maximum_object_size = ${2 * LIMITS.recordBytes}, columns = {${['"row": \'VARCHAR\'', ...written].join(', ')}});
     CREATE OR REPLACE VIEW ${RECORDS} AS SELECT * EXCLUDE (${sqlName(ROW)}) FROM ${sqlName(NUMBERED)}`,
  );
}

const TOO_WIDE =
  'has numbers with more digits than DuckDB can hold. Select the field unchanged, or give it `type: text` under `columns`';

async function writeResult(db: DuckDBConnection, request: QueryRequest, names: string[]): Promise<QueryResult> {
  const { fields, query, output } = request;
  requireUserField(query, names);
  const described = await db.prepare(request.sql);
  const traced = await boundTrace(db, query);
  const numbers = new Map(names.map((name, field) => [sqlCase(name), field]));
  const given = Array.from({ length: described.columnCount }, (_, position) => described.columnName(position));
  const columns = given.map((name, position): ResultColumn => {
    const origin = traced?.originOf(name);
    const field = origin && numbers.get(sqlCase(origin.field));
    const ownName = fields[names.indexOf(name)]?.name ?? name;
    if (field !== undefined) return { name: ownName, field, isFromStar: origin!.isFromStar };
    return { name: ownName, kind: kindOf(described.columnType(position)) };
  });
  requireDistinct(given);

  const values = columns.flatMap(({ kind }, position) => (kind ? `coalesce(to_json(c${position}), 'null')` : []));
  const aliases = [...columns.map((_, position) => `c${position}`), ...(traced ? ['source'] : [])];
  const order = traced && !traced.isOrdered && mayReorder(query) ? 'ORDER BY source, row_number() OVER ()' : '';
  if (traced && !traced.isOrdered && !order) await db.run(`SET threads = ${STREAMING_THREADS}`);
  await db.run(
    `COPY (SELECT ${[traced ? 'source' : '0', ...values].join(', ')}
           FROM (${traced?.sql ?? (await sqlOf(db, query))}) AS result(${aliases.join(', ')}) ${order})
     ${toTsv(output).replace(/\)$/, ', USE_TMP_FILE false)')}`,
  );
  return { columns, rows: !traced ? 'unknown' : traced.isGrouped ? 'group' : 'record' };
}

/** Only DuckDB's binder knows an aggregate with no GROUP BY, whose one row comes from no record. */
async function boundTrace(db: DuckDBConnection, query: Select): Promise<(Trace & { sql: string }) | undefined> {
  const traced = trace(query);
  if (!traced) return undefined;
  const sql = await sqlOf(db, traced.query);
  return db.prepare(sql).then(
    () => ({ ...traced, sql }),
    () => undefined,
  );
}

/** Filters and projections keep the order of their rows, so they need no sort. */
const mayReorder = (query: Select): boolean =>
  partsOf(query).some(
    (part) =>
      ['WINDOW', 'SUBQUERY'].includes(part.class ?? '') ||
      ['JOIN', 'DISTINCT_MODIFIER'].includes(part.type ?? '') ||
      part.group_expressions ||
      part.aggregate_handling === 'FORCE_AGGREGATES',
  );

/** Without such a column, DuckDB takes `user` for the name of its own user. */
function requireUserField(query: Select, fields: string[]): void {
  const parts = partsOf(query);
  const names = [
    ...fields,
    ...parts.flatMap(({ alias = '', column_name_alias = [] }) => [alias, ...column_name_alias]),
  ];
  if (names.some((name) => sqlCase(name) === 'user')) return;
  if (parts.some(({ column_names }) => sqlCase(column_names?.join('.')) === 'user'))
    throw unreadable(`\`sql\` failed: the records have no field "user". Their fields are ${quotedList(fields)}.`);
}

function requireDistinct(names: string[]): void {
  const seen = new Set<string>();
  const twice = names.find((name) => seen.size === seen.add(sqlCase(name)).size);
  if (twice === undefined) return;
  throw unreadable(
    `\`sql\` gives two columns the name ${quoted(twice)}. Rename one with AS. To change a field, write ` +
      `SELECT * REPLACE (… AS ${twice}).`,
  );
}

const NUMBERS = /^(U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DECIMAL|BIGNUM)$/;

function kindOf(type: DuckDBType): Kind {
  if (type.alias === 'JSON') return 'json';
  switch (type.typeId) {
    case Id.LIST:
    case Id.ARRAY:
    case Id.MAP:
      return [kindOf(type.valueType)];
    case Id.STRUCT:
      return new Map(type.entryNames.map((name, entry) => [name, kindOf(type.entryTypes[entry]!)]));
    case Id.FLOAT:
      return 'float';
    case Id.DOUBLE:
      return 'double';
    case Id.BOOLEAN:
      return 'boolean';
    case Id.SQLNULL:
      return 'null';
    default:
      return NUMBERS.test(Id[type.typeId]) ? 'number' : /^(DATE|TIMESTAMP)/.test(Id[type.typeId]) ? 'date' : 'text';
  }
}

/** DuckDB's first lines give the cause. The rest quotes the statement that we built, or suggests settings. */
function explained({ message }: Error, { fields, limits }: QueryRequest): Error {
  const [, type = '', cause = message] = /^(?:Failed to [\w ]+: )?([\w ]+?) Error: (.*)/s.exec(message) ?? [];
  if (type === 'IO') return new Error(message);
  if (cause.startsWith('Malformed JSON in file'))
    return unreadable('`sql` cannot read a text that has half of a Unicode character, such as \\ud800.');
  if (type === 'Out of Memory') return /temp_directory_size/.test(cause) ? tooLarge(limits) : tooMuchMemory(limits);
  const first = cause
    .split(/\n\s*(?:\n|Candidate|LINE )/)[0]!
    .replace(/\s+/g, ' ')
    .slice(0, 500)
    .replace(/[.!\s]+$/, '');
  const advice = /not found|does not have a column/.test(first)
    ? ` The fields of the records are ${quotedList(fields.map(({ name }) => name))}. A field that may be missing needs \`required: false\` under \`columns\`.`
    : type === 'Binder' && first.includes('VARCHAR')
      ? ' A field is text unless `columns` gives it a `type`.'
      : '';
  return unreadable(`\`sql\` failed: ${first}.${advice}`);
}

const pastLimit = (limit: string, advice: string) => unreadable(`\`sql\` ${limit}, which is the limit. ${advice}`);
const JOIN_ADVICE = 'Look for a join or a recursion that multiplies the rows.';

export const tooSlow = ({ seconds }: QueryLimits) => pastLimit(`ran for more than ${seconds} s`, JOIN_ADVICE);
export const tooLarge = ({ diskMb }: QueryLimits) => pastLimit(`wrote more than ${diskMb} MB`, JOIN_ADVICE);
export const tooMuchMemory = ({ memoryMb }: QueryLimits) =>
  pastLimit(`needs more than ${memoryMb} MB of memory`, 'Build smaller lists and texts, or group fewer rows.');
