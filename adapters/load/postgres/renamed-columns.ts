import type pg from 'pg';
import type { Failure } from '../../../domain/failures.js';
import { quotedList } from '../../../domain/feed/names.js';
import type { FeedMemory } from '../../../domain/feed/state.js';
import type { FeedSettings } from '../../../domain/schemas/feed.js';
import type { PostgresSettings } from '../../../domain/schemas/load.js';
import { clientFor, explain } from './connection.js';
import type { TableColumn } from './match-columns.js';
import { findTable } from './table.js';

/** A feed, as it was last loaded and as its next version has it. */
export interface NextVersion {
  feed: string;
  settings: FeedSettings;
  before: FeedMemory;
  after: FeedMemory;
}

/**
 * Why a version must be held, if it must: it lacks a field whose column has values, and has a field with no column. The
 * partner may have renamed one to the other, and loading it would erase the values and put them nowhere.
 */
export async function renamedColumns(postgres: PostgresSettings, version: NextVersion): Promise<Failure | undefined> {
  const client = clientFor(postgres);
  try {
    await client.connect();
    return await objection(client, postgres.table, version);
  } catch (error) {
    return explain(error);
  } finally {
    await client.end().catch(() => {});
  }
}

async function objection(client: pg.Client, given: string, version: NextVersion): Promise<Failure | undefined> {
  const { feed, settings, before, after } = version;
  const table = await findTable(client, given, after.names, settings);
  if (!table || table.isOurs) return undefined;
  const [had, has] = [presentIn(before), presentIn(after)];
  const fills = (names: Set<string>, { field, aliases }: TableColumn) =>
    [field, ...aliases].some((name) => names.has(name));
  const orphans = table.columns.filter((column) => fills(had, column) && !fills(has, column));
  const homeless = table.leftOut.filter((field) => has.has(field));
  const newcomers = homeless.filter((field) => !before.names.includes(field));
  // A file of changes need not have every field.
  const suspects = newcomers.length > 0 || settings.deletes === false ? newcomers : homeless;
  if (orphans.length === 0 || suspects.length === 0) return undefined;

  // The new name may have come earlier, beside the old. Then a field that few records had is taken to be optional.
  const least = newcomers.length > 0 ? '0' : 'count(*) / 2';
  const text = `SELECT ${orphans.map(({ name }) => `count(${name}) > ${least}`).join(', ')} FROM ${table.name}`;
  const [isFilled = []] = (await client.query<boolean[]>({ text, rowMode: 'array' })).rows;
  const erased = orphans.filter((_, place) => isFilled[place]);
  if (erased.length === 0) return undefined;
  return {
    type: 'TooManyDeletions',
    message:
      `This version would erase ${quotedList(erased.map(({ field }) => field))} in the table ${table.name}: it has no such field, ` +
      `and has ${quotedList(suspects)}, for which there is no column. It is kept, and not loaded. If the field was renamed, ` +
      `give its new name as \`from\` under \`columns\`, and run \`quayside replay ${feed}\`. If it is gone, add \`--allow-deletions\`.`,
  };
}

const presentIn = ({ names, absent }: FeedMemory): Set<string> =>
  new Set(names.filter((name) => !absent?.includes(name)));
