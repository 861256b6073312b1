import type { Failure } from '../../domain/failures.js';
import type { FeedSettings } from '../../domain/schemas/feed.js';
import type { Services } from '../services.js';
import { firehoseTarget } from './firehose-target.js';
import { hideSecretsInUrl } from './hide-secrets-in-url.js';
import type { NextVersion } from './postgres/renamed-columns.js';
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

/** Why the target cannot take this version without loss, if it cannot. */
export async function objectionOfTarget(version: NextVersion): Promise<Failure | undefined> {
  const { settings, before, after } = version;
  const postgres = settings.load?.postgres;
  if (!postgres || !after.absent?.some((name) => !before.absent?.includes(name))) return undefined;
  hideSecretsInUrl(postgres.connection_string);
  return (await import('./postgres/renamed-columns.js')).renamedColumns(postgres, version);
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
