import { quoted } from '../../domain/text.js';
import type { LoadContext } from '../contracts/target.js';
import { isolateRefusals } from '../isolate-refusals.js';
import type { CellReader } from './cells.js';
import type { TableColumn } from './match-columns.js';
import { rowOf, type Row, type TableRows } from './rows.js';
import { findSql, type Found } from './statements.js';

const KEYS_IN_QUERY = 20_000;
/** No cell holds one. */
const JOINT = '\t';

/** For the commonest types, the cells that are the only such spelling of their value. */
const PLAIN_CELLS: [type: RegExp, cell: RegExp][] = [
  [/^(smallint|integer|bigint|numeric|numeric\(\d+,\d+\))$/, /^"(0|-?[1-9]\d*)"$/],
  [/^uuid$/, /^"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}"$/],
  [/^date$/, /^"\d{4}-\d\d-\d\d"$/],
];
/** A text of limited length loses the spaces at its end. */
const UNPADDED = /[^ ]"$/;

export const tellsAllApart = ({ isBytewise, type }: TableColumn): boolean =>
  isBytewise && (type === 'text' || type === 'character varying');

const plainCellOf = (column: TableColumn): RegExp | undefined =>
  tellsAllApart(column)
    ? /^/
    : column.isBytewise
      ? UNPADDED
      : PLAIN_CELLS.find(([type]) => type.test(column.type))?.[1];

/** A new record's key, and that of the row which was there for it already. */
export interface Claim {
  key: string[];
  storedKey: string;
}

/**
 * Which record each row belongs to, where keys that differ as text are one key in the table: `007` and `7` in an integer
 * column. Only the server knows which are equal, and it shows that by finding one row for both. Nothing is read until a
 * new record meets a row, which in a usual load none does.
 */
export class KeyOwners {
  /** By the key as the table spells it. */
  private owners: Map<string, string> | undefined;
  private mayHaveTwins: boolean | undefined;
  /** Owners whose deletion is still to come, or was refused. */
  private readonly leaving = new Set<string>();
  private readonly deleted = new Set<string>();
  /** Owners whose rows have not been looked up yet. */
  private unplaced: string[] = [];

  constructor(
    private readonly rows: TableRows,
    private readonly reader: CellReader,
    private readonly context: LoadContext,
  ) {}

  /** What earlier batches did is in the context's holdings. */
  beginBatch(): void {
    if (!this.owners) this.unplaced = [];
  }

  get isInUse(): boolean {
    return Boolean(this.owners);
  }

  noteCreated(keys: string[][]): void {
    for (const key of keys) this.unplaced.push(key.join(JOINT));
  }

  noteDeleted(keys: string[][]): void {
    if (this.owners) for (const key of keys) this.deleted.add(key.join(JOINT));
  }

  /** Why one of these new records must not take the row that it met, if one must not. */
  async objection(claims: Claim[]): Promise<string | undefined> {
    const owners = await this.read();
    if (!owners) return undefined;
    const claimed = new Map<string, string>();
    for (const { key, storedKey } of claims) {
      const [reader, known] = [key.join(JOINT), owners.get(storedKey)];
      const owner = claimed.get(storedKey) ?? (known !== undefined && this.deleted.has(known) ? undefined : known);
      if (owner !== undefined && owner !== reader) return this.twinRefusal(reader, owner);
      claimed.set(storedKey, reader);
    }
    return undefined;
  }

  /** Those of the deletions that would not remove the row of a record that stays. */
  async harmless(deletions: Row[]): Promise<Row[]> {
    const owners = await this.read();
    if (!owners) return deletions;
    const { rows: found } = await this.rows.run<Found>(findSql, deletions, this.rows.keys);
    const stays = (owner: string | undefined) => owner !== undefined && !this.leaving.has(owner);
    return found.filter(({ storedKey }) => !stays(owners.get(storedKey))).map(({ place }) => deletions[place]!);
  }

  private twinRefusal(reader: string, owner: string): string {
    const shown = (key: string) => key.split(JOINT).map((cell) => quoted((JSON.parse(cell) as string | null) ?? ''));
    const columns = this.rows.keys.map(({ name, type }) => `${name} ${type}`).join(', ');
    return (
      `Its key ${shown(reader).join(', ')} and the key ${shown(owner).join(', ')} of another record are one key in ` +
      `the table (${columns}). That record keeps the row. If they are two records, make the column text`
    );
  }

  /** Gives nothing where no two keys can be one. */
  private async read(): Promise<Map<string, string> | undefined> {
    if (!(this.mayHaveTwins ??= await this.hasOddKey())) return undefined;
    if (!this.owners) {
      this.owners = new Map();
      const { records, unapplied } = await this.context.holdings();
      const keyOf = (json: string) => this.reader.cellsOf(json).join(JOINT);
      const coming = new Set<string>();
      for await (const { before, after } of unapplied) {
        if (!before) coming.add(keyOf(after));
        else if (!after) this.leaving.add(keyOf(before));
      }
      this.unplaced = [...this.leaving, ...this.unplaced];
      for await (const record of records) {
        const key = keyOf(record);
        if (!coming.has(key) && this.unplaced.push(key) >= KEYS_IN_QUERY) await this.place(this.owners);
      }
    }
    while (this.unplaced.length > 0) await this.place(this.owners);
    return this.owners;
  }

  /** This takes no memory and asks the server nothing, so a reload of plain keys stays cheap. */
  private async hasOddKey(): Promise<boolean> {
    const plain = this.rows.keys.map(plainCellOf);
    if (plain.includes(undefined)) return true;
    const isOdd = (json: string) => this.reader.cellsOf(json).some((cell, part) => !plain[part]?.test(cell));
    const { records, unapplied } = await this.context.holdings();
    for await (const record of records) if (isOdd(record)) return true;
    for await (const { before, after } of unapplied) if (!after && isOdd(before)) return true;
    return false;
  }

  /** A key that the column cannot hold has no row, and must not keep the others from being found. */
  private async place(owners: Map<string, string>): Promise<void> {
    const { rows } = this;
    await isolateRefusals(this.unplaced.splice(0, KEYS_IN_QUERY), (some) =>
      rows.attempt(async () => {
        const given = some.map((key) => rowOf(key.split(JOINT), rows.keys.length));
        const { rows: found } = await rows.run<Found>(findSql, given, rows.keys);
        for (const { place, storedKey } of found) {
          const [key, known] = [some[place]!, owners.get(storedKey)];
          if (known === undefined || !this.leaving.has(key)) owners.set(storedKey, key);
        }
      }),
    );
  }
}
