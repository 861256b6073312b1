import { groupBy } from '../../domain/grouping.js';
import type { FeedSettings } from '../sources/feed-schema.js';

/** What tells a file's age. A file that was ingested, or came from a URL, has no modification time. */
export interface FileStamp {
  name: string;
  modifiedMs?: number;
}

type Order = FeedSettings['order'];

const YEAR_AND_MONTH = String.raw`(?:19|20)\d\d([-_./]?)(?:0[1-9]|1[0-2])`;
const DAY = String.raw`\1(?:0[1-9]|[12]\d|3[01])`;
const TIME_OF_DAY = String.raw`[-_.t /]?(?:[01]\d|2[0-3])(?:[-_.:h]?[0-5]\d(?:[-_.:m]?[0-5]\d(?:[-_.]?\d{3,9})?)?)?`;
const DATE = new RegExp(String.raw`(?<!\d)${YEAR_AND_MONTH}(?:${DAY}(?:${TIME_OF_DAY})?)?(?!\d)`, 'g');
const DIGITS_TO_NANOSECONDS = 23;

/** Negative if `a` is the older file, positive if `b` is, and `undefined` where nothing tells. */
export function compareFiles(a: FileStamp, b: FileStamp, order: Order): number | undefined {
  if (order === 'time' || a.name === b.name) return undefined;
  if (order === 'name') return compareText(a.name, b.name);
  const [first, second] = [splitDates(a.name), splitDates(b.name)];
  if (first.series === second.series && first.dates !== second.dates) return compareText(first.dates, second.dates);
  return a.modifiedMs && b.modifiedMs && a.modifiedMs !== b.modifiedMs ? a.modifiedMs - b.modifiedMs : undefined;
}

export const isOlder = (a: FileStamp, b: FileStamp, order: Order): boolean => (compareFiles(a, b, order) ?? 0) < 0;

/**
 * Puts the files of one run in the order of their versions. `compareFiles` is not transitive, because dates in names
 * and modification times can disagree. So this sorts by time, and then reorders each series of dated names by date.
 */
export function inVersionOrder<File extends { path: string; feed: string; modifiedMs: number | undefined }>(
  files: File[],
  orderOf: Map<string, Order>,
): File[] {
  const timeOf = (file: File) => (orderOf.get(file.feed) === 'name' ? 0 : (file.modifiedMs ?? 0));
  const sorted = files.toSorted((a, b) => timeOf(a) - timeOf(b) || compareText(a.path, b.path));
  const dated = sorted.flatMap((file, position) =>
    orderOf.has(file.feed) && !orderOf.get(file.feed) ? { file, position, ...splitDates(file.path) } : [],
  );
  for (const members of groupBy(dated, ({ file, series }) => `${file.feed}\0${series}`)) {
    const byDate = members.toSorted((a, b) => compareText(a.dates, b.dates));
    members.forEach(({ position, file }, index) => (sorted[position] = byDate[index]?.file ?? file));
  }
  return sorted;
}

/**
 * Names of one `series` are alike up to their first year-first date, and `dates` sorts them. What follows does not count:
 * the `_v2` of an older day is still older.
 */
function splitDates(name: string): { series: string; dates: string } {
  const text = name.normalize().toLowerCase();
  const found = [...text.matchAll(DATE)];
  const dates = found.map(([date]) => date.replace(/\D/g, '').padEnd(DIGITS_TO_NANOSECONDS, '0')).join('');
  return { series: found[0] ? `${text.slice(0, found[0].index)}\0` : text, dates };
}

const compareText = (a: string, b: string): number => (a < b ? -1 : a > b ? 1 : 0);
