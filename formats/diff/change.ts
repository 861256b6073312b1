import { readNumber } from '../../domain/feed/numbers.js';
import { ignoredUnder, type Ignored } from '../records/ignored.js';
import { Literal, nameIn, type Fields, type Value } from '../value.js';

/** What one record must undergo. `before` is empty for a new record, and `after` for a deleted one. */
export interface Change {
  key: string;
  /** JSON, as is `after`. */
  before: string;
  after: string;
  /** For an update, the names of the fields that differ, as a JSON array. */
  changed: string;
  /** In the version's file. */
  line?: number;
}

export type ChangeKind = 'created' | 'updated' | 'deleted';

export const kindOf = ({ before, after }: Pick<Change, 'before' | 'after'>): ChangeKind =>
  before ? (after ? 'updated' : 'deleted') : 'created';

/** A file of changes has one on each line. JSON and keys hold no tab. */
export const changeLine = ({ key, before, after, changed, line }: Change): string =>
  `${key}\t${before}\t${after}\t${changed}\t${line ?? ''}`;

export function parseChange(text: string): Change {
  const keyEnd = text.indexOf('\t');
  const beforeEnd = text.indexOf('\t', keyEnd + 1);
  const afterEnd = text.indexOf('\t', beforeEnd + 1);
  const changedEnd = text.indexOf('\t', afterEnd + 1);
  return {
    key: text.slice(0, keyEnd),
    before: text.slice(keyEnd + 1, beforeEnd),
    after: text.slice(beforeEnd + 1, afterEnd),
    changed: text.slice(afterEnd + 1, changedEnd),
    line: Number(text.slice(changedEnd + 1)) || undefined,
  };
}

/** The top-level fields that differ, whatever their order or letter case. */
export function changedFields(before: Fields, after: Fields, ignored: Ignored): string[] {
  const changed: string[] = [];
  const matched = new Set<string | undefined>();
  for (const [name, value] of after) {
    const earlier = nameIn(before, name);
    matched.add(earlier);
    if (!isSame(before.get(earlier ?? name), value, ignoredUnder(ignored, name))) changed.push(name);
  }
  for (const [name, value] of before)
    if (!matched.has(name) && !isSame(value, undefined, ignoredUnder(ignored, name))) changed.push(name);
  return changed;
}

function isSame(one: Value | undefined, other: Value | undefined, ignored: Ignored): boolean {
  if (one === other || ignored === true) return true;
  if (one instanceof Map && other instanceof Map) return changedFields(one, other, ignored).length === 0;
  if (Array.isArray(one) && Array.isArray(other))
    return one.length === other.length && one.every((item, position) => isSame(item, other[position], ignored));
  return one instanceof Literal && other instanceof Literal && shortest(one) === shortest(other);
}

const shortest = ({ text }: Literal): string => readNumber(text, '.') ?? text;
