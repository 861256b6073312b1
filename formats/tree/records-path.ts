import { quoted, quotedList } from '../../domain/text.js';
import { unreadable } from '../limits.js';
import { folded } from '../values/value.js';

/** The document itself: the items of its array, or each object that stands at its top. */
export const ROOT = '$';

/** Without its namespace prefix. */
export const localName = (name: string): string => name.slice(name.indexOf(':') + 1);

/** Whether `path`, the names from the document's root down, ends as `records` says. `$` starts at the root. */
export function pathMatcher(records: string): (path: string[]) => boolean {
  const dotted = folded(records)
    .replaceAll('/', '.')
    .replace(/\[\*?\]/g, '');
  const wanted = `.${dotted.replace(/^\.+|\.$/g, '')}`;
  return (path) =>
    [path, path.map(localName)].some((names) => ['', ROOT, ...names.map(folded)].join('.').endsWith(wanted));
}

/** The one path that lies nearest to the root, of those where records could be. */
export function onlyShallowest(paths: string[][]): string[] | undefined {
  const depth = paths.reduce((least, { length }) => Math.min(least, length), Infinity);
  const [only, ...others] = paths.filter(({ length }) => length === depth);
  if (!only || others.length === 0) return only;
  throw unreadable(`its records may be any of ${listOf([only, ...others])}. Name one with \`records\`.`);
}

export function noSuchRecords(records: string, found: string[][]): Error {
  const instead = found.length > 0 ? ` It has ${listOf(found)}.` : '';
  return unreadable(`it has no records at ${quoted(records)}.${instead} Set \`records\`.`);
}

const listOf = (paths: string[][]): string => quotedList(paths.map((path) => path.join('.')));
