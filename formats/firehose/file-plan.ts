import { sumOf } from '../../domain/grouping.js';
import { fieldsOf, messagesIn } from '../values/json-bytes.js';
import { MAX_FIELDS } from './limits.js';
import { contentLimitOf, fieldsReadBy, keepsMessages, type RowFormat } from './row-format.js';
import { Pile, type Spool } from './spool.js';

const MOST_DROPPED_NAMES = 20;

/** Messages that are written under one header. */
export class Section extends Pile {
  readonly columns: Set<string>;
  headerBytes = 0;

  constructor(columns: string[] = []) {
    super();
    this.columns = new Set(columns);
  }
}

/** Settles the columns of one file of a window before any row is written, so that every row has them all. */
export class FilePlan {
  readonly sections: Section[];
  readonly droppedFields = new Set<string>();
  /** The list that was last taken in. Neighbouring requests mostly share it. */
  private lastFields: string[] | undefined;

  constructor(
    private readonly spool: Spool,
    private readonly format: RowFormat,
    private readonly dropsNewFields: boolean,
  ) {
    this.sections = [new Section(format.schema?.flatMap(fieldsReadBy))];
  }

  /** `fields` are those of all the messages in `body`, if they are known. */
  add(body: Buffer, fields: string[] | undefined): void {
    if (keepsMessages(this.format) || (fields && fields === this.lastFields)) return this.pile(body);
    this.lastFields = undefined;
    if (fields && this.takeIn(fields)) {
      this.lastFields = fields;
      return this.pile(body);
    }
    this.addOneByOne(body);
  }

  /** Finds the message that fixes the columns, or those at which a new header is needed. */
  private addOneByOne(body: Buffer): void {
    let piled = 0;
    for (const message of messagesIn(body)) {
      const own = fieldsOf(message);
      if (this.takeIn(own)) continue;
      if (this.section.columns.size > 0) {
        this.pile(body.subarray(piled, (piled = message.byteOffset - body.byteOffset)));
        this.sections.push(new Section());
      }
      this.addColumns(own);
    }
    this.pile(body.subarray(piled));
  }

  private get section(): Section {
    return this.sections.at(-1)!;
  }

  private pile(body: Buffer): void {
    this.spool.add(this.section, body);
  }

  private isFixed(): boolean {
    return this.format.schema !== undefined || (this.dropsNewFields && this.section.columns.size > 0);
  }

  /** Returns false, and changes nothing, if the section cannot take these fields as they come. */
  private takeIn(fields: string[]): boolean {
    const { columns, headerBytes } = this.section;
    const added = fields.filter((name) => !columns.has(name));
    if (this.isFixed()) {
      for (const name of added)
        if (this.droppedFields.size < MOST_DROPPED_NAMES) this.droppedFields.add(name.slice(0, 100));
      return true;
    }
    if (added.length === 0) return true;
    const leavesRoom = headerBytes + bytesOf(added) <= contentLimitOf(this.format) / 4;
    if (this.dropsNewFields || columns.size + added.length > MAX_FIELDS || !leavesRoom) return false;
    this.addColumns(added);
    return true;
  }

  private addColumns(names: string[]): void {
    for (const name of names) this.section.columns.add(name);
    this.section.headerBytes += bytesOf(names);
  }
}

const bytesOf = (names: string[]): number => sumOf(names, (name) => Buffer.byteLength(name));
