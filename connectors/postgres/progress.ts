import { hash } from 'node:crypto';
import pg from 'pg';
import { QuaysideError } from '../../domain/failures.js';
import type { AppendContext, Delivery, LoadContext } from '../contracts/target.js';
import { lockSql } from './statements.js';
import type { Table } from './table.js';

// A row without a key would be added twice by a batch that is sent twice. So each batch is noted in its own transaction.

export type Answers = (true | string)[];

interface Note {
  load: string;
  turn: number;
  first: number;
  /** A hash of the key of the batch's last change. After a restore, a load with the same id may have other files. */
  lastKey: string;
  /** By their place in the batch. */
  refusals: Record<number, string>;
}

const COLUMNS = 'feed text, target text, note jsonb NOT NULL, PRIMARY KEY (feed, target)';

const progressTableOf = ({ schema }: Table): string => `${schema}.quayside_progress`;

/** Throws if the user can neither use the table of progress nor create it. Resolves to whether it exists. */
export async function checkProgressTable(client: pg.Client, table: Table): Promise<boolean> {
  const name = progressTableOf(table);
  const { rows } = await client.query<{ exists: boolean; isAllowed: boolean; role: string }>(
    `SELECT id IS NOT NULL AS exists, quote_ident(current_user) AS role, coalesce(
       has_table_privilege(id, 'SELECT') AND has_table_privilege(id, 'INSERT') AND has_table_privilege(id, 'UPDATE'),
       has_schema_privilege($2::regnamespace, 'CREATE')) AS "isAllowed"
     FROM to_regclass($1) AS id`,
    [name, table.schema],
  );
  const { exists, isAllowed, role } = rows[0]!;
  if (isAllowed) return exists;
  throw new QuaysideError(
    'LoadRefused',
    `To add each row only once, Quayside notes its progress in the table ${name}, but the user may not ${exists ? 'use' : 'create'} it. ` +
      `As an administrator, run: ${exists ? '' : `CREATE TABLE ${name} (${COLUMNS}); `}GRANT SELECT, INSERT, UPDATE ON ${name} TO ${role};`,
  );
}

export async function openProgressTable(client: pg.Client, table: Table): Promise<void> {
  const name = progressTableOf(table);
  if (await checkProgressTable(client, table)) return;
  await client.query(`${lockSql(`table ${name}`)}; CREATE TABLE IF NOT EXISTS ${name} (${COLUMNS})`);
}

/** A feed with a new name pulls the files that are still on the server again. */
const formerFeed = (table: Table, feed: string, target: string) =>
  new QuaysideError(
    'LoadRefused',
    `The table ${table.name} has rows of the feed ${feed}, which no longer loads it. If you renamed that feed, its files would be added twice. ` +
      'Change the name back, or delete the rows of the files that this feed loads again. To go on, run: ' +
      `DELETE FROM ${progressTableOf(table)} WHERE feed = ${pg.escapeLiteral(feed)} AND target = ${pg.escapeLiteral(target)};`,
  );

/** Runs `apply`, unless an earlier attempt has committed this batch. The caller holds the feed's lock. */
export async function applyOnce(
  client: pg.Client,
  table: Table,
  { feed, id: load, append: { turn, otherFeeds } }: LoadContext & { append: AppendContext },
  batch: Delivery[],
  isDrained: boolean,
  apply: () => Promise<Answers>,
): Promise<Answers> {
  const [name, first, lastKey] = [progressTableOf(table), batch[0]!.number, hash('sha256', batch.at(-1)!.key)];
  const target = `${table.schema}.${table.name.replace(`${table.schema}.`, '')}`;
  const { rows } = await client.query<{ feed: string; note: Note }>(
    `SELECT feed, note FROM ${name} WHERE target = $1`,
    [target],
  );
  const last = rows.find((row) => row.feed === feed)?.note;
  const hasRows = async () => Boolean((await client.query(`SELECT FROM ${table.name} LIMIT 1`)).rowCount);
  if (!last && rows.length > 0 && (await hasRows())) {
    const declared = await otherFeeds();
    const former = rows.find((row) => !declared.includes(row.feed))?.feed;
    if (former) throw formerFeed(table, former, target);
  }
  // A load that starts again keeps its turn, and adds to its id.
  const isAhead = last && (last.load === load ? last.first >= first : last.turn >= turn && !load.startsWith(last.load));
  if (isAhead && (isDrained || (await hasRows()))) {
    if (last.load === load && last.first === first && last.lastKey === lastKey)
      return batch.map((_, place) => last.refusals[place] ?? true);
    throw new QuaysideError(
      'LoadRefused',
      `The table ${table.name} has rows of this feed that the bucket has no record of, as after a restore of the bucket. They would be added twice. ` +
        `Delete the feed's rows from the table, and its row from ${name}. Then run \`quayside replay ${feed} --reload\`.`,
    );
  }
  const answers = await apply();
  const refusals = Object.fromEntries([...answers.entries()].filter(([, answer]) => answer !== true));
  await client.query(
    `INSERT INTO ${name} VALUES ($1, $2, $3) ON CONFLICT (feed, target) DO UPDATE SET note = excluded.note`,
    [feed, target, { load, turn, first, lastKey, refusals }],
  );
  return answers;
}
