import { createHash } from 'node:crypto';

export type Row = Record<'id' | 'ean' | 'qty' | 'price', string> & { extra?: string };

/** One day's file, as the partner means it. */
export interface DayFile {
  name: string;
  rows: Row[];
}

export type Damage = 'none' | 'cut' | 'unreadable' | 'mostly bad';

/** One upload of a file. */
export interface Upload {
  file: DayFile;
  damage: Damage;
  content: Buffer;
  sha256: string;
  /** Those that can be read. */
  goodRows: Row[];
}

/** A partner with a stock that changes from day to day. Its files hold all of it, or only what is new and changed. */
export class Partner {
  hasExtra = true;
  private readonly stock = new Map<string, Row>();
  private days = 0;
  private serial = 0;

  constructor(
    private readonly random: () => number,
    private readonly sendsChanges: boolean,
  ) {}

  nextFile(): DayFile {
    const { stock, random } = this;
    const date = new Date(Date.UTC(2020, 0, ++this.days)).toISOString().slice(0, 10);
    const touched = new Set<string>();
    for (const [id, row] of stock) {
      const chance = random();
      if (chance < 0.3) touched.add(id);
      // In a feed of changes, a record with another key would be a second one.
      else if (chance < 0.36 && !this.sendsChanges) stock.set(id, { ...row, ean: this.value() });
      else if (chance > (stock.size > 16 ? 0.7 : 0.92)) stock.delete(id);
    }
    do touched.add(`p${this.value()}`);
    while (touched.size < 6 || stock.size + touched.size < 14);
    for (const id of touched)
      stock.set(id, {
        id,
        ean: stock.get(id)?.ean ?? this.value(),
        qty: this.value(),
        price: this.value(),
        extra: this.value(),
      });
    const rows = [...stock.values()].filter(({ id }) => !this.sendsChanges || touched.has(id));
    return {
      name: `stock_${date}.csv`,
      rows: rows.map(({ extra, ...row }) => (this.hasExtra ? { ...row, extra } : row)),
    };
  }

  upload(file: DayFile, damage: Damage): Upload {
    const isBad = (_: Row, place: number) => damage === 'mostly bad' && place % 3 > 0;
    const rows = file.rows.map((row, place) => (isBad(row, place) ? { ...row, qty: '' } : row));
    const lines = [Object.keys(rows[0]!), ...rows.map(Object.values)].map((cells) => cells.join());
    let text = `${lines.join('\n')}\n`;
    if (damage === 'unreadable') text += 'p1,"never closed\n';
    if (damage === 'cut') {
      // Within a row. Nothing but a trailer can show a cut between two.
      const whole = 1 + Math.floor(this.random() * rows.length);
      const last = lines[whole]!;
      text = [...lines.slice(0, whole), last.slice(0, 1 + Math.floor(this.random() * (last.length - 1)))].join('\n');
    }
    const content = Buffer.from(text);
    const goodRows = file.rows.filter((row, place) => !isBad(row, place));
    return { file, damage, content, sha256: createHash('sha256').update(content).digest('hex'), goodRows };
  }

  /** All are of one length, so none is the start of another. */
  private value(): string {
    return String(100_000 + this.serial++);
  }
}
