import { join } from 'node:path';
import { QuaysideError } from '../domain/failures.js';
import type { FeedMemory } from '../domain/feed/state.js';
import type { ReadSettings } from '../domain/schemas/feed.js';
import { detectFormat, type Format } from './detect-format.js';
import { unreadable } from './limits.js';
import { withWriters } from './records/byte-writer.js';
import { Reading, type Reader } from './records/reading.js';
import { RecordWriter, type RecordFile } from './records/record-writer.js';
import { unpack, type NamedFile, type Unpacked } from './unpack/unpack.js';

export interface ReadRequest {
  file: NamedFile;
  /** A scratch folder, for the results. */
  folder: string;
  settings: ReadSettings;
  memory?: FeedMemory;
}

export interface RecordsRead {
  files: Record<RecordFile, string>;
  records: number;
  errors: number;
  /** The rows in error whose key cannot be read. */
  unkeyed: RecordWriter['unkeyed'];
  memory: FeedMemory;
  detected: Record<string, string>;
}

/** Most of what a file teaches shows early, and starting again then costs little. */
const EARLY_ROWS = 2_000;
const START_AGAIN = new Error('start again');

/** Turns a file into records, those with a repeated key still among them. It blocks its thread while it works. */
export async function readRecords({ file, folder, settings, memory }: ReadRequest): Promise<RecordsRead> {
  try {
    const unpacked = await unpack(file, folder, settings.entry);
    const reading = new Reading(settings, memory);
    const format = (reading.detected.format = detectFormat(unpacked, settings));
    const reader = await readerFor(format, unpacked, folder, reading);
    const files = recordFilesIn(folder);
    let writer: RecordWriter | undefined;
    while (!writer) writer = readOnce(reader, reading, files);

    for (const column of reading.columns) column.requireNoDoubt();
    const { records, errors, unkeyed, firstError } = writer;
    if (records === 0 && errors > 0) throw unreadable(`no row can be read. The first error is on ${firstError}.`);
    return { files, records, errors, unkeyed, memory: reading.memory, detected: reading.detected };
  } catch (error) {
    if (error instanceof QuaysideError) throw new QuaysideError(error.type, `${file.name}: ${error.message}`);
    throw error;
  }
}

export const recordFilesIn = (folder: string): Record<RecordFile, string> => ({
  records: join(folder, 'records.json'),
  index: join(folder, 'index.tsv'),
  errors: join(folder, 'errors.jsonl'),
  badKeys: join(folder, 'bad-keys.tsv'),
});

/** Loading all the readers takes longer than reading a small file. */
async function readerFor(format: Format, file: Unpacked, folder: string, reading: Reading): Promise<Reader> {
  if (format === 'csv') return (await import('./table/csv.js')).csvReader(file.path, reading);
  if (format === 'xlsx') return (await import('./xlsx/xlsx.js')).xlsxReader(file, folder, reading);
  if (format === 'xml') return (await import('./tree/xml.js')).xmlReader(file.path, reading);
  if (format === 'json') return (await import('./tree/json.js')).jsonReader(file.path, reading);
  return (await import('./tree/json-lines.js')).jsonLinesReader(file.path, reading);
}

/** Gives nothing if the reader learned something that changes records it had already written. */
function readOnce(reader: Reader, reading: Reading, files: Record<RecordFile, string>): RecordWriter | undefined {
  return withWriters(files, (writers) => {
    let rows = 0;
    const writer = new RecordWriter(writers, reading.settings, () => {
      if (++rows === EARLY_ROWS && reading.takeStale()) throw START_AGAIN;
    });
    try {
      reader(writer);
    } catch (error) {
      if (error === START_AGAIN) return undefined;
      throw error;
    }
    writer.finish();
    return reading.takeStale() ? undefined : writer;
  });
}
