import { foldName, quoted, quotedList } from '../../domain/text.js';
import { Frame } from '../frame.js';
import { LIMITS } from '../limits.js';
import type { ColumnSettings, ReadSettings } from '../read-settings.js';
import { folded } from '../values/value.js';
import { Column, RowError } from './column.js';
import { FixedColumn } from './fixed-column.js';
import type { RecordWriter } from './record-writer.js';
import { isSupplied, SuppliedColumn, type FileFacts } from './supplied-column.js';

/** Reads a file from its start. It may be called again. */
export type Reader = (writer: RecordWriter) => void | Promise<void>;

/** The last row that is not blank, or else the header. It shows whether the file may have been cut. */
export interface Ending {
  line: number;
  hasLineEnd: boolean;
  /** It has fewer cells than the header needs, or is not whole JSON. A row of totals is never short. */
  isShort: boolean;
  /** The feed's `sql` drops or merges this row, so no record shows whether it has changed. */
  isHidden?: boolean;
}

/** What is remembered from one version of a feed for reading the next. */
export interface FeedMemory {
  /** The records' fields, as they were first spelled. */
  names: string[];
  /** Those of `names` that this version lacks. */
  absent?: string[];
  recordsPath?: string;
  isXml?: true;
  /** In fixed width: the length of most lines, while the columns ended at `width`. */
  lineLength?: { width: number; usual: number };
}

/** What is known about one file. A reader that learns something late sets `isStale`, and is run again. */
export class Reading {
  readonly columns: Column[];
  /** Those of `columns` that are looked for in the file. */
  readonly fileColumns: Column[];
  readonly key: string[];
  /** The same for `key`. */
  readonly fileKey: string[];
  readonly frame: Frame | undefined;
  /** For `preview`. */
  readonly detected: Record<string, string> = {};
  recordsPath: string | undefined;
  lineLength: FeedMemory['lineLength'];
  ending: Ending | undefined;
  /** A table's last row is its totals or a trailer. */
  endsInFooter = false;
  readonly fileFields = new Set<string>();
  isStale = false;
  private readonly isFromFile: boolean[];
  private readonly spellings = new Map<string, string>();
  private readonly names = new Set<string>();

  constructor(
    readonly settings: ReadSettings,
    facts: FileFacts,
    private readonly earlier: FeedMemory = { names: [] },
  ) {
    this.columns = Object.entries(settings.columns ?? {}).map(([name, column]) =>
      isSupplied(column) ? new SuppliedColumn(name, column, facts) : this.newColumn(name, column),
    );
    this.fileColumns = this.columns.filter((column) => !column.isSupplied);
    this.key = settings.key ?? [];
    this.isFromFile = this.key.map((name) => !this.columnNamed(name)?.isSupplied);
    this.fileKey = this.key.filter((_, part) => this.isFromFile[part]);
    this.recordsPath = settings.records ?? earlier.recordsPath;
    this.lineLength = earlier.lineLength;
    for (const name of [...earlier.names, ...this.key]) this.spellings.set(foldName(name), name);
    this.frame = settings.preamble || settings.trailer ? new Frame(this) : undefined;
  }

  /** The names that a table's header must hold. */
  get wantedNames(): string[] {
    const needed = this.fileColumns.filter(({ name, settings }) => settings.required !== false || this.isKey(name));
    return [...this.key.filter((name) => !this.columnNamed(name)), ...needed.map(({ from }) => from)];
  }

  get memory(): FeedMemory {
    const current = new Set([...this.names].map(foldName));
    const absent = this.earlier.names
      .filter((name) => !current.has(foldName(name)))
      .slice(0, LIMITS.columns - this.names.size);
    return {
      names: [...this.names, ...absent],
      ...(absent.length > 0 && { absent }),
      recordsPath: this.recordsPath,
      ...(this.lineLength && { lineLength: this.lineLength }),
      ...(this.detected.format === 'xml' && { isXml: true }),
    };
  }

  newColumn(name: string, column: ColumnSettings): Column {
    return new (this.settings.format === 'fixed' ? FixedColumn : Column)(name, column, this.settings);
  }

  columnNamed(name: string): Column | undefined {
    return this.columns.find((column) => folded(column.name) === folded(name));
  }

  isKey(name: string): boolean {
    return this.fileKey.some((path) => folded(path) === folded(name) || folded(path).startsWith(`${folded(name)}.`));
  }

  /**
   * What becomes of a field of the file: the columns made of it, or else its name in the records, if it stays. A name
   * keeps the spelling that the feed first saw, so a partner's change of letter case reaches nobody.
   */
  mappingOf(name: string): Column[] | string {
    const columns = this.fileColumns.filter(({ from }) => folded(from) === folded(name));
    if (columns.length > 0) return columns;
    if (this.columnNamed(name) || (this.settings.other_columns === 'drop' && !this.isKey(name))) return [];
    if (!this.spellings.has(folded(name)) && this.spellings.size < LIMITS.columns)
      this.spellings.set(folded(name), name);
    return this.spellings.get(folded(name)) ?? name;
  }

  noteName(name: string): void {
    if (this.names.size < LIMITS.columns) this.names.add(name);
  }

  noteFileField(name: string): void {
    if (this.fileFields.size < LIMITS.columns) this.fileFields.add(name);
  }

  keyError(parts: string[]): RowError | undefined {
    if (this.fileKey.length > 0 && parts.every((part, at) => !this.isFromFile[at] || part.trim() === ''))
      return new RowError(`the key (${quotedList(this.fileKey)}) has no value`);
    const long = parts.find((part) => part.length > LIMITS.keyLength);
    return long ? new RowError(`the key ${quoted(long)} is longer than ${LIMITS.keyLength} characters`) : undefined;
  }

  /** Whether the file must be read again, because records were written wrongly. Calling this resets the answer. */
  takeNeedsReread(): boolean {
    const columns = [...this.columns, ...(this.frame?.totals ?? []).map(({ column }) => column)];
    const isStale = this.isStale || columns.some(({ needsReread }) => needsReread);
    this.isStale = false;
    for (const column of columns) column.needsReread = false;
    return isStale;
  }
}
