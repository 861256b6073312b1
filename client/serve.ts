import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { createLog, type Log } from '../adapters/log.js';
import type { Services } from '../adapters/services.js';
import { readSettings } from '../adapters/settings.js';
import { failureOf } from '../domain/failures.js';
import { useLocalServers, type LocalServers } from '../worker/local/local-servers.js';
import { openServices } from '../worker/open-services.js';
import { interruption } from './interruption.js';
import { noteHomeApi } from './library/home-api.js';
import { reportFailuresTo } from './report-failure.js';

const CHECK_SERVERS_EVERY_MS = 3_000;

/** Runs the given parts until Ctrl-C or SIGTERM, then lets the work in hand finish. */
export async function serve(parts: { worker?: true; api?: true }): Promise<void> {
  const log = createLog(process.env, process.stderr.isTTY ? 'text' : 'json');
  reportFailuresTo(log);
  const interrupted = once(interruption(), 'abort');
  const loadWorker = async () => parts.worker && import('../worker/start-worker.js');
  const loadApi = async () => parts.api && import('../api/start-api.js');
  const servers = await useLocalServers(readSettings(), ['temporal', 'minio'], () =>
    Promise.all([loadWorker(), loadApi()]),
  );
  const logError = (error: unknown) => log.error(failureOf(error).message);
  const stops: (() => Promise<unknown>)[] = [() => servers.release(), keepAlive(servers, log)];
  try {
    const services = await openServices(servers.settings, log);
    stops.push(() => services.temporal.connection.close());
    const worker = await (await loadWorker())?.startWorker(services);
    // These stop side by side, so that the time they may take does not add up.
    const running: { stop(): Promise<void> }[] = worker ? [worker] : [];
    stops.push(() => Promise.all(running.map((part) => part.stop().catch(logError))));
    const api = await (await loadApi())?.startApi(services);
    if (api) running.push(api);
    const address = api ? undefined : services.settings.env.QUAYSIDE_WORKER_LISTEN;
    const probes = address
      ? await (await import('../api/operations/start-probes.js')).startProbes(services, address)
      : undefined;
    // A worker that is finishing its work still lives, and says so.
    if (probes) stops.splice(-1, 0, () => probes.stop());
    await announce(services, api?.url, probes?.url);
    await Promise.race([interrupted, ...(worker ? [worker.finished] : [])]);
    log.info('Stopping');
  } finally {
    for (const stop of stops.reverse()) await stop().catch(logError);
  }
  log.info('Stopped');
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

async function announce(
  { settings: { home, env }, log }: Services,
  apiUrl?: string,
  probesUrl?: string,
): Promise<void> {
  if (apiUrl) await noteHomeApi(apiUrl);
  const addresses = [
    ['API and status page', apiUrl],
    ['Health and metrics', probesUrl],
    ['Temporal UI', env.TEMPORAL_UI_URL],
    ['MinIO console', env.MINIO_CONSOLE_URL],
    ['Generated token and keys', apiUrl && !env.QUAYSIDE_TOKEN ? join(home, 'credentials.json') : undefined],
  ];
  const lines = addresses.flatMap(([label, address]) => (address ? [`${`${label}:`.padEnd(26)}${address}\n`] : []));
  log.info({ url: apiUrl ?? probesUrl }, 'Started');
  process.stdout.write(`${lines.join('')}Quayside is ready.\n`);
}
