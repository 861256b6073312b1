import { once } from 'node:events';
import { connect, isIP } from 'node:net';
import { connect as connectSecurely } from 'node:tls';
import pLimit from 'p-limit';
import { allOf } from '../../domain/concurrency.js';
import { failureOf, QuaysideError, type Failure } from '../../domain/failures.js';
import { redact } from '../../domain/redaction.js';
import { quotedList } from '../../domain/text.js';
import { hideSecretsInUrl } from '../../jobs/feed/load/open-target.js';
import { readFirehose } from '../../jobs/firehose/firehoses.js';
import type { FeedSettings } from '../../jobs/sources/feed-schema.js';
import type { HttpSettings, PostgresSettings } from '../../jobs/sources/load-schema.js';
import type { Source } from '../../jobs/sources/schema.js';
import { declaredFeeds } from '../../jobs/sources/source-feeds.js';
import type { Vault } from '../../platform/vault/vault.js';

/** It has either a `result` or a `failure`. */
export interface TargetCheck {
  feed: string;
  target: string;
  result?: string;
  failure?: Failure;
}

const PATIENCE_MS = 10_000;

/** Tries the target of each feed that has one, and changes nothing there. */
export async function checkTargets(vault: Vault, source: Source): Promise<TargetCheck[]> {
  const checks = await pLimit(8).map(declaredFeeds(source), async ({ name: feed, settings }) => {
    const { postgres, http, firehose } = settings.load ?? {};
    if (postgres) return checked(feed, `table ${postgres.table}`, checkTable(postgres, settings, feed));
    if (http) return checked(feed, new URL(http.create.url).host, checkHosts(http));
    if (firehose)
      return checked(
        feed,
        `firehose ${firehose}`,
        readFirehose(vault, firehose).then(() => 'exists'),
      );
    return [];
  });
  return checks.flat();
}

async function checked(feed: string, target: string, result: Promise<string>): Promise<TargetCheck> {
  try {
    return { feed, target, result: await result };
  } catch (error) {
    const { type, message } = failureOf(error);
    return { feed, target, failure: { type, message: redact(message) } };
  }
}

async function checkTable(postgres: PostgresSettings, settings: FeedSettings, feed: string): Promise<string> {
  hideSecretsInUrl(postgres.connection_string);
  const { tryTable } = await import('../../connectors/postgres/look.js');
  const look = await tryTable(postgres, settings, feed, PATIENCE_MS);
  if (look.state === 'missing') return 'does not exist; the first load will create it';
  if (look.isOurs || look.unmatched.length === 0) return look.state === 'empty' ? 'exists, and is empty' : 'exists';
  throw new QuaysideError(
    'LoadRefused',
    `The table ${postgres.table} has no column for ${quotedList(look.unmatched)}. Add the column, or rename the field under \`columns\`.`,
  );
}

/** No request is sent: any of them, even a GET, might change something. */
async function checkHosts({ create, update, delete: remove }: HttpSettings): Promise<string> {
  const origins = new Set([create, update, remove].flatMap((request) => (request ? new URL(request.url).origin : [])));
  await allOf([...origins].map((origin) => tryConnection(new URL(origin))));
  return 'takes a connection';
}

async function tryConnection(url: URL): Promise<void> {
  const isSecure = url.protocol === 'https:';
  const host = url.hostname.replace(/^\[|\]$/g, '');
  const address = { host, port: Number(url.port || (isSecure ? 443 : 80)) };
  const socket = isSecure
    ? connectSecurely({ ...address, servername: isIP(host) ? undefined : host })
    : connect(address);
  socket.setTimeout(PATIENCE_MS, () => socket.destroy(new Error(`no answer in ${PATIENCE_MS / 1000} s`)));
  try {
    await once(socket, isSecure ? 'secureConnect' : 'connect');
  } catch (error) {
    // A name with several addresses fails with a code alone.
    const cause = (error as Error).message || (error as NodeJS.ErrnoException).code;
    throw new QuaysideError('NetworkError', `Cannot connect to ${url.host}: ${cause}. Check load.http.`);
  } finally {
    socket.destroy();
  }
}
