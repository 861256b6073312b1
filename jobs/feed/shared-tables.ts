import { groupBy } from '../../domain/grouping.js';
import type { Source } from '../sources/schema.js';
import { declaredFeeds, type DeclaredFeed } from '../sources/source-feeds.js';
import { tableOf } from './target.js';

/** Feeds that would overwrite and delete each other's rows. It holds nothing of a connection string. */
interface TableClash {
  /** The table's name, as the first feed spells it. */
  table: string;
  feeds: string[];
}

/** The groups of feeds that load one table, unless every feed of the group has `shared: true`. */
export const tableClashes = (sources: Source[]): TableClash[] =>
  feedsByTable(sources)
    .filter((group) => group.length > 1 && !group.every(({ table }) => table.isShared))
    .map((group) => ({ table: group[0].table.name, feeds: group.map(({ name }) => name) }));

/** The other feeds that load this one's table. */
export const feedsOfSameTable = (sources: Source[], feed: string): DeclaredFeed[] =>
  feedsByTable(sources)
    .find((group) => group.some(({ name }) => name === feed))
    ?.filter(({ name }) => name !== feed) ?? [];

function feedsByTable(sources: Source[]) {
  const loaders = sources.flatMap(declaredFeeds).flatMap((feed) => {
    const table = tableOf(feed.settings);
    return table ? { ...feed, table } : [];
  });
  return groupBy(loaders, ({ table }) => table.location);
}
