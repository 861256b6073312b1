import { z } from 'zod';
import { QuaysideError } from '../../domain/failures.js';
import { eitherOf } from '../../domain/text.js';
import { layersOf, schemasAt, valueAt, type Schema } from './paths.js';

const MOST_ISSUES = 10;

/** What other tools call these settings. */
const OTHER_NAMES: Record<string, string[]> = {
  directory: ['prefix', 'path', 'dir', 'folder'],
  host: ['hostname', 'server'],
  username: ['user', 'login'],
  access_key: ['access_key_id', 'aws_access_key_id'],
  secret_key: ['secret_access_key', 'aws_secret_access_key'],
  endpoint: ['endpoint_url'],
  tls: ['ssl', 'secure'],
};

const TYPE_NAMES: Record<string, string> = {
  string: 'text',
  number: 'a number',
  int: 'a whole number',
  boolean: 'true or false',
  array: 'a list',
  record: 'names, each with a value',
};

/** Throws `BadConfiguration`, naming each field at fault. */
export function parseDocument<Schema extends z.ZodType>(schema: Schema, document: unknown): z.output<Schema> {
  const { data, error } = schema.safeParse(document, {
    error: (issue) =>
      issue.code === 'invalid_type' && issue.input === undefined ? 'is required' : whatWasExpected(issue),
  });
  if (!error) return data;
  const faults = error.issues.flatMap((issue): { path: PropertyKey[]; message?: string }[] =>
    issue.code === 'unrecognized_keys' ? issue.keys.map((key) => ({ path: [...issue.path, key] })) : [issue],
  );
  const told = faults.slice(0, MOST_ISSUES).map(({ path, message }) => {
    const hint = message ? undefined : hintFor(schema, document, path);
    return `${path.join('.') || 'the body'}: ${message ?? 'is not a known field'}${hint ? ` (${hint})` : ''}`;
  });
  throw new QuaysideError('BadConfiguration', `${told.join('; ')}.`);
}

/** Plain words in place of the validator's, for a value of the wrong type, or one that is not among the choices. */
export function whatWasExpected(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === 'invalid_value') return `expected ${eitherOf(issue.values.map(String))}`;
  if (issue.code === 'invalid_union' && issue.discriminator && Array.isArray(issue.options)) {
    const options = issue.options.map(String);
    const meant = closestTo(String(valueAt(issue.input, [issue.discriminator])), options);
    return `expected ${eitherOf(options)}${meant ? ` (did you mean ${meant}?)` : ''}`;
  }
  if (issue.code !== 'invalid_type') return undefined;
  if (!(issue.inst instanceof z.ZodObject)) return `expected ${TYPE_NAMES[issue.expected] ?? issue.expected}`;
  return `expected settings under it, such as ${Object.keys(issue.inst.shape)[0]}`;
}

/**
 * For a setting of `document` that is unknown at `path`: the one that it most likely misspells, or where it belongs.
 * `spellings` gives all the names under which a setting may be written.
 */
export function hintFor(
  root: Schema,
  document: unknown,
  path: PropertyKey[],
  spellings = (name: string) => [name],
): string | undefined {
  const [section, given] = [path.slice(0, -1), String(path.at(-1))];
  const namesIn = (place: PropertyKey[]) =>
    schemasAt(root, place)
      .flatMap(layersOf)
      .flatMap((one) => (one instanceof z.ZodObject ? Object.keys(one.shape) : []));
  const known = namesIn(section);
  const around = [...known.map((name) => [...section, name]), ...section.map((_, up) => section.slice(0, -1 - up))];
  const homes = around.filter((place) => namesIn(place).flatMap(spellings).includes(given));
  const home = homes.find((place) => valueAt(document, place) !== undefined);
  // Under `ftp`, `folder` means the directory, and not the place of that name.
  const usual = known.find((name) => OTHER_NAMES[name]?.includes(given));
  if (usual && (!home || home.length < section.length)) return `did you mean ${usual}?`;
  if (home) return `it belongs ${home.length > 0 ? `under ${home.join('.')}` : 'at the top level'}`;
  const inline = known.find((name) => given === `${name}_file`);
  if (inline) return `give the text itself in ${inline}`;
  if (/^ca(_file)?$/.test(given)) return 'to trust a private authority for HTTPS, set NODE_EXTRA_CA_CERTS';
  if (homes.length > 0) return `it belongs under ${eitherOf(homes.map((place) => place.join('.')))}`;
  const closest = closestTo(given, known.flatMap(spellings));
  return closest && `did you mean ${closest}?`;
}

/** The name that `given` most likely misspells, if any is close enough. */
function closestTo(given: string, names: string[]): string | undefined {
  const plain = (name: string) => name.toLowerCase().replace(/[-_ ]/g, '');
  const [closest] = names
    .map((name) => ({ name, edits: editDistance(plain(given), plain(name)) }))
    .sort((one, other) => one.edits - other.edits);
  return closest && closest.edits <= Math.max(1, Math.min(2, Math.floor(given.length / 3))) ? closest.name : undefined;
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
