import type { KeyOwners } from './key-owners.js';
import type { Row, TableRows } from './rows.js';
import {
  deleteSql,
  findSql,
  insertMissingSql,
  insertSql,
  isSameSql,
  updateSql,
  type Found,
  type Given,
} from './statements.js';

export interface ChangedRow extends Row {
  /** The feed has not loaded this key so far. */
  isNew: boolean;
  /** Why the table cannot hold it as it is. */
  flaw?: string;
}

const swallowed = (what: string): string =>
  `PostgreSQL reported no error, but ${what}. Check the table's triggers, its row-level security, or the view's condition`;

/** Writes all of some rows or none, and makes sure that the table did as it was told. Each resolves to why not. */
export class RowWriter {
  /** Until that fails once, new records are inserted without a look for their rows. */
  private mayInsertBlindly: boolean;

  constructor(
    private readonly rows: TableRows,
    /** None where the key's columns tell all texts apart. */
    private readonly owners: KeyOwners | undefined,
  ) {
    this.mayInsertBlindly = rows.table.isPlain;
  }

  async upsert(changed: ChangedRow[]): Promise<string | undefined> {
    const flaw = changed.find((row) => row.flaw)?.flaw;
    if (flaw) return flaw;
    const refusal = (await this.insertBlindly(changed))
      ? undefined
      : await this.rows.attempt(() => this.write(changed));
    if (!refusal) this.owners?.noteCreated(changed.filter(({ isNew }) => isNew).map(({ key }) => key));
    return refusal;
  }

  /** With `mayBeStrangers`, some of these keys may never have been loaded. */
  async delete(deletions: Row[], mayBeStrangers: boolean): Promise<string | undefined> {
    const { rows, owners } = this;
    const refusal = await rows.attempt(async () =>
      this.remove(owners && mayBeStrangers ? await owners.harmless(deletions) : deletions),
    );
    if (refusal && (deletions.length > 1 || (await this.fitsKeyColumns(deletions)))) return refusal;
    owners?.noteDeleted(deletions.map(({ key }) => key));
    return undefined;
  }

  private async insertBlindly(changed: ChangedRow[]): Promise<boolean> {
    const { rows } = this;
    if (!this.mayInsertBlindly || changed.some(({ isNew, key }) => !isNew || key.includes('null'))) return false;
    const refusal = await rows.attempt(async () =>
      (await rows.run(insertSql, changed)).rowCount === changed.length ? undefined : swallowed('a row is missing'),
    );
    return (this.mayInsertBlindly = !refusal);
  }

  private async write(changed: ChangedRow[]): Promise<string | undefined> {
    const { rows } = this;
    const met = new Map<ChangedRow, string>();
    for (const { place, storedKey } of (await rows.run<Found>(updateSql, changed)).rows)
      met.set(changed[place]!, storedKey);

    const rest = changed.filter((row) => !met.has(row));
    const isShort = rest.length > 0 && (await rows.run(insertMissingSql, rest)).rowCount !== rest.length;
    let lost: string | undefined;
    if (isShort || (rest.length > 0 && rows.table.mayHideRows)) {
      // A trigger may rightly skip an update that changes nothing, or put a new row into a child table.
      const look = (given: Given) => findSql(given, isSameSql(given));
      const { rows: found } = await rows.run<Found & { isSame: boolean }>(look, rest);
      if (isShort) for (const { place, storedKey } of found) met.set(rest[place]!, storedKey);
      if (found.length < rest.length) lost = swallowed('the row is not in the table');
      else if (isShort && found.some(({ isSame }) => !isSame)) lost = swallowed('the row was not updated');
    }

    const claims = changed.flatMap((row) =>
      row.isNew && met.has(row) ? { key: row.key, storedKey: met.get(row)! } : [],
    );
    return (claims.length > 0 ? await this.owners?.objection(claims) : undefined) ?? lost;
  }

  private async remove(deletions: Row[]): Promise<string | undefined> {
    const { rows } = this;
    if ((await rows.run(deleteSql, deletions, rows.keys)).rowCount === deletions.length) return undefined;
    // A trigger that marks the row as deleted has written it in this transaction, and that is the user's way to delete.
    const look = (given: Given) => findSql(given, `${rows.table.isView ? 'true' : 'age(target.xmin) > 0'} AS "isKept"`);
    const { rows: found } = await rows.run<{ isKept: boolean }>(look, deletions, rows.keys);
    return found.some(({ isKept }) => isKept) ? swallowed('the row was not deleted') : undefined;
  }

  /** If it does not, there is no such row to delete. */
  private async fitsKeyColumns(deletions: Row[]): Promise<boolean> {
    const { rows } = this;
    return !(await rows.attempt(() => rows.run(findSql, deletions, rows.keys).then(() => {})));
  }
}
