import { groupBy } from '../../domain/grouping.js';
import type { FeedSettings } from '../sources/feed-schema.js';
import { matchedDate, yearFirstDates } from '../sources/file-patterns.js';

/** What tells a file's age. A file that was ingested, or came from a URL, has no modification time. */
export interface FileStamp {
  name: string;
  modifiedMs?: number;
}

export type OrderSettings = Pick<FeedSettings, 'order' | 'match'>;

const DIGITS_TO_NANOSECONDS = 23;

/** Negative if `a` is the older file, positive if `b` is, and `undefined` where nothing tells. */
export function compareFiles(a: FileStamp, b: FileStamp, { order, match }: OrderSettings = {}): number | undefined {
  if (order === 'time' || a.name === b.name) return undefined;
  const [aDate, bDate] = [matchedDate(match, a.name), matchedDate(match, b.name)];
  if (aDate && bDate && aDate !== bDate) return compareText(aDate, bDate);
  if (order === 'name') return compareText(a.name, b.name);
  const [first, second] = [splitDates(a.name), splitDates(b.name)];
  if (first.series === second.series && first.dates !== second.dates) return compareText(first.dates, second.dates);
  return a.modifiedMs && b.modifiedMs && a.modifiedMs !== b.modifiedMs ? a.modifiedMs - b.modifiedMs : undefined;
}

export const isOlder = (a: FileStamp, b: FileStamp, settings: OrderSettings | undefined): boolean =>
  (compareFiles(a, b, settings) ?? 0) < 0;

/**
 * Puts the files of one run in the order of their versions. `compareFiles` is not transitive, because dates in names
 * and modification times can disagree. So this sorts by time, then reorders each series of dated names by date, and
 * last each feed's files by the date that its `match` finds.
 */
export function inVersionOrder<File extends { path: string; feed: string; modifiedMs: number | undefined }>(
  files: File[],
  settingsOf: Map<string, OrderSettings>,
): File[] {
  const timeOf = (file: File) => (settingsOf.get(file.feed)?.order === 'name' ? 0 : (file.modifiedMs ?? 0));
  const sorted = files.toSorted((a, b) => timeOf(a) - timeOf(b) || compareText(a.path, b.path));

  /** The files of each series change places among themselves. */
  function reorder(datesOf: (path: string, settings: OrderSettings) => DatedName | undefined): void {
    const dated = sorted.flatMap((file, position) => {
      const settings = settingsOf.get(file.feed);
      const name = settings && datesOf(file.path, settings);
      return name ? { file, position, ...name } : [];
    });
    for (const members of groupBy(dated, ({ file, series }) => `${file.feed}\0${series}`)) {
      const byDate = members.toSorted((a, b) => compareText(a.dates, b.dates));
      members.forEach(({ position, file }, index) => (sorted[position] = byDate[index]?.file ?? file));
    }
  }
  reorder((path, { order }) => (order ? undefined : splitDates(path)));
  reorder((path, { order, match }) => {
    const dates = order === 'time' ? undefined : matchedDate(match, path);
    return dates === undefined ? undefined : { series: '', dates };
  });
  return sorted;
}

/** `dates` sorts the names of one `series`. */
interface DatedName {
  series: string;
  dates: string;
}

/** Names of one series are alike up to their first year-first date. The `_v2` of an older day is still older. */
function splitDates(name: string): DatedName {
  const text = name.normalize().toLowerCase();
  const found = yearFirstDates(text);
  const dates = found.map(({ date }) => date.replace(/\D/g, '').padEnd(DIGITS_TO_NANOSECONDS, '0')).join('');
  return { series: found[0] ? `${text.slice(0, found[0].index)}\0` : text, dates };
}

const compareText = (a: string, b: string): number => (a < b ? -1 : a > b ? 1 : 0);
