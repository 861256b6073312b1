import { partnerAt } from '../../platform/partner-watch.js';
import type { TargetConnector } from '../contracts/target.js';
import { postgresSchema, type PostgresSettings } from './schema.js';

const looks = () => import('./look.js');

export const postgres: TargetConnector<typeof postgresSchema> = {
  schema: postgresSchema.describe(
    'Quayside inserts, updates and deletes rows in a PostgreSQL table. The feed needs a `key`, or `append`.',
  ),
  targetOf: (settings) => ({
    identity: `postgres ${settings.table}\0${databaseIn(settings.connection_string)}`,
    name: `table ${settings.table}`,
    partner: partnerAt(settings.connection_string),
    needsKey: true,
    table: {
      name: settings.table,
      location: locationOf(settings),
      connection: settings.connection_string,
      isShared: settings.shared ?? false,
      whenEmptied: settings.when_emptied,
      look: async (reading, fields, patienceMs) => (await looks()).lookAtTable(settings, reading, fields, patienceMs),
      lookAtMany: async (patienceMs, work) => (await looks()).lookAtTables(settings, patienceMs, work),
    },
    check: async (feed, reading) => (await looks()).checkTable(settings, reading, feed),
    open: async (reading, context) => new (await import('./writer.js')).PostgresWriter(settings, reading, context),
  }),
};

/** If the URL names no database, a password may be where the name would be. So this accepts only a plain name. */
const databaseIn = (url: string): string => /^[^?]*\/\/[^?]*\/([^/?@]*)(\?|$)/.exec(url)?.[1] ?? '';

/**
 * Identifies the table by server, port, database and name, with the same defaults and overrides as the driver. Letter case
 * is ignored, because a load finds the table in any letter case.
 */
function locationOf({ connection_string: text, table }: PostgresSettings): string {
  // A connection string for a socket has a login but no host. That is not a valid URL, so a host is added.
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
