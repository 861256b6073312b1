import { join } from 'node:path';
import type { ResultKind } from '../../domain/layout.js';
import type { Counts } from '../../domain/outcome.js';
import { fileLines, LineCursor } from '../line-cursor.js';
import { Snippet, withWriters } from '../records/byte-writer.js';
import { errorEntry, JsonArray } from '../records/json-array.js';
import { parseChange, type ChangeKind } from './change.js';

interface ResultsRequest {
  changes?: string;
  /** Entries of `_error`, one on each line. */
  errors?: string;
  /** Files of `refusalLine`s, in the order of the changes. */
  refusals?: string[];
  /** Takes only some of the changes: the number of the first, the byte at which it starts, and their count. */
  part?: { first: number; start: number; count: number };
  folder: string;
}

export interface Results {
  /** `refused` holds the changes that were refused. */
  files: Record<ResultKind | 'refused', string>;
  counts: Omit<Counts, 'records'>;
  firstRefusal?: { reason: string; line?: number };
}

const [BEFORE, AFTER, CHANGED, END] = [
  new Snippet('{"before":'),
  new Snippet(',"after":'),
  new Snippet(',"changed":'),
  new Snippet('}'),
];

/** Sorts the changes into the four result files. A refused one goes to `_error` alone. */
export function writeResults({ changes, errors, refusals = [], part, folder }: ResultsRequest): Results {
  const { first = 0, start = 0, count = Infinity } = part ?? {};
  const pathOf = (name: string) => join(folder, `result-${first}-${name}`);
  const files = {
    created: pathOf('created'),
    updated: pathOf('updated'),
    deleted: pathOf('deleted'),
    error: pathOf('error'),
    refused: pathOf('refused'),
  };
  return withWriters(files, (out) => {
    const arrays = {
      created: new JsonArray(out.created),
      updated: new JsonArray(out.updated),
      deleted: new JsonArray(out.deleted),
      error: new JsonArray(out.error),
    };
    for (const entry of errors ? fileLines(errors) : []) arrays.error.add(entry);
    const listed = refusalsIn(refusals, first);
    let [number, refused, refusal] = [first, 0, listed.next().value];
    let firstRefusal: Results['firstRefusal'];
    const cursor = changes ? new LineCursor(changes) : undefined;
    try {
      cursor?.jumpTo(start);
      while (number < first + count && cursor?.next()) {
        if (number++ === refusal?.[0]) {
          const { before, after, line } = parseChange(cursor.text());
          arrays.error.add(errorEntry({ stage: 'load', reason: refusal[1], line }, after || before));
          firstRefusal ??= { reason: refusal[1], line };
          out.refused.line(cursor.text());
          [refused, refusal] = [refused + 1, listed.next().value];
        } else addResult(cursor, arrays);
      }
    } finally {
      cursor?.close();
    }
    for (const array of Object.values(arrays)) array.end();
    const { created, updated, deleted, error } = arrays;
    const counts = { created: created.count, updated: updated.count, deleted: deleted.count, errors: error.count };
    return { files, counts: { ...counts, refused }, firstRefusal };
  });
}

export const refusalLine = (change: number, reason: string): string => `${JSON.stringify([change, reason])}\n`;

function* refusalsIn(paths: string[], first: number): Generator<[change: number, reason: string], void> {
  for (const path of paths)
    for (const line of fileLines(path)) {
      const refusal = JSON.parse(line) as [number, string];
      if (refusal[0] >= first) yield refusal;
    }
}

/** Takes the `changeLine` under the cursor apart as bytes, which is several times faster than `parseChange`. */
function addResult(change: LineCursor, arrays: Record<ChangeKind, JsonArray>): void {
  const keyEnd = change.tabAfter(change.start - 1);
  const beforeEnd = change.tabAfter(keyEnd);
  const afterEnd = change.tabAfter(beforeEnd);
  const array =
    beforeEnd === keyEnd + 1 ? arrays.created : afterEnd === beforeEnd + 1 ? arrays.deleted : arrays.updated;
  const { out } = array;
  array.beginItem();
  if (array === arrays.created) return change.copyTo(out, beforeEnd + 1, afterEnd);
  if (array === arrays.deleted) return change.copyTo(out, keyEnd + 1, beforeEnd);
  out.snippet(BEFORE);
  change.copyTo(out, keyEnd + 1, beforeEnd);
  out.snippet(AFTER);
  change.copyTo(out, beforeEnd + 1, afterEnd);
  out.snippet(CHANGED);
  change.copyTo(out, afterEnd + 1, change.tabAfter(afterEnd));
  out.snippet(END);
}
