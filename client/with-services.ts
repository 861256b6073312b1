import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import type { EventFacts } from '../domain/events.js';
import { failureOf, QuaysideError } from '../domain/failures.js';
import { createLog, type Log } from '../platform/log.js';
import type { Services, StoreServices } from '../platform/services.js';
import { readSettings, requireInstallation, type Settings } from '../platform/settings.js';
import { namesTemporal, useLocalServers, type Preload } from '../worker/local/local-servers.js';
import type { ServerName } from '../worker/local/server-kinds.js';
import { loadStoreClient, openStoreServices, openTemporal } from '../worker/open-services.js';
import { interruption } from './interruption.js';
import { printNotice } from './output.js';
import { byUser } from './user.js';

const CLEAN_UP_MS = 10_000;
const RECORD_LIMIT_MS = 10_000;

interface Needs {
  /** Both by default. */
  servers?: ServerName[];
  preload?: Preload;
  /** Allows the command to create a new installation. Without it, the command fails if there is none. */
  mayInstall?: boolean;
}

// Each of these joins the servers of a running `quayside up`, or starts what it needs for the length of the command.

export function withStore<T>(work: (services: StoreServices) => Promise<T>): Promise<T> {
  return withServers({ servers: ['minio'], preload: loadStoreClient }, async (settings) =>
    work(await openAsUser(settings, commandLog(settings))),
  );
}

export function withServices<T>(
  work: (services: Services) => Promise<T>,
  { makeLog = commandLog, preload = loadStoreClient as Preload, mayInstall = false } = {},
): Promise<T> {
  return withTemporal(
    async (temporal, settings) => work({ ...(await openAsUser(settings, makeLog(settings))), temporal }),
    { preload, mayInstall },
  );
}

async function openAsUser(settings: Settings, log: Log): Promise<StoreServices> {
  const [services, { actingAs }] = await Promise.all([
    openStoreServices(settings, log),
    import('../jobs/events/record-events.js'),
  ]);
  return actingAs(services, byUser());
}

/** For an action that is done already, and must work without the bucket. */
export async function recordAfterwards(facts: Omit<EventFacts, 'by'>): Promise<void> {
  const { recordEvent } = await import('../jobs/events/record-events.js');
  const recording = withStore((services) => recordEvent(services, facts)).catch(failureOf);
  const silence = { message: 'the bucket does not answer.' };
  const failure = await Promise.race([recording, sleep(RECORD_LIMIT_MS, silence, { ref: false })]);
  if (failure) printNotice([`The event log lacks this ${facts.type}: ${failure.message}`]);
  if (failure === silence) setTimeout(() => process.exit(), 1_000).unref();
}

/** For a command that may not need the store, and should not pay for loading its client. */
export function withTemporal<T>(
  work: (temporal: Client, settings: Settings) => Promise<T>,
  needs: Needs = {},
): Promise<T> {
  return withServers(needs, async (settings) => {
    const temporal = await openTemporal(settings);
    try {
      return await work(temporal, settings);
    } catch (error) {
      throw (await import('../platform/temporal/connect.js')).explainTls(error, settings.env.TEMPORAL_ADDRESS);
    } finally {
      await temporal.connection.close();
    }
  });
}

export const commandLog = (settings: Settings): Log => createLog(settings.env, 'text');

/** For a command that opens the store in its own way. */
export async function withServers<T>(
  { servers: needed = ['temporal', 'minio'], preload, mayInstall }: Needs,
  work: (settings: Settings) => Promise<T>,
): Promise<T> {
  const isAllOutside = !needed.includes('minio') && namesTemporal(process.env);
  if (!mayInstall && !isAllOutside) requireInstallation();
  const interrupted = interruption();
  const servers = await useLocalServers(readSettings(), needed, preload);
  try {
    interrupted.throwIfAborted();
    return await Promise.race([work(servers.settings), timeoutAfterInterrupt(interrupted)]);
  } finally {
    await servers.release();
  }
}

/** Limits the clean-up after Ctrl-C. A command that waits for a dead worker or bucket would never finish it. */
async function timeoutAfterInterrupt(interrupted: AbortSignal): Promise<never> {
  if (!interrupted.aborted) await once(interrupted, 'abort');
  await sleep(CLEAN_UP_MS, undefined, { ref: false });
  throw new QuaysideError('Cancelled', 'Stopped waiting. Work that has already started may continue on the workers.');
}
