import { groupBy } from '../../domain/grouping.js';
import { foldName } from '../../domain/text.js';
import type { FeedSettings } from '../sources/feed-schema.js';
import type { Source } from '../sources/schema.js';
import { declaredFeeds, type DeclaredFeed } from '../sources/source-feeds.js';
import { tableOf } from './target.js';

/** Feeds that would overwrite and delete each other's rows. It holds nothing of a connection string. */
interface TableClash {
  /** The table's name, as the first feed spells it. */
  table: string;
  feeds: string[];
}

/** The groups of feeds that load one table, and may change each other's rows. */
export const tableClashes = (sources: Source[]): TableClash[] =>
  feedsByTable(sources).flatMap((group) => {
    const clashing = group.filter((one) =>
      group.some((other) => one !== other && !areApart(one.settings, other.settings)),
    );
    return clashing.length > 0 ? { table: group[0].table.name, feeds: clashing.map(({ name }) => name) } : [];
  });

function areApart(one: FeedSettings, other: FeedSettings): boolean {
  if ([one, other].every((settings) => tableOf(settings)?.isShared) || (one.append && other.append)) return true;
  const isInKey = (field: string) => [one, other].every(({ key }) => key?.map(foldName).includes(foldName(field)));
  return differingConstants(one, other).some(isInKey);
}

/** The fields, as `one` spells them, that are a constant in both feeds, and not the same. */
export const differingConstants = (one: FeedSettings, other: FeedSettings): string[] =>
  constantsOf(one).flatMap(([field, value]) => {
    const rival = constantsOf(other).find(([name]) => foldName(name) === foldName(field))?.[1];
    // A column may take 7 and 007, or two spellings of a name, as one value.
    return rival !== undefined && foldName(rival) !== foldName(value) && Number(rival) !== Number(value) ? field : [];
  });

const constantsOf = ({ columns = {} }: FeedSettings): [field: string, value: string][] =>
  Object.entries(columns).flatMap(([field, { value }]) => (value ? [[field, value]] : []));

/** Whether `apply` would let another feed load this one's table. */
export const mayShareTable = (settings: FeedSettings): boolean =>
  Boolean(tableOf(settings)?.isShared || settings.append || constantsOf(settings).length > 0);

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
