import { join } from 'node:path';
import type { Counts } from '../../domain/feed/outcome.js';
import type { ResultKind } from '../../domain/layout.js';
import { fileLines } from '../lines.js';
import { withWriters } from '../records/byte-writer.js';
import { errorEntry } from '../records/error-entry.js';
import { JsonArray } from '../records/json-array.js';
import { kindOf, parseChange } from './change.js';

export interface ResultsRequest {
  changes?: string;
  /** Entries of `_error`, one on each line. */
  errors?: string;
  /** Files of `refusalLine`s, in the order of the changes. */
  refusals?: string[];
  folder: string;
}

export interface Results {
  /** `refused` holds the changes that were refused. */
  files: Record<ResultKind | 'refused', string>;
  counts: Omit<Counts, 'records'>;
  firstRefusal?: string;
}

export const refusalLine = (change: number, reason: string): string => `${JSON.stringify([change, reason])}\n`;

function* refusalsIn(paths: string[]): Generator<[change: number, reason: string], void> {
  for (const path of paths) for (const line of fileLines(path)) yield JSON.parse(line) as [number, string];
}

/** Sorts the changes into the four result files. A refused one goes to `_error` alone. */
export function writeResults({ changes, errors, refusals = [], folder }: ResultsRequest): Results {
  const pathOf = (name: string) => join(folder, `result-${name}`);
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
    const listed = refusalsIn(refusals);
    let [number, refused, refusal] = [0, 0, listed.next().value];
    const firstRefusal = refusal?.[1];
    for (const text of changes ? fileLines(changes) : []) {
      const change = parseChange(text);
      const { before, after, changed, line } = change;
      if (number++ === refusal?.[0]) {
        arrays.error.add(errorEntry({ stage: 'load', reason: refusal[1], line }, after || before));
        out.refused.line(text);
        [refused, refusal] = [refused + 1, listed.next().value];
      } else {
        arrays[kindOf(change)].add(
          changed ? `{"before":${before},"after":${after},"changed":${changed}}` : after || before,
        );
      }
    }
    for (const array of Object.values(arrays)) array.end();
    const { created, updated, deleted, error } = arrays;
    const counts = {
      created: created.count,
      updated: updated.count,
      deleted: deleted.count,
      errors: error.count,
      refused,
    };
    return { files, counts, firstRefusal };
  });
}
