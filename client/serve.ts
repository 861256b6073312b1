import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { failureOf } from '../domain/failures.js';
import { createLog, type Log } from '../platform/log.js';
import type { Services } from '../platform/services.js';
import { readSettings, type Settings } from '../platform/settings.js';
import { useLocalServers, type LocalServers } from '../worker/local/local-servers.js';
import { openServices } from '../worker/open-services.js';
import { interruption } from './interruption.js';
import { noteHomeApi } from './library/home-api.js';
import { reportFailuresTo } from './report-failure.js';

const CHECK_SERVERS_EVERY_MS = 3_000;

/**
 * Measured from the stop signal. The worker cancels its activities after 20 s, and the API closes its connections after
 * 21 s. The remaining time is for the local servers, because supervisors commonly kill after 30 s.
 */
const STOP_LIMIT_MS = { parts: 23_000, process: 29_000 };

type Parts = { worker?: true; api?: true };
type Stop = () => Promise<unknown>;

const loadParts = ({ worker, api }: Parts) =>
  Promise.all([worker && import('../worker/start-worker.js'), api && import('../api/start-api.js')]);

/** Runs the given parts until Ctrl-C or SIGTERM, then lets the running work finish. */
export async function serve(parts: Parts): Promise<void> {
  const log = createLog(process.env, process.stderr.isTTY ? 'text' : 'json');
  reportFailuresTo(log);
  const interrupted = once(interruption(), 'abort');
  const afterSignal = (waitMs: number) => interrupted.then(() => sleep(waitMs, undefined, { ref: false }));
  const isOutOfTime = afterSignal(STOP_LIMIT_MS.parts).then(() => true);
  void afterSignal(STOP_LIMIT_MS.process).then(() => process.exit());

  const servers = await useLocalServers(readSettings(), ['temporal', 'minio'], () => loadParts(parts));
  const stopReviving = keepAlive(servers, log);
  try {
    if (await Promise.race([runParts(parts, servers.settings, log, interrupted), isOutOfTime]))
      log.warn('The bucket or Temporal does not answer. The next worker will take over the unfinished work.');
  } finally {
    await stopAll([stopReviving, () => servers.release()], log);
  }
  log.info('Stopped');
  // A request to a server that hangs must not keep the process alive.
  setTimeout(() => process.exit(), 500).unref();
}

async function runParts(parts: Parts, settings: Settings, log: Log, interrupted: Promise<unknown>): Promise<void> {
  const running: Stop[] = [];
  const afterwards: Stop[] = [];
  try {
    const services = await openServices(settings, log);
    afterwards.push(() => services.temporal.connection.close());
    await services.vault.requireKey();
    const [workerPart, apiPart] = await loadParts(parts);
    const worker = await workerPart?.startWorker(services);
    if (worker) running.push(() => worker.stop());
    const api = await apiPart?.startApi(services);
    if (api) running.push(() => api.stop());
    if (api) running.push(await noteHomeApi(api.url));
    const address = api ? undefined : settings.env.QUAYSIDE_WORKER_LISTEN;
    const probes = address
      ? await (await import('../api/operations/start-probes.js')).startProbes(services, address)
      : undefined;
    // The probes stop late, because a worker that is finishing its work must still report that it is alive.
    if (probes) afterwards.unshift(() => probes.stop());
    announce(services, api?.url, probes?.url);
    await Promise.race([interrupted, ...(worker ? [worker.finished] : [])]);
    log.info('Stopping');
  } finally {
    // In parallel, so that their time limits do not add up.
    await Promise.all(running.map((stop) => stopAll([stop], log)));
    await stopAll(afterwards, log);
  }
}

async function stopAll(stops: Stop[], log: Log): Promise<void> {
  for (const stop of stops) await stop().catch((error: unknown) => log.error(failureOf(error).message));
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

function announce({ settings: { home, env }, log }: Services, apiUrl?: string, probesUrl?: string): void {
  const addresses = [
    ['API and status page', apiUrl],
    ['Health and metrics', probesUrl],
    ['Temporal UI', env.TEMPORAL_UI_URL],
    ['MinIO console', env.MINIO_CONSOLE_URL],
    [
      env.QUAYSIDE_SECRET_KEY ? 'Generated token' : 'Generated token and keys',
      apiUrl && !env.QUAYSIDE_TOKEN ? join(home, 'credentials.json') : undefined,
    ],
  ];
  const lines = addresses.flatMap(([label, address]) => (address ? [`${`${label}:`.padEnd(26)}${address}\n`] : []));
  log.info({ url: apiUrl ?? probesUrl }, 'Started');
  process.stdout.write(`${lines.join('')}Quayside is ready.\n`);
}
