import { mkdtemp, rm, stat, symlink } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { formatBytes, quotedList } from '../../domain/text.js';
import { LF } from '../ascii.js';
import { converted } from '../converter.js';
import { wholeLines } from '../file-chunks.js';
import { LIMITS, tooLong, unreadable } from '../limits.js';
import type { Span } from '../line-cursor.js';
import { RecordCopier } from '../record-copier.js';
import { RecordCursor } from '../record-cursor.js';
import { SLACK_BYTES, viewOf } from '../records/byte-writer.js';
import type { Reader, Reading } from '../records/reading.js';
import type { RecordWriter } from '../records/record-writer.js';
import { JsonParser } from '../tree/json-parser.js';
import { treeRecords } from '../tree/tree-records.js';
import type { ParquetRequest } from './parquet-converter.js';

const CONVERTER = new URL('parquet-converter.js', import.meta.url);
const BATCH_BYTES = 1 << 16;

/** A row's number, from 1, stands for its line. */
export async function parquetReader(path: string, folder: string, reading: Reading): Promise<Reader> {
  const { settings, fileColumns, fileKey, wantedNames } = reading;
  const request: Omit<ParquetRequest, 'path'> = {
    required: wantedNames,
    only: settings.other_columns === 'drop' ? [...fileKey, ...fileColumns.map(({ from }) => from)] : undefined,
    texts: fileColumns.flatMap(({ type, from }) => (type ? from : [])),
  };
  const limitBytes = Math.max(LIMITS.parquetJsonBytes, (await stat(path)).size * LIMITS.parquetJsonRatio);

  return async (writer) => {
    const rows = new Rows(reading, writer);
    const scratch = await mkdtemp(join(folder, 'parquet-'));
    const link = join(scratch, 'file.parquet');
    await symlink(resolve(path), link);
    let bytes = 0;
    for await (const batch of wholeLines(converted(CONVERTER, { ...request, path: link }), BATCH_BYTES)) {
      if (batch.length > BATCH_BYTES + LIMITS.recordBytes) throw tooLong(rows.line);
      if ((bytes += batch.length) > limitBytes)
        throw unreadable(
          `its rows take more than ${formatBytes(limitBytes)} as JSON, which is the limit for a Parquet file of its ` +
            'size. Ask the partner to send it in smaller files.',
        );
      rows.write(batch);
    }
    await rm(scratch, { recursive: true });
  };
}

/** Makes records of the converter's lines. It is the span of its current line. */
class Rows implements Span {
  line = 0;
  bytes = Buffer.alloc(0);
  view = viewOf(this.bytes);
  start = 0;
  end = 0;
  /** No setting changes a row, and no value is nested. A row's bytes can then be its record's. */
  private mayCopy = false;
  private readonly onRecord: ReturnType<typeof treeRecords>;
  private readonly record: RecordCursor;
  private readonly copier: RecordCopier;

  constructor(
    private readonly reading: Reading,
    writer: RecordWriter,
  ) {
    this.onRecord = treeRecords(reading, writer);
    this.record = new RecordCursor(this, reading.key, Infinity);
    this.copier = new RecordCopier(this.record, writer, reading.key);
  }

  next(): boolean {
    this.start = this.end + 1;
    this.end = this.bytes.indexOf(LF, this.start);
    return this.end >= 0;
  }

  write(batch: Buffer): void {
    this.bytes = Buffer.concat([batch], batch.length + SLACK_BYTES);
    [this.view, this.end] = [viewOf(this.bytes), -1];
    // DuckDB spells such an escape in capitals.
    const isSpelledAsOurs = !batch.includes('\\u');
    for (; this.next(); this.line++) if (!(this.mayCopy && isSpelledAsOurs && this.copy())) this.parse();
  }

  private copy(): boolean {
    const { record, copier } = this;
    record.split();
    for (let place = 0; place < record.count; place++) if (record.isNested(record.order[place]!)) this.mayCopy = false;
    if (!this.mayCopy || !copier.hasPlainKey()) return false;
    copier.copy(this.line);
    return true;
  }

  private parse(): void {
    const parser = new JsonParser(this.bytes.toString('utf8', this.start, this.end));
    parser.line = this.line;
    const value = parser.value();
    if (this.line > 0) this.onRecord(value, this.line, parser.damage);
    else this.noteColumns(value as [string[], string[]]);
  }

  /** A file with no rows has its columns too. */
  private noteColumns([all, binary]: [string[], string[]]): void {
    const { reading } = this;
    this.mayCopy = reading.columns.length === 0 && new Set(all).size === all.length;
    for (const name of all) {
      const mapping = reading.mappingOf(name);
      reading.noteFileField(name);
      if (typeof mapping === 'string') reading.noteName(mapping);
      if (mapping !== name) this.mayCopy = false;
    }
    if (binary.length > 0) reading.detected['bytes in hexadecimal, unless you set `type: text`'] = quotedList(binary);
  }
}
