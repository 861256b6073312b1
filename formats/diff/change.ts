/** A change to one record. `before` is empty for a new record, and `after` is empty for a deleted one. */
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

/** Every record goes to the target again: as new to it, or as a change of what it holds. */
export type Resend = 'created' | 'updated';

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

/** Under `append`, what the keys of one file's changes start with. Equal rows of two files are then two records. */
export const batchPrefix = ({ name, id }: { name: string; id: string }): string =>
  `${JSON.stringify(name)}\x1f${id}\x1f`;

/** The file's name in such a key, as JSON. */
export const fileOfKey = (key: string): string => key.slice(0, key.indexOf('\x1f'));
