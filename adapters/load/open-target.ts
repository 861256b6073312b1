import type { FeedSettings } from '../../domain/schemas/feed.js';
import type { Services } from '../services.js';
import { hideSecretsInUrl } from './fill-url.js';
import { firehoseTarget } from './firehose-target.js';
import type { LoadContext, Target } from './target.js';

/**
 * When this changes, the target is taken to be empty. An address is no part of it: a server that moved still has its
 * records, and an API would create them all twice.
 */
export function targetIdentity({ load }: FeedSettings): string {
  if (load?.postgres) return `postgres ${load.postgres.table}`;
  if (load?.firehose) return `firehose ${load.firehose}`;
  return load?.http ? 'http' : '';
}

/** The drivers are loaded on use. */
export async function openTarget(
  services: Services,
  settings: FeedSettings,
  context: LoadContext,
): Promise<Target | undefined> {
  const { postgres, http, firehose } = settings.load ?? {};
  for (const url of [postgres?.connection_string, http?.create.url, http?.update?.url, http?.delete?.url])
    if (url) hideSecretsInUrl(url);
  if (postgres)
    return new (await import('./postgres/postgres-target.js')).PostgresTarget(
      postgres,
      settings,
      context,
      services.log,
    );
  if (http) return new (await import('./http-target.js')).HttpTarget(http, context);
  if (firehose) return firehoseTarget(services, firehose, context);
  return undefined;
}
