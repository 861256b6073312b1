import { mkdir, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { isFailure, QuaysideError } from '../../domain/failures.js';
import { quoted, quotedList } from '../../domain/text.js';
import { unreadable } from '../limits.js';
import type { ReadRequest } from '../read-feed.js';
import type { RecordsRead } from '../read-records.js';
import type { ReadSettings } from '../read-settings.js';
import type { RunTask } from '../tasks.js';
import { checkQuery } from './check-query.js';
import { declaredType, factsOfResult, inputMemory, type QueryMemory } from './query-memory.js';
import { inQueryProcess, prepareQueryProcess } from './query-process.js';
import type { QueryLimits, QueryResult } from './run-query.js';
import type { Hints } from './shapes.js';
import { partsOf, sqlCase, type Expression, type Select } from './syntax.js';
import { trace, type Trace } from './trace.js';
import type { Input } from './write-input.js';
import { startsPath } from './write-result.js';

/** For records that take this many megabytes as JSON. */
const limitsFor = (megabytes: number): QueryLimits => ({
  seconds: 60 + Math.floor(megabytes),
  memoryMb: 700,
  diskMb: 1_000 + 20 * Math.floor(megabytes),
});

/** Reads a file, and gives the rows of the feed's `sql` as its records. */
export async function queryRecords(
  run: RunTask,
  request: ReadRequest,
  signal: AbortSignal,
  limits?: Partial<QueryLimits>,
): Promise<RecordsRead> {
  const { file, settings, memory } = request;
  const named = (error: unknown) => {
    // Settings that were stored unchecked fail this version, like any other query that cannot run.
    const isOurs = isFailure(error, 'BadData') || isFailure(error, 'BadConfiguration');
    throw isOurs ? new QuaysideError('BadData', `${file.name}: ${(error as Error).message}`) : error;
  };
  prepareQueryProcess();
  const query = await checkQuery(settings.sql!).catch(named);
  const key = keyInFile(trace(query), settings);
  const read = await run('readRecords', {
    ...request,
    settings: { ...settings, key },
    memory: inputMemory(memory),
  });
  return applyQuery({ run, request, signal, limits, query, key }, read).catch(named);
}

interface Job {
  run: RunTask;
  request: ReadRequest;
  signal: AbortSignal;
  limits: Partial<QueryLimits> | undefined;
  query: Select;
  /** The key that the file was read with. */
  key: string[] | undefined;
}

async function applyQuery(job: Job, read: RecordsRead): Promise<RecordsRead> {
  const { run, request, query } = job;
  const { settings, memory, file } = request;
  // Such a file may have no header, and so no fields for the query to name.
  if (read.records === 0) return { ...read, ...factsOfResult(request, read) };
  const folder = join(request.folder, 'query');
  await mkdir(folder, { recursive: true });
  const paths = { folder, input: join(folder, 'input.jsonl'), output: join(folder, 'output.tsv') };
  const { input, result } = await runOn(job, read, paths);
  requireKey(result, settings);
  const facts = request.facts ?? { name: file.name };
  const source = read.files;
  const written = await run('writeQueryResult', {
    settings,
    facts,
    folder,
    source,
    hasSameKey: isDeepStrictEqual(job.key ?? [], settings.key ?? []),
    input,
    result,
    output: paths.output,
  });
  await Promise.all([paths.input, paths.output, source.records, source.index].map((path) => rm(path)));
  const { files, records, errors, unkeyed, firstError, isFilled, hasLast } = written;
  if (records === 0 && errors > 0)
    throw unreadable(`no row of \`sql\` can be read. The first error is on ${firstError}.`);
  const isHidden = read.ending?.line === input.lastLine && !hasLast;
  return {
    ...read,
    files,
    records,
    errors: read.errors + errors,
    unkeyed: read.unkeyed ? { ...read.unkeyed, count: read.unkeyed.count + (unkeyed?.count ?? 0) } : unkeyed,
    ending: read.ending && { ...read.ending, ...(isHidden && { isHidden }) },
    ...factsOfResult({ settings, memory }, read, { input, result, isFilled, names: namesIn(query) }),
  };
}

/** DuckDB first gets only the fields that the query seems to need. If it asks for another, it gets them all. */
async function runOn(job: Job, read: RecordsRead, paths: Record<'folder' | 'input' | 'output', string>) {
  const { run, request, query, signal } = job;
  const { settings, memory } = request;
  const limits = { ...limitsFor((await stat(read.files.records)).size / 1e6), ...job.limits };
  const shapes = (memory as QueryMemory | undefined)?.input?.shapes ?? [];
  const common = { read, columns: settings.columns, shapes, hints: hintsIn(query), to: paths.input };
  for (let wanted = namesComputedWith(query); ; wanted = undefined) {
    const input: Input = await run('writeQueryInput', { ...common, wanted });
    const { fields } = input;
    try {
      return { input, result: await inQueryProcess({ sql: settings.sql!, query, fields, limits, ...paths }, signal) };
    } catch (error) {
      const mayLackFields = isFailure(error, 'BadData') && (error as Error).message.startsWith('`sql` failed');
      if (!mayLackFields || fields.every(({ shape }) => shape)) throw error;
    }
  }
}

/** The key in the terms of the file, if the query passes all of it through. A bad row's key then names its record. */
function keyInFile(traced: Trace | undefined, settings: ReadSettings): string[] | undefined {
  const parts = settings.key?.map((path) => {
    const heads = [...path.matchAll(/\.|$/g)].map(({ index }) => path.slice(0, index));
    const origins = heads.map((head) => traced?.originOf(head));
    // A star may give any name, so a head that the query itself names comes first.
    const at = origins.findIndex((origin, step) => !origin?.isFromStar || origin.field !== heads[step]);
    const origin = origins.at(at);
    const field = origin?.isCertain ? origin.field + path.slice(heads.at(at)!.length) : undefined;
    // The index holds a date in UTC, and knows a date by its name.
    return field && (declaredType(settings, field) === 'date') === (declaredType(settings, path) === 'date') && field;
  });
  return parts?.length && parts.every((part) => typeof part === 'string') ? parts : undefined;
}

function requireKey({ columns }: QueryResult, { key = [] }: ReadSettings): void {
  const names = columns.map(({ name }) => name);
  const missing = key.find((path) => !names.some((name) => startsPath(name, path)));
  if (missing)
    throw unreadable(`\`key\` names ${quoted(missing)}, which \`sql\` does not give. It gives ${quotedList(names)}.`);
}

/** Every word of the query that could be the name of a field. */
const namesIn = (query: Select): string[] =>
  partsOf(query)
    .flatMap((part) => [...(part.column_names ?? []), ...(part.using_columns ?? [])])
    .map(sqlCase);

/** Leaves out the names that are only copied to the result. Gives nothing if every field may be needed. */
function namesComputedWith(query: Select): string[] | undefined {
  const traced = trace(query);
  if (!traced) return undefined;
  // GROUP BY and ORDER BY can use a column without naming it.
  if (traced.isGrouped || traced.isOrdered) return namesIn(query);
  const isCopied = ({ alias, column_names }: Expression) =>
    column_names && traced.originOf(alias ?? column_names.at(-1)!);
  return namesIn({ ...query, select_list: query.select_list?.filter((item) => !isCopied(item)) });
}

function hintsIn(query: Select): Hints {
  const parts = partsOf(query);
  const unnested = parts.filter(({ function_name }) => sqlCase(function_name) === 'unnest');
  return {
    lists: unnested.flatMap((call) => call.arguments?.[0]?.expression.column_names?.slice(-1) ?? []).map(sqlCase),
    paths: parts.flatMap(({ column_names: path = [] }) =>
      path.slice(1).map((member, step): [string, string] => [sqlCase(path[step]), member]),
    ),
  };
}
