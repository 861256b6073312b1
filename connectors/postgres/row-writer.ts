import type { KeyOwners } from './key-owners.js';
import type { Row, TableRows } from './rows.js';
import {
  deleteSql,
  findSql,
  insertMissingSql,
  insertSql,
  isSameSql,
  updateSql,
  type FoundRow,
  type StatementInput,
} from './statements.js';

export interface ChangedRow extends Row {
  /** The feed has not loaded this key so far. */
  isNew: boolean;
  /** Why the table cannot hold it as it is. */
  flaw?: string;
}

interface Rules {
  /** A new record must not take the row of another. */
  onlyInserts: boolean;
  /** A deletion must change no row in these. Their own feeds would not know of that. */
  childTables: string[];
}

const silentFailure = (what: string): string =>
  `PostgreSQL reported no error, but ${what}. Check the table's triggers, its row-level security, or the view's condition`;

/** Writes all the given rows or none, and checks the result. Each method resolves to the reason for a refusal. */
export class RowWriter {
  /** New records are inserted without looking for existing rows, until such an insert fails once. */
  private mayInsertWithoutLookup: boolean;

  constructor(
    private readonly rows: TableRows,
    /** Undefined if the key's columns compare text exactly. */
    private readonly owners: KeyOwners | undefined,
    private readonly rules: Rules,
  ) {
    this.mayInsertWithoutLookup = rows.table.isPlain && !rules.onlyInserts;
  }

  async upsert(changed: ChangedRow[]): Promise<string | undefined> {
    const flaw = changed.find((row) => row.flaw)?.flaw;
    if (flaw) return flaw;
    const refusal = (await this.insertWithoutLookup(changed))
      ? undefined
      : await this.rows.attempt(() => (this.rules.onlyInserts ? this.insertAndUpdate(changed) : this.write(changed)));
    if (!refusal) this.owners?.noteCreated(changed.filter(({ isNew }) => isNew).map(({ key }) => key));
    return refusal;
  }

  /** With `mayBeUnloaded`, some of these keys may never have been loaded. `whyMissing` is asked if a row is not found. */
  async delete(
    deletions: Row[],
    mayBeUnloaded: boolean,
    whyMissing: () => Promise<string | undefined>,
  ): Promise<string | undefined> {
    const { rows, owners } = this;
    const refusal = await rows.attempt(async () =>
      this.remove(owners && mayBeUnloaded ? await owners.harmless(deletions) : deletions, whyMissing),
    );
    if (refusal && (deletions.length > 1 || (await this.fitsKeyColumns(deletions)))) return refusal;
    owners?.noteDeleted(deletions.map(({ key }) => key));
    return undefined;
  }

  private async insertWithoutLookup(changed: ChangedRow[]): Promise<boolean> {
    const { rows } = this;
    if (!this.mayInsertWithoutLookup || changed.some(({ isNew, key }) => !isNew || key.includes('null'))) return false;
    return (this.mayInsertWithoutLookup = !(await rows.attempt(() => this.insert(changed))));
  }

  private async insert(changed: ChangedRow[]): Promise<string | undefined> {
    const { rowCount } = await this.rows.run(insertSql, changed);
    return rowCount === changed.length ? undefined : silentFailure('a row is missing');
  }

  private async insertAndUpdate(changed: ChangedRow[]): Promise<string | undefined> {
    const [created, updated] = [changed.filter(({ isNew }) => isNew), changed.filter(({ isNew }) => !isNew)];
    const refusal = updated.length > 0 ? await this.write(updated) : undefined;
    return refusal ?? (created.length > 0 ? this.insert(created) : undefined);
  }

  private async write(changed: ChangedRow[]): Promise<string | undefined> {
    const { rows } = this;
    const met = new Map<ChangedRow, string>();
    for (const { place, storedKey } of (await rows.run<FoundRow>(updateSql, changed)).rows)
      met.set(changed[place]!, storedKey);

    const rest = changed.filter((row) => !met.has(row));
    const isShort = rest.length > 0 && (await rows.run(insertMissingSql, rest)).rowCount !== rest.length;
    let lost: string | undefined;
    if (isShort || (rest.length > 0 && rows.table.mayHideRows)) {
      // A trigger may rightly skip an update that changes nothing, or put a new row into a child table.
      const look = (given: StatementInput) => findSql(given, isSameSql(given));
      const { rows: found } = await rows.run<FoundRow & { isSame: boolean }>(look, rest);
      if (isShort) for (const { place, storedKey } of found) met.set(rest[place]!, storedKey);
      if (found.length < rest.length) lost = silentFailure('the row is not in the table');
      else if (isShort && found.some(({ isSame }) => !isSame)) lost = silentFailure('the row was not updated');
    }

    const keyMatches = changed.flatMap((row) =>
      row.isNew && met.has(row) ? { key: row.key, storedKey: met.get(row)! } : [],
    );
    return (keyMatches.length > 0 ? await this.owners?.findCollision(keyMatches) : undefined) ?? lost;
  }

  private async remove(deletions: Row[], whyMissing: () => Promise<string | undefined>): Promise<string | undefined> {
    const { rows } = this;
    const changedBefore = await rows.changesIn(this.rules.childTables);
    const { rowCount } = await rows.run(deleteSql, deletions, rows.keys);
    if ((await rows.changesIn(this.rules.childTables)) > changedBefore)
      return 'Deleting it would cascade to rows of a feed that needs this one, and that still has those rows';
    if (rowCount === deletions.length) return undefined;
    // A trigger that marks the row as deleted has written it in this transaction, and that is the user's way to delete.
    const look = (given: StatementInput) =>
      findSql(given, `${rows.table.isView ? 'true' : 'age(target.xmin) > 0'} AS "isKept"`);
    const { rows: found } = await rows.run<{ isKept: boolean }>(look, deletions, rows.keys);
    if (found.some(({ isKept }) => isKept)) return silentFailure('the row was not deleted');
    return found.length === 0 ? whyMissing() : undefined;
  }

  /** A key that does not fit the column types cannot be in the table, so there is no row to delete. */
  private async fitsKeyColumns(deletions: Row[]): Promise<boolean> {
    const { rows } = this;
    return !(await rows.attempt(() => rows.run(findSql, deletions, rows.keys).then(() => {})));
  }
}
