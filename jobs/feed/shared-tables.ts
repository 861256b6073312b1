import { unescape } from 'node:querystring';
import { groupBy } from '../../domain/grouping.js';
import type { PostgresSettings } from '../sources/load-schema.js';
import type { Source } from '../sources/schema.js';
import { declaredFeeds, type DeclaredFeed } from '../sources/source-feeds.js';

/** Feeds that would overwrite and delete each other's rows. It holds nothing of a connection string. */
export interface TableClash {
  /** As the first of them writes it. */
  table: string;
  feeds: string[];
}

/** The groups of feeds that load one PostgreSQL table, unless every feed of the group has `shared: true`. */
export const tableClashes = (sources: Source[]): TableClash[] =>
  feedsByTable(sources)
    .filter((group) => group.length > 1 && !group.every(({ postgres }) => postgres.shared))
    .map((group) => ({ table: group[0].postgres.table, feeds: group.map(({ name }) => name) }));

/** The other feeds that load this one's table. */
export const feedsOfSameTable = (sources: Source[], feed: string): DeclaredFeed[] =>
  feedsByTable(sources)
    .find((group) => group.some(({ name }) => name === feed))
    ?.filter(({ name }) => name !== feed) ?? [];

function feedsByTable(sources: Source[]) {
  const loaders = sources.flatMap(declaredFeeds).flatMap((feed) => {
    const postgres = feed.settings.load?.postgres;
    return postgres ? { ...feed, postgres } : [];
  });
  return groupBy(loaders, ({ postgres }) => tableIdentity(postgres));
}

/** With the driver's defaults and overrides. Letter case does not count, since a load finds a table in either. */
function tableIdentity({ connection_string: text, table }: PostgresSettings): string {
  // A URL cannot have a login and no host, as a connection string for a socket does.
  const url = URL.parse(text.replace(/@(?=[/?]|$)/, '@localhost'));
  if (!url) return JSON.stringify([text, table.toLowerCase()]);
  const setting = (name: string, inUrl: string) => url.searchParams.get(name) || unescape(inUrl);
  const host = setting('host', url.hostname).toLowerCase();
  const server = ['', '127.0.0.1', '[::1]', '::1'].includes(host) ? 'localhost' : host;
  const port = Number(setting('port', url.port) || 5432);
  const database = unescape(url.pathname.slice(1)) || setting('user', url.username);
  const schema = /search_path=\W?(\w+)/.exec(setting('options', ''))?.[1] ?? 'public';
  return JSON.stringify([server, port, database, (table.includes('.') ? table : `${schema}.${table}`).toLowerCase()]);
}
