import { hash } from 'node:crypto';
import { failureOf, QuaysideError } from '../../domain/failures.js';
import { foldName, quoted, quotedList } from '../../domain/text.js';
import { BACKSLASH, LF, OPEN_ARRAY, OPEN_OBJECT, QUOTE } from '../../formats/ascii.js';
import { wholeLines } from '../../formats/file-chunks.js';
import type { ReadSettings } from '../../formats/read-settings.js';
import { Column, RowError } from '../../formats/records/column.js';
import { seedOfName, seedUnder } from '../../formats/records/fingerprint.js';
import { parseRecord } from '../../formats/tree/json-parser.js';
import { inUtc } from '../../formats/values/dates.js';
import { findMember, skipValue, START_OF_NULL, textOf as tokenText } from '../../formats/values/json-bytes.js';
import { pointInPlain, readNumber } from '../../formats/values/numbers.js';
import { textAt, textOf, valueAt, type Fields } from '../../formats/values/value.js';
import type { StoreServices } from '../../platform/services.js';
import { requireFeedName, requireVersions } from '../history/find-versions.js';
import { findDeclaredFeed } from '../sources/stored-sources.js';

/** What each line of a file holds: a record, a record before and after, or an error with its record. */
export type LineKind = 'record' | 'update' | 'error';

/** A key that somebody searches for. */
export interface AskedKey {
  /** For each part, the spelling that the records have, and then any other that counts as the same. */
  spellings: string[][];
  hash: number;
  /** Why a value does not suit its column. An earlier version may have had it all the same. */
  misfits: string[];
}

interface Part {
  name: string;
  bytes: Buffer;
  /** It has a `from`, which is the name in a bad row and in the records from before the renaming. */
  column: Column | undefined;
}

/** Small enough that other requests are served in between. */
const LINES_AT_ONCE_BYTES = 1 << 17;
const [BEFORE_LENGTH, AFTER_LENGTH] = ['{"before":'.length, ',"after":'.length];
const RECORD = Buffer.from('record');
const MAY_BE_NUMBER = /^[-+.\d]/;

/** Throws if the feed's records cannot be searched, and says why. */
export async function findRecordKey({ store, vault }: Pick<StoreServices, 'store' | 'vault'>, feed: string) {
  requireFeedName(feed);
  const declared = await findDeclaredFeed(vault, feed);
  if (declared) return new RecordKey(feed, declared.settings);
  await requireVersions(store, feed);
  throw new QuaysideError(
    'NotFound',
    `${feed} is not a declared feed, so it has no key to search by. Declare it with a \`key\` in quayside.yaml.`,
  );
}

/** A feed's present `key`, applied to the records of any of its versions. */
export class RecordKey {
  readonly names: string[];
  /** Equal for keys that give each record the same hash. */
  readonly id: string;
  private readonly parts: Part[];

  constructor(
    readonly feed: string,
    readonly settings: ReadSettings,
  ) {
    this.names = settings.key ?? [];
    if (this.names.length === 0)
      throw new QuaysideError(
        'BadConfiguration',
        `${feed} has no \`key\`, so nothing tells which rows of two versions are the same record. ` +
          'Give the feed a `key`. Its earlier versions can then be searched too.',
      );
    const columns = Object.entries(settings.columns ?? {});
    this.parts = this.names.map((name) => {
      const declared = columns.find(([each]) => foldName(each) === foldName(name));
      return { name, bytes: Buffer.from(name), column: declared && new Column(...declared, settings) };
    });
    const paths = this.parts.map(({ name, column }) => [name, column?.from ?? name].map(foldName));
    this.id = hash('sha256', JSON.stringify(paths)).slice(0, 12);
  }

  /** Takes a `field=value` for each part, in any order. */
  ask(pairs: string[]): AskedKey {
    const given = new Map<Part, string>();
    for (const pair of pairs) {
      const [part, value] = this.split(pair);
      if (given.has(part)) throw this.refusal(`${quoted(part.name)} is given twice`);
      given.set(part, value);
    }
    const missing = this.parts.filter((part) => !given.has(part)).map(({ name }) => name);
    if (missing.length > 0) throw this.refusal(`There is no value for ${quotedList(missing)}`);
    const misfits: string[] = [];
    const spellings = this.parts.map((part) => {
      const text = given.get(part)!;
      const typed = typedSpelling(part.column, text);
      if (typed instanceof RowError) misfits.push(`${typed.reason}.`);
      // A query may give a column any other form, under the same name.
      return typed instanceof RowError ? [text] : this.settings.sql ? [text, typed] : [typed, text];
    });
    return { spellings, hash: hashOf(spellings.map(([first]) => first!)), misfits };
  }

  /** Nothing for a record that has none of the key's fields. */
  partsOf(record: Fields): string[] | undefined {
    const paths = this.parts.map(({ name, column }) =>
      [name, column?.from ?? name].find((path) => valueAt(record, path) !== undefined),
    );
    return paths.some(Boolean) ? paths.map((path) => (path ? textAt(record, path) : '')) : undefined;
  }

  /** A `similar` key differs only in letter case, in spaces around it, or in how a number is spelled. */
  compare(record: Fields, { spellings }: AskedKey): 'same' | 'similar' | 'other' {
    const parts = this.partsOf(record);
    if (!parts?.every((text, at) => loosely(text) === loosely(spellings[at]![0]!))) return 'other';
    const isSame = (text: string, at: number) =>
      spellings[at]!.includes(text) || spellings[at]!.includes(this.typed(at, text));
    return parts.every(isSame) ? 'same' : 'similar';
  }

  /**
   * Calls `found` for each record of a file that we wrote, with its line and where that starts. Resolves to whether every
   * record has the key's fields.
   */
  async hashLines(
    body: AsyncIterable<Buffer>,
    kind: LineKind,
    found: (hash: number, position: number, lines: Buffer, start: number, end: number) => void,
  ): Promise<boolean> {
    let [position, isKeyed] = [0, true];
    for await (const lines of wholeLines(body, LINES_AT_ONCE_BYTES)) {
      for (let start = 0, end; start < lines.length; start = end + 1) {
        end = lines.indexOf(LF, start);
        if (end < 0) end = lines.length;
        if (lines[start] !== OPEN_OBJECT) continue;
        const at =
          kind === 'error' ? findMember(lines, start, RECORD) : start + (kind === 'update' ? BEFORE_LENGTH : 0);
        if (lines[at] !== OPEN_OBJECT) continue;
        const first = this.hashAt(lines, at);
        // Under an earlier `key`, an update may have changed the fields of this one.
        const second = kind === 'update' ? this.hashAt(lines, skipValue(lines, at) + AFTER_LENGTH) : first;
        if (first !== undefined) found(first, position + start, lines, start, end);
        if (second !== undefined && second !== first) found(second, position + start, lines, start, end);
        isKeyed &&= second !== undefined || kind === 'error';
      }
      position += lines.length;
    }
    return isKeyed;
  }

  /** Most keys are plain values under their own names, and need no parsing. */
  private hashAt(json: Buffer, at: number): number | undefined {
    const texts: string[] = [];
    for (const { bytes } of this.parts) {
      const start = findMember(json, at, bytes);
      if (start === 0 || json[start] === OPEN_OBJECT || json[start] === OPEN_ARRAY) {
        const parts = this.partsOf(parseRecord(json.toString('utf8', at, skipValue(json, at))));
        return parts && hashOf(parts);
      }
      texts.push(scalarAt(json, start));
    }
    return hashOf(texts);
  }

  /** A bad row, and a record from before the column had its type, have the file's spelling. */
  private typed(part: number, text: string): string {
    const type = this.parts[part]!.column?.type;
    return type === 'date' ? inUtc(text) : type === 'number' ? loosely(text) : text;
  }

  /** Both the name and the value may hold an equals sign. */
  private split(pair: string): [Part, string] {
    for (const { index } of pair.matchAll(/=/g)) {
      const part = this.parts.find(({ name }) => foldName(name) === foldName(pair.slice(0, index)));
      if (part) return [part, pair.slice(index + 1)];
    }
    const [name = ''] = pair.split('=');
    throw this.refusal(name === pair ? `${quoted(pair)} names no field` : `${quoted(name)} is not in the key`);
  }

  private refusal(finding: string): QuaysideError {
    const example = this.names.map((name) => `${name}=…`).join(' and ');
    return new QuaysideError(
      'BadConfiguration',
      `${finding}. The key of ${this.feed} is ${quotedList(this.names)}, so give ${example}`,
    );
  }
}

/** The value as the column would write it. A number with a plain point is taken as records spell it, whatever `decimal` says. */
function typedSpelling(column: Column | undefined, text: string): string | RowError {
  if (!column?.type || column.type === 'text') return text;
  if (column.type === 'number' && pointInPlain(text) >= 0) return loosely(text);
  const value = column.convert(text, 0);
  if (value instanceof RowError) return value;
  try {
    column.requireUnambiguous();
  } catch (error) {
    if (failureOf(error).type !== 'BadData') throw error;
    const example = column.type === 'date' ? '2027-01-31' : '1234.5';
    throw new QuaysideError('BadConfiguration', `${quoted(text)} can be read in two ways. Write it like ${example}.`);
  }
  return inUtc(textOf(value));
}

function scalarAt(json: Buffer, start: number): string {
  const end = skipValue(json, start);
  if (json[start] !== QUOTE) return json[start] === START_OF_NULL ? '' : json.toString('latin1', start, end);
  for (let at = start; at < end; at++) if (json[at] === BACKSLASH) return tokenText(json, start, end);
  return json.toString('utf8', start + 1, end - 1);
}

/** One spelling for all that are similar. So the index outlasts a change of a column's type, and finds near misses. */
function loosely(text: string): string {
  const trimmed = text.trim();
  return (MAY_BE_NUMBER.test(trimmed) && readNumber(trimmed, '.')) || inUtc(trimmed).toLowerCase();
}

const hashOf = (parts: string[]): number =>
  parts.reduce((seed, text) => seedUnder(seed, seedOfName(loosely(text))), 0) >>> 0;
