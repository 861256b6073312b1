import type { TableLook } from '../../domain/feed/target.js';
import type { FeedSettings } from '../../domain/schemas/feed.js';
import type { Services } from '../services.js';
import { firehoseTarget } from './firehose-target.js';
import { hideSecretsInUrl } from './hide-secrets-in-url.js';
import type { LoadContext, Target } from './target.js';

const LOOK_PATIENCE_MS = 30_000;

/** Only a table can be looked at. */
export async function lookAtTarget(
  settings: FeedSettings,
  fields: string[],
  patienceMs = LOOK_PATIENCE_MS,
): Promise<TableLook | undefined> {
  const postgres = settings.load?.postgres;
  if (!postgres) return undefined;
  hideSecretsInUrl(postgres.connection_string);
  return (await import('./postgres/look.js')).lookAtTable(postgres, settings, fields, patienceMs);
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
  if (postgres) return new (await import('./postgres/postgres-target.js')).PostgresTarget(postgres, settings, context);
  if (http) return new (await import('./http-target.js')).HttpTarget(http, context);
  if (firehose) return firehoseTarget(services, firehose, context);
  return undefined;
}
