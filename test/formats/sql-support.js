import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileLines } from '#dist/formats/line-cursor.js';
import { readFeedFile } from '#dist/formats/read-feed.js';
import { queryRecords } from '#dist/formats/sql/query-records.js';
import { runHere } from '#dist/formats/tasks.js';
import { feedSchema } from '#dist/jobs/sources/feed-schema.js';
import { entriesIn } from '#dist/test/support/read-file.js';
import { scratchFolder } from '#dist/test/support/scratch.js';

/** Reads `content` as a feed with these settings would. `after` is what this gave for the feed's previous file. */
export async function readFeed(content, settings, { after, limits, signal = new AbortController().signal } = {}) {
  const folder = scratchFolder('sql [*]');
  const path = join(folder, 'file');
  await writeFile(path, content);
  const request = {
    file: { path, name: 'file.txt' },
    folder,
    settings: feedSchema.parse(settings),
    // As the feed's journal stores it.
    memory: after && JSON.parse(JSON.stringify(after.memory)),
    facts: { name: 'file.txt', date: '2027-01-02' },
  };
  const { files, ...facts } = await (limits ? queryRecords : readFeedFile)(runHere, request, signal, limits);
  const text = await readFile(files.records, 'utf8');
  const index = entriesIn(files.index);
  return {
    ...facts,
    text,
    index,
    /** Each record's JSON, with every digit. */
    json: text.match(/^\{.*\}/gm) ?? [],
    rows: JSON.parse(text),
    lines: index.map(([, , line]) => line),
    badRows: Array.from(fileLines(files.errors), (line) => JSON.parse(line)).map(({ line, reason }) => [line, reason]),
    badKeys: [...fileLines(files.badKeys)],
  };
}
