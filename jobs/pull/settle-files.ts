import type { FileSelection } from '../../connectors/contracts/place.js';
import type { Change, Feeds, WatchedFile } from '../history/source-journal.js';
import { firehoseChooser } from '../sources/forward-rules.js';
import type { Source } from '../sources/schema.js';
import { siblingGroups } from '../sources/source-feeds.js';
import { isProvablySameFile, isSameFile, settlePeriodMs, type WantedFile } from './choose-files.js';

/**
 * Appended rows and forwarded files cannot be taken back. So such a file waits until it has been unchanged for a while, by
 * its own time or by two listings. All its feeds wait with it. `watches` are what the next run must know of this listing.
 */
export function settleFiles(
  source: Source,
  selection: FileSelection,
  files: WantedFile[],
  feeds: Feeds,
  listedMs: number,
): { settled: WantedFile[]; settling: WantedFile[]; watches: Change[] } {
  const periodMs = settlePeriodMs(selection);
  const waiting = new Set<WantedFile>();
  const watches: Change[] = [];
  const since = new Map<WantedFile, number>();
  for (const [feed, own] of periodMs > 0 ? byWatcher(source, files) : []) {
    const earlier = feeds.get(feed)?.watched ?? [];
    const earlierOf = new Map(earlier.map((look) => [look.name, look]));
    const watched: WatchedFile[] = [];
    for (const file of own) {
      const { path: name, size, modifiedMs } = file;
      const isOld = modifiedMs && listedMs - modifiedMs >= periodMs;
      const known = feeds.get(feed)?.files.get(name) ?? feeds.get(file.feed)?.files.get(name);
      if (isOld || isProvablySameFile(file, known)) continue;
      const look = earlierOf.get(name);
      const unchangedSinceMs = look && isSameFile(file, look) ? look.unchangedSinceMs : listedMs;
      watched.push({ name, size, modifiedMs, unchangedSinceMs });
      since.set(file, unchangedSinceMs);
      if (listedMs - unchangedSinceMs < periodMs) waiting.add(file);
    }
    if (JSON.stringify(watched) !== JSON.stringify(earlier)) watches.push({ op: 'watch', feed, files: watched });
  }
  const settled = files
    .filter((file) => !waiting.has(file))
    .map((file) => (since.has(file) ? { ...file, unchangedSinceMs: since.get(file) } : file));
  return { settled, settling: [...waiting], watches };
}

/** The files that must settle, under the name that the journal keeps their looks by: an `append` feed's, or the source's. */
function byWatcher(source: Source, files: WantedFile[]): Map<string, WantedFile[]> {
  const appenderOf = new Map<string, string>();
  for (const group of siblingGroups(source)) {
    const appender = group.find(({ settings }) => settings.append);
    if (appender) for (const { name } of group) appenderOf.set(name, appender.name);
  }
  const watchers = [...appenderOf.values(), ...(source.forward ? [source.name] : [])];
  const groups = new Map(watchers.map((name): [string, WantedFile[]] => [name, []]));
  const firehosesFor = firehoseChooser(source);
  for (const file of files) {
    const watcher = appenderOf.get(file.feed) ?? (firehosesFor(file.path).length > 0 ? source.name : undefined);
    if (watcher) groups.get(watcher)!.push(file);
  }
  return groups;
}
