import { mkdtemp, rm, stat, symlink } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { formatBytes, quotedList } from '../../domain/text.js';
import { converted } from '../converter.js';
import { wholeLines } from '../file-chunks.js';
import { LIMITS, tooLong, unreadable } from '../limits.js';
import type { Reader, Reading } from '../records/reading.js';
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
    const onRecord = treeRecords(reading, writer);
    const scratch = await mkdtemp(join(folder, 'parquet-'));
    const link = join(scratch, 'file.parquet');
    await symlink(resolve(path), link);
    let [line, bytes] = [0, 0];
    for await (const batch of wholeLines(converted(CONVERTER, { ...request, path: link }), BATCH_BYTES)) {
      if (batch.length > BATCH_BYTES + LIMITS.recordBytes) throw tooLong(line);
      if ((bytes += batch.length) > limitBytes)
        throw unreadable(
          `its rows take more than ${formatBytes(limitBytes)} as JSON, which is the limit for a Parquet file of its ` +
            'size. Ask the partner to send it in smaller files.',
        );
      for (const parser = new JsonParser(batch.toString()); parser.peek() !== ''; line++) {
        parser.line = line;
        const value = parser.value();
        if (line > 0) onRecord(value, line, parser.damage);
        else noteColumns(value as [string[], string[]], reading);
      }
    }
    await rm(scratch, { recursive: true });
  };
}

/** A file with no rows has its columns too. */
function noteColumns([all, binary]: [string[], string[]], reading: Reading): void {
  for (const name of all) {
    const mapping = reading.mappingOf(name);
    reading.noteFileField(name);
    if (typeof mapping === 'string') reading.noteName(mapping);
  }
  if (binary.length > 0) reading.detected['bytes in hexadecimal, unless you set `type: text`'] = quotedList(binary);
}
