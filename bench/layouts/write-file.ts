import { createReadStream, createWriteStream, readFileSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { pipeline } from 'node:stream/promises';
import { wholeLines } from '../../formats/file-chunks.js';
import { untypedFieldsOf, withInferredTypes, type Table } from '../../formats/firehose/infer-types.js';
import type { RowFormat } from '../../formats/firehose/row-format.js';
import { CHUNK_BYTES, writeParts } from '../../formats/firehose/write-parts.js';
import { peakMemoryMb } from '../bench.js';

/** A program that turns a file of JSON lines into the files `<out>.1`, `<out>.2` and so on. It prints its peak memory. */

export interface Request extends Omit<Table, 'chunks'> {
  path: string;
  out: string;
  /** Without a format, SheetJS writes a workbook. */
  format?: RowFormat;
}

const { path, out, format, columns, types } = JSON.parse(process.argv[2]!) as Request;

async function write(table: Table): Promise<void> {
  let part = 0;
  for await (const { content } of writeParts(format!, columns, table.chunks, { types: table.types }))
    await pipeline(content, createWriteStream(`${out}.${++part}`, { highWaterMark: 1 << 24 }));
}

if (format) {
  const chunks = wholeLines(createReadStream(path, { highWaterMark: 1 << 20 }), CHUNK_BYTES);
  const table = { columns, types, chunks };
  if (untypedFieldsOf(format, table).length === 0) await write(table);
  else await withInferredTypes(format, table, `${path}.spool`, write);
} else {
  const { utils, write: workbookOf } = await import('@e965/xlsx');
  const rows = readFileSync(path, 'utf8').trim().split('\n');
  const sheet = utils.json_to_sheet(
    rows.map((row): unknown => JSON.parse(row)),
    { dense: true },
  );
  await writeFile(`${out}.1`, workbookOf(utils.book_new(sheet), { type: 'buffer', compression: true }) as Buffer);
}
console.log(await peakMemoryMb(process.pid));
