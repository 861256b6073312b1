import { join } from 'node:path';
import { QuaysideError } from '../domain/failures.js';
import { detectFormat, isEmpty, type Format } from './detect-format.js';
import { unreadable } from './limits.js';
import { addsOnly, FRAMED_FORMATS, type ReadSettings } from './read-settings.js';
import { openWriters } from './records/byte-writer.js';
import { Reading, type Ending, type FeedMemory, type Reader } from './records/reading.js';
import { RecordWriter, type RecordFile } from './records/record-writer.js';
import type { FileFacts } from './records/supplied-column.js';
import { utf8Chunks } from './text-chunks.js';
import { unpack, type NamedFile, type Unpacked } from './unpack/unpack.js';

interface ReadRequest {
  file: NamedFile;
  /** A scratch folder, for the results. */
  folder: string;
  settings: ReadSettings;
  memory?: FeedMemory;
  /** For `$file.name` and `$file.date`. Without it, the name is that of `file`, and there is no date. */
  facts?: Required<FileFacts>;
}

export interface RecordsRead {
  files: Record<RecordFile, string>;
  records: number;
  errors: number;
  /** How many of `errors` are rows about the table, such as its totals, and so no lost records. */
  setAside: number;
  /** The rows in error whose key cannot be read. */
  unkeyed: RecordWriter['unkeyed'];
  /** Rows of text under one header, unlike XML, JSON and Parquet. A file that is empty or only a trailer is no table. */
  isTable: boolean;
  /** The file is empty, or has only a preamble and a trailer. */
  isBlank: boolean;
  /** Only where nothing else shows that the file is whole: delimited text, fixed width and JSON Lines, uncompressed, with no `trailer`. */
  ending?: Ending;
  /** The file's own top-level names, before `columns` renames or drops them. */
  fileFields: string[];
  /** The entries of `columns` whose `from` is in no record or header. None for a file that is empty or only a trailer. */
  unfilled: string[];
  memory: FeedMemory;
  detected: Record<string, string>;
}

/** Facts that force a second read mostly show in the first rows. Starting again at this row costs little. */
const EARLY_ROWS = 2_000;
const START_AGAIN = new Error('start again');

/** Turns a file into records, those with a repeated key still among them. It blocks its thread while it works. */
export async function readRecords({ file, folder, settings, memory, facts }: ReadRequest): Promise<RecordsRead> {
  try {
    const unpacked = await unpack(file, folder, settings.entry);
    const reading = new Reading(settings, facts ?? { name: file.name }, memory);
    const format = formatToRead(unpacked, reading);
    reading.detected.format = format ?? 'none, as the file has no rows';
    const reader = format ? await readerFor(format, unpacked, folder, reading) : () => {};
    const files = recordFilesIn(folder);
    let writer: RecordWriter | undefined;
    while (!writer) writer = await readOnce(reader, reading, files);

    for (const column of reading.columns) column.requireUnambiguous();
    const { records, errors, setAside, unkeyed, firstError } = writer;
    if (records === 0 && errors > 0) throw unreadable(`no row can be read. The first error is on ${firstError}.`);
    return {
      files,
      records,
      errors,
      setAside,
      unkeyed,
      isTable: format !== undefined && !['xml', 'json', 'jsonl', 'parquet'].includes(format),
      isBlank: !format,
      ending: unpacked.path === file.path && !settings.trailer ? reading.ending : undefined,
      fileFields: [...reading.fileFields],
      unfilled: format ? reading.fileColumns.filter(({ isInFile }) => !isInFile).map(({ name }) => name) : [],
      memory: format ? reading.memory : (memory ?? reading.memory),
      detected: reading.detected,
    };
  } catch (error) {
    if (error instanceof QuaysideError) throw new QuaysideError(error.type, `${file.name}: ${error.message}`);
    throw error;
  }
}

export const recordFilesIn = (folder: string): Record<RecordFile, string> => ({
  records: join(folder, 'records.json'),
  index: join(folder, 'index'),
  errors: join(folder, 'errors.jsonl'),
  badKeys: join(folder, 'bad-keys.tsv'),
});

/** Returns `undefined` for a file that is allowed to be empty, and so has no header. */
function formatToRead(file: Unpacked, { settings, frame }: Reading): Format | undefined {
  if (addsOnly(settings) && !settings.trailer && isEmpty(file)) return undefined;
  const format = detectFormat(file, settings);
  if (!frame) return format;
  if (!FRAMED_FORMATS.includes(format))
    throw unreadable(
      `it is ${format.toUpperCase()}, and \`trailer\` and \`preamble\` are for delimited text, fixed width and JSON Lines. ` +
        'Remove them, or set `format`.',
    );
  return (addsOnly(settings) || frame.provesEnd) && frame.isBodyBlank(utf8Chunks(file.path, settings.encoding))
    ? undefined
    : format;
}

/** Loading all the readers takes longer than reading a small file. */
async function readerFor(format: Format, file: Unpacked, folder: string, reading: Reading): Promise<Reader> {
  if (format === 'csv') return (await import('./table/csv.js')).csvReader(file.path, reading);
  if (format === 'fixed') return (await import('./fixed/fixed.js')).fixedReader(file.path, reading);
  if (format === 'xlsx') return (await import('./xlsx/xlsx.js')).xlsxReader(file, folder, reading);
  if (format === 'xml') return (await import('./tree/xml.js')).xmlReader(file.path, reading);
  if (format === 'json') return (await import('./tree/json.js')).jsonReader(file.path, reading);
  if (format === 'jsonl') return (await import('./tree/json-lines.js')).jsonLinesReader(file.path, reading);
  if (format === 'parquet') return (await import('./parquet/parquet.js')).parquetReader(file.path, folder, reading);
  return (await import('./xls/xls.js')).xlsReader(format, file, folder, reading);
}

/** Returns `undefined` if the reader learned something that changes records it had already written. */
async function readOnce(
  reader: Reader,
  reading: Reading,
  files: Record<RecordFile, string>,
): Promise<RecordWriter | undefined> {
  const writers = openWriters(files);
  let rows = 0;
  const writer = new RecordWriter(writers, reading.settings, () => {
    if (++rows === EARLY_ROWS && reading.takeNeedsReread()) throw START_AGAIN;
  });
  reading.frame?.resetTotals();
  try {
    await reader(writer);
    writer.finish();
  } catch (error) {
    if (error === START_AGAIN) return undefined;
    throw error;
  } finally {
    for (const each of Object.values(writers)) each.close();
  }
  const mismatch = reading.frame?.mismatch(writer.rows);
  if (reading.takeNeedsReread()) return undefined;
  if (mismatch) throw unreadable(mismatch);
  return writer;
}
