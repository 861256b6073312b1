import type pg from 'pg';
import { QuaysideError } from '../../domain/failures.js';
import { counted, quoted } from '../../domain/text.js';
import type { Change } from '../../formats/diff/change.js';
import type { ReadSettings } from '../../formats/read-settings.js';
import type { AppendContext, Delivery, LoadContext } from '../contracts/target.js';
import { CellReader } from './cells.js';
import { findingRowsBy, originFiller, originOf } from './origin.js';
import { applyOnce, type Answers } from './progress.js';
import { rowOf, TableRows, type Row } from './rows.js';
import { deleteSql, keysOf } from './statements.js';
import type { Table } from './table.js';

type Sample = Pick<Change, 'key' | 'before' | 'after'>;

const stop = (message: string) => new QuaysideError('LoadRefused', message);

/** What a load under `append` does around its rows: it applies each batch once, and removes the rows of whole files. */
export class Appender {
  /** It finds a row by the feed's key, if any, and by the row's file. So a change cannot reach another file's row. */
  readonly table: Table;
  /** Puts the feed and the file into a record's cells. */
  readonly withOrigin: ReturnType<typeof originFiller>;
  /** Finds rows by their file alone. It has no keys if the table does not tell the file. */
  private readonly byFile: TableRows;
  private readonly originReader: CellReader;

  constructor(
    private readonly client: pg.Client,
    found: Table,
    private readonly settings: ReadSettings,
    private readonly context: LoadContext & { append: AppendContext },
  ) {
    const origin = originOf(found, settings);
    this.table = findingRowsBy(found, [...keysOf(found), ...origin]);
    this.withOrigin = originFiller(this.table, settings, context.feed);
    this.byFile = new TableRows(client, findingRowsBy(found, origin));
    this.originReader = new CellReader(this.byFile.keys, settings, context.isXml);
  }

  /** Without a key, a file's rows can only be deleted all together. That is done with the load's first batch. */
  send(batch: Delivery[], isDrained: boolean, apply: () => Promise<Answers>): Promise<Answers> {
    const { client, table, context } = this;
    const { filesToClear, changes, replaced } = context.append;
    const [first] = batch as [Delivery];
    return applyOnce(client, table, context, batch, isDrained, async () => {
      if (first.number === 0 && filesToClear.length > 0 && this.byFile.keys.length > 0)
        await this.removeFiles(filesToClear, changes, Infinity);
      if (first.after || this.settings.key?.length) return apply();
      if (first.number === 0) await this.removeFiles([first], replaced, replaced);
      return batch.map(() => true);
    });
  }

  /**
   * Call it if rows of the feed were not found. They may be in the table with no file name or a wrong one, because a person
   * filled in that column. Resolves to what to do about that.
   */
  async whyUntraced(sample: Sample): Promise<string | undefined> {
    const [file, ...others] = this.byFile.keys.map(({ name }) => name);
    if (!file) return undefined;
    const isOurs = others.map((name, place) => ` AND ${name}::text = $${place + 2}`).join('');
    const isUnset = [file, ...others].map((name) => `${name} IS NULL`).join(' OR ');
    const values = this.rowOf(sample).key.map((cell) => JSON.parse(cell) as string);
    const { rows } = await this.client.query<{ name: string | null }>(
      `SELECT CASE WHEN NOT (${isUnset}) THEN ${file}::text END AS name FROM ${this.table.name}
       WHERE ${file}::text IS DISTINCT FROM '' AND (${isUnset} OR (${file}::text <> ALL ($1)${isOurs})) LIMIT 1`,
      [await this.context.append.fileNames(), ...values.slice(1)],
    );
    if (!rows[0]) return undefined;
    const { name } = rows[0];
    const found =
      name === null
        ? `no value in ${[file, ...others].join(' or ')}`
        : `${quoted(name)} in ${file}, which is none of the feed's files`;
    return (
      `Quayside did not find all the earlier rows in the table ${this.table.name}, and some rows there have ${found}. ` +
      `Give each row the name of its file, as \`quayside history ${this.context.feed}\` shows it. If a row is from none of them, set ${file} to ''`
    );
  }

  /** Deletes all the rows of each sample's file. */
  private async removeFiles(samples: Sample[], expected: number, most: number): Promise<void> {
    const { byFile, table } = this;
    if (byFile.keys.length === 0)
      throw stop(`The table ${table.name} has lost the column with each row's file name. Restore it.`);
    const rows = samples.map((sample) => this.rowOf(sample));
    let removed = 0;
    const refusal = await byFile.attempt(async () => {
      removed = (await byFile.run(deleteSql, rows, byFile.keys)).rowCount ?? 0;
    });
    if (refusal)
      throw stop(
        `The earlier rows of a file cannot be removed from the table ${table.name}. ${refusal}. ` +
          'If other rows refer to them, give the feed a `key`. Quayside then changes only the rows that differ.',
      );
    if (removed > most)
      throw stop(
        `The table ${table.name} has ${counted(removed, 'row')} with the file name ${rows[0]?.key[0]}, but this feed has loaded only ${most}. ` +
          "Nothing was removed. In the rows that are not from this feed, set that column to ''.",
      );
    const untraced = removed < expected && (await this.whyUntraced(samples[0]!));
    if (untraced) throw stop(`${untraced}. The load then goes on with the next run.`);
  }

  private rowOf({ key, before, after }: Sample): Row {
    const { byFile, settings, context } = this;
    const cells = this.originReader.cellsOf(after || before);
    return rowOf(originFiller(byFile.table, settings, context.feed)(cells, key), byFile.keys.length);
  }
}
