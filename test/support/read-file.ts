import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { forEachEntry } from '../../formats/diff/key-table.js';
import { fileLines } from '../../formats/line-cursor.js';
import { readRecords } from '../../formats/read-records.js';
import type { FeedMemory } from '../../formats/records/reading.js';
import { feedSchema } from '../../jobs/sources/feed-schema.js';
import { scratchFolder } from './scratch.js';

/** Each entry's key, fingerprint, line and start. */
export function entriesIn(index: string): [string, string, number, number][] {
  const entries: ReturnType<typeof entriesIn> = [];
  forEachEntry(index, (entry) => entries.push([entry.key(), `${entry.high}.${entry.low}`, entry.origin, entry.start]));
  return entries;
}

/** Reads `content` as a feed with these settings would, in this process. `text` is the `json` stage as written. */
export async function read(
  content: string | Buffer,
  settings: object = {},
  name = 'file.txt',
  memory?: FeedMemory,
  date?: string,
) {
  const folder = scratchFolder('read');
  const path = join(folder, 'file');
  await writeFile(path, content);
  const { files, ...facts } = await readRecords({
    file: { path, name },
    folder,
    settings: feedSchema.parse(settings),
    memory,
    facts: date === undefined ? undefined : { name, date },
  });
  const text = await readFile(files.records, 'utf8');
  const errors = Array.from(fileLines(files.errors), (line): unknown => JSON.parse(line));
  const index = entriesIn(files.index);
  const badKeys = [...fileLines(files.badKeys)];
  return { index, badKeys, text, records: JSON.parse(text) as unknown[], errors, facts };
}
