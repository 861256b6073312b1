import type { FileSelection } from '../../connectors/contracts/place.js';
import type { Change, Feeds, WatchedFile } from '../history/source-journal.js';
import type { Source } from '../sources/schema.js';
import { siblingGroups } from '../sources/source-feeds.js';
import { isProvablySameFile, isSameFile, settlePeriodMs, type WantedFile } from './choose-files.js';

/**
 * Rows that are appended cannot be taken back, so a file of an `append` feed waits until it has been unchanged for a while,
 * by its own time or by two listings. Its siblings wait with it. `watches` are what the next run must know of this listing.
 */
export function settleAppended(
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
  for (const group of periodMs > 0 ? siblingGroups(source) : []) {
    const feed = group.find(({ settings }) => settings.append)?.name;
    if (!feed) continue;
    const earlier = feeds.get(feed)?.watched ?? [];
    const earlierOf = new Map(earlier.map((look) => [look.name, look]));
    const watched: WatchedFile[] = [];
    for (const file of files) {
      const { path: name, size, modifiedMs } = file;
      if (!group.some((sibling) => sibling.name === file.feed)) continue;
      const isOld = modifiedMs && listedMs - modifiedMs >= periodMs;
      if (isOld || isProvablySameFile(file, feeds.get(feed)?.files.get(name))) continue;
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
