import { quoted } from '../../domain/text.js';
import type { LoadContext } from '../contracts/target.js';
import { isolateRefusals } from '../isolate-refusals.js';
import type { CellReader } from './cells.js';
import type { TableColumn } from './match-columns.js';
import { rowOf, type Row, type TableRows } from './rows.js';
import { findSql, type FoundRow } from './statements.js';

const KEYS_IN_QUERY = 20_000;
/** Cells are JSON, so none contains a tab. */
const KEY_SEPARATOR = '\t';

/** For the most common column types, the pattern of a value's canonical spelling. Two such cells never collide. */
const CANONICAL_CELLS: [type: RegExp, cell: RegExp][] = [
  [/^(smallint|integer|bigint|numeric|numeric\(\d+,\d+\))$/, /^"(0|-?[1-9]\d*)"$/],
  [/^uuid$/, /^"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}"$/],
  [/^date$/, /^"\d{4}-\d\d-\d\d"$/],
];
/** A text of limited length loses the spaces at its end. */
const UNPADDED = /[^ ]"$/;

/** A new record's key, and that of the row which was there for it already. */
interface KeyMatch {
  key: string[];
  storedKey: string;
}

/**
 * Tracks which record owns each row, when different keys are equal in the table, such as `007` and `7` in an integer
 * column. Only the server knows which keys are equal: it finds the same row for both. Nothing is read until a new
 * record matches an existing row, which is rare.
 */
export class KeyOwners {
  /** By the key as the table spells it. */
  private owners: Map<string, string> | undefined;
  private mayHaveCollisions: boolean | undefined;
  /** Owners whose deletion is still to come, or was refused. */
  private readonly leaving = new Set<string>();
  private readonly deleted = new Set<string>();
  /** Owners whose rows have not been looked up yet. */
  private unplaced: string[] = [];

  constructor(
    private readonly rows: TableRows,
    private readonly reader: CellReader,
    private readonly context: Pick<LoadContext, 'holdings'>,
  ) {}

  /** What earlier batches did is in the context's holdings. */
  beginBatch(): void {
    if (!this.owners) this.unplaced = [];
  }

  get isInUse(): boolean {
    return Boolean(this.owners);
  }

  noteCreated(keys: string[][]): void {
    for (const key of keys) this.unplaced.push(key.join(KEY_SEPARATOR));
  }

  noteDeleted(keys: string[][]): void {
    if (this.owners) for (const key of keys) this.deleted.add(key.join(KEY_SEPARATOR));
  }

  /** The reason for refusal, if one of these new records matched a row that belongs to another record. */
  async findCollision(keyMatches: KeyMatch[]): Promise<string | undefined> {
    const owners = await this.read();
    if (!owners) return undefined;
    const claimed = new Map<string, string>();
    for (const { key, storedKey } of keyMatches) {
      const [reader, known] = [key.join(KEY_SEPARATOR), owners.get(storedKey)];
      const owner = claimed.get(storedKey) ?? (known !== undefined && this.deleted.has(known) ? undefined : known);
      if (owner !== undefined && owner !== reader) return this.collisionRefusal(reader, owner);
      claimed.set(storedKey, reader);
    }
    return undefined;
  }

  /** Leaves out each deletion that would remove the row of another record, which must stay. */
  async harmless(deletions: Row[]): Promise<Row[]> {
    const owners = await this.read();
    if (!owners) return deletions;
    const { rows: found } = await this.rows.run<FoundRow>(findSql, deletions, this.rows.keys);
    const stays = (owner: string | undefined) => owner !== undefined && !this.leaving.has(owner);
    return found.filter(({ storedKey }) => !stays(owners.get(storedKey))).map(({ place }) => deletions[place]!);
  }

  private collisionRefusal(reader: string, owner: string): string {
    const shown = (key: string) =>
      key.split(KEY_SEPARATOR).map((cell) => quoted((JSON.parse(cell) as string | null) ?? ''));
    const columns = this.rows.keys.map(({ name, type }) => `${name} ${type}`).join(', ');
    return (
      `Its key ${shown(reader).join(', ')} and the key ${shown(owner).join(', ')} of another record are one key in ` +
      `the table (${columns}). That record keeps the row. If they are two records, make the column text`
    );
  }

  /** Resolves to `undefined` if no two keys can collide. */
  private async read(): Promise<Map<string, string> | undefined> {
    if (!(this.mayHaveCollisions ??= await this.hasNonCanonicalKey())) return undefined;
    if (!this.owners) {
      this.owners = new Map();
      const { records, unapplied } = await this.context.holdings();
      const keyOf = (json: string) => this.reader.cellsOf(json).join(KEY_SEPARATOR);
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
  private async hasNonCanonicalKey(): Promise<boolean> {
    const plain = this.rows.keys.map(canonicalCellOf);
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
        const given = some.map((key) => rowOf(key.split(KEY_SEPARATOR), rows.keys.length));
        const { rows: found } = await rows.run<FoundRow>(findSql, given, rows.keys);
        for (const { place, storedKey } of found) {
          const [key, known] = [some[place]!, owners.get(storedKey)];
          if (known === undefined || !this.leaving.has(key)) owners.set(storedKey, key);
        }
      }),
    );
  }
}

export const comparesExactly = ({ isBytewise, type }: TableColumn): boolean =>
  isBytewise && (type === 'text' || type === 'character varying');

const canonicalCellOf = (column: TableColumn): RegExp | undefined =>
  comparesExactly(column)
    ? /^/
    : column.isBytewise
      ? UNPADDED
      : CANONICAL_CELLS.find(([type]) => type.test(column.type))?.[1];
