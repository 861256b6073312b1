import { unescape } from 'node:querystring';
import type { LoadContext, Target } from '../../../connectors/contracts.js';
import { hideSecret } from '../../../domain/redaction.js';
import type { Services } from '../../../platform/services.js';
import type { FeedSettings } from '../../sources/feed-schema.js';
import type { TableLook } from '../target.js';
import { firehoseTarget } from './firehose-target.js';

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
  return (await import('../../../connectors/postgres/look.js')).lookAtTable(postgres, settings, fields, patienceMs);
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
    return new (await import('../../../connectors/postgres/postgres-target.js')).PostgresTarget(
      postgres,
      settings,
      context,
    );
  if (http) return new (await import('../../../connectors/http/target.js')).HttpTarget(http, context);
  if (firehose) return firehoseTarget(services, firehose, context);
  return undefined;
}

const LONGEST_SHOWN_PARAMETER = 15;

/** The vault hides a URL as a whole. A server or a driver may echo just its password, or a token in its query. */
export function hideSecretsInUrl(text: string): void {
  const password = /^[^/]*\/\/[^:/]*:([^/]*)@/.exec(text)?.[1] ?? '';
  const parameters = [...text.matchAll(/[?&]([^=&]*)=([^&{}]+)/g)]
    .filter(
      ([, name = '', value = '']) => /pass|token|key|secret/i.test(name) || value.length > LONGEST_SHOWN_PARAMETER,
    )
    .map(([, , value = '']) => value);
  for (const secret of [password, ...parameters]) [secret, unescape(secret)].forEach(hideSecret);
}
