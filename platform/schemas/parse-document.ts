import { z } from 'zod';
import { QuaysideError } from '../../domain/failures.js';
import { layersOf, schemasAt, type Schema } from './paths.js';

const MOST_ISSUES = 10;

/** Throws `BadConfiguration`, naming each field at fault. */
export function parseDocument<Schema extends z.ZodType>(schema: Schema, document: unknown): z.output<Schema> {
  const { data, error } = schema.safeParse(document, {
    error: ({ code, input }) => (code === 'invalid_type' && input === undefined ? 'is required' : undefined),
  });
  if (!error) return data;
  const faults = error.issues.flatMap((issue): { path: PropertyKey[]; message?: string }[] =>
    issue.code === 'unrecognized_keys' ? issue.keys.map((key) => ({ path: [...issue.path, key] })) : [issue],
  );
  const told = faults.slice(0, MOST_ISSUES).map(({ path, message }) => {
    const hint = message ? undefined : hintFor(schema, path);
    return `${path.join('.') || 'the body'}: ${message ?? 'is not a known field'}${hint ? ` (${hint})` : ''}`;
  });
  throw new QuaysideError('BadConfiguration', `${told.join('; ')}.`);
}

/**
 * For a setting that is unknown at `path`: the one that it most likely misspells, or where it belongs. `spellings` gives
 * all the names under which a setting may be written.
 */
export function hintFor(root: Schema, path: PropertyKey[], spellings = (name: string) => [name]): string | undefined {
  const [section, given] = [path.slice(0, -1), String(path.at(-1))];
  const namesIn = (place: PropertyKey[]) =>
    schemasAt(root, place)
      .flatMap(layersOf)
      .flatMap((one) => (one instanceof z.ZodObject ? Object.keys(one.shape) : []));
  const known = namesIn(section);
  const plain = (name: string) => name.toLowerCase().replace(/[-_ ]/g, '');
  const [closest] = known
    .flatMap(spellings)
    .map((name) => ({ name, edits: editDistance(plain(given), plain(name)) }))
    .sort((one, other) => one.edits - other.edits);
  const around = [...known.map((name) => [...section, name]), ...section.map((_, up) => section.slice(0, -1 - up))];
  const home = around.find((place) => namesIn(place).flatMap(spellings).includes(given));
  const isClose = closest && closest.edits <= Math.max(1, Math.min(2, Math.floor(given.length / 3)));
  if (home) return `it belongs ${home.length > 0 ? `under ${home.join('.')}` : 'at the top level'}`;
  return isClose ? `did you mean ${closest.name}?` : undefined;
}

/** The Damerau-Levenshtein distance. Texts of very different lengths are not compared. */
function editDistance(one: string, other: string): number {
  if (Math.abs(one.length - other.length) > 2) return Infinity;
  const rows = [Array.from({ length: other.length + 1 }, (_, edits) => edits)];
  for (let i = 1; i <= one.length; i++) {
    const [above, row] = [rows[i - 1]!, [i]];
    for (let j = 1; j <= other.length; j++) {
      const isSwap = i > 1 && j > 1 && one[i - 1] === other[j - 2] && one[i - 2] === other[j - 1];
      const replaced = above[j - 1]! + Number(one[i - 1] !== other[j - 1]);
      row.push(Math.min(above[j]! + 1, row[j - 1]! + 1, replaced, isSwap ? rows[i - 2]![j - 2]! + 1 : Infinity));
    }
    rows.push(row);
  }
  return rows[one.length]![other.length]!;
}
