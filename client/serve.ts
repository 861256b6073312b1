import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { createLog, type Log } from '../adapters/log.js';
import type { Services } from '../adapters/services.js';
import { readSettings } from '../adapters/settings.js';
import { failureOf } from '../domain/failures.js';
import { useLocalServers, type LocalServers } from '../worker/local/local-servers.js';
import { openServices } from '../worker/open-services.js';
import { interruption } from './interruption.js';

const CHECK_SERVERS_EVERY_MS = 3_000;

/** Runs the given parts until Ctrl-C or SIGTERM, then lets the work in hand finish. */
export async function serve(parts: { worker?: true; api?: true }): Promise<void> {
  const interrupted = once(interruption(), 'abort');
  const servers = await useLocalServers(readSettings(), ['temporal', 'minio']);
  const log = createLog(servers.settings.env, process.stderr.isTTY ? 'text' : 'json');
  const stops: (() => Promise<void>)[] = [() => servers.release(), keepAlive(servers, log)];
  try {
    const services = await openServices(servers.settings, log);
    stops.push(() => services.temporal.connection.close());
    const worker = parts.worker && (await (await import('../worker/start-worker.js')).startWorker(services));
    if (worker) stops.push(() => worker.stop());
    const api = parts.api && (await (await import('../api/start-api.js')).startApi(services));
    if (api) stops.push(() => api.stop());
    await announce(services, api?.url);
    await Promise.race([interrupted, ...(worker ? [worker.finished] : [])]);
    log.info('Stopping');
  } finally {
    for (const stop of stops.reverse()) await stop().catch((error: unknown) => log.error(failureOf(error).message));
  }
}

function keepAlive(servers: LocalServers, log: Log): () => Promise<void> {
  const stopped = new AbortController();
  const watching = (async () => {
    while (await sleep(CHECK_SERVERS_EVERY_MS, true, { signal: stopped.signal }).catch(() => false)) {
      await servers.revive().catch((error: unknown) => log.error(failureOf(error).message));
    }
  })();
  return () => {
    stopped.abort();
    return watching;
  };
}

async function announce({ settings: { home, env } }: Services, apiUrl: string | undefined): Promise<void> {
  if (apiUrl) await writeFile(join(home, 'api-url'), apiUrl);
  const addresses = [
    ['API and status page', apiUrl],
    ['Temporal UI', env.TEMPORAL_UI_URL],
    ['MinIO console', env.MINIO_CONSOLE_URL],
    ['Generated token and keys', apiUrl && !env.QUAYSIDE_TOKEN ? join(home, 'credentials.json') : undefined],
  ];
  const lines = addresses.flatMap(([label, address]) => (address ? [`${`${label}:`.padEnd(26)}${address}\n`] : []));
  process.stdout.write(`${lines.join('')}Quayside is ready.\n`);
}
