import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import { createLog, type Log } from '../adapters/log.js';
import type { Services, StoreServices } from '../adapters/services.js';
import { readSettings, type Settings } from '../adapters/settings.js';
import { QuaysideError } from '../domain/failures.js';
import { useLocalServers, type Preload } from '../worker/local/local-servers.js';
import type { ServerName } from '../worker/local/server-kinds.js';
import { loadStoreClient, openStoreServices, openTemporal } from '../worker/open-services.js';
import { interruption } from './interruption.js';

const WIND_UP_MS = 10_000;

// Each of these joins the servers of a running `quayside up`, or starts what it needs for the length of the command.

export function withStore<T>(work: (services: StoreServices) => Promise<T>): Promise<T> {
  return withServers(['minio'], loadStoreClient, async (settings) =>
    work(await openStoreServices(settings, commandLog(settings))),
  );
}

export function withServices<T>(
  work: (services: Services) => Promise<T>,
  { makeLog = commandLog, preload = loadStoreClient as Preload } = {},
): Promise<T> {
  return withTemporal(
    async (temporal, settings) => work({ ...(await openStoreServices(settings, makeLog(settings))), temporal }),
    preload,
  );
}

/** For a command that may not need the store, and should not pay for loading its client. */
export function withTemporal<T>(
  work: (temporal: Client, settings: Settings) => Promise<T>,
  preload?: Preload,
): Promise<T> {
  return withServers(['temporal', 'minio'], preload, async (settings) => {
    const temporal = await openTemporal(settings);
    try {
      return await work(temporal, settings);
    } finally {
      await temporal.connection.close();
    }
  });
}

export const commandLog = (settings: Settings): Log => createLog(settings.env, 'text');

async function withServers<T>(
  needed: ServerName[],
  preload: Preload | undefined,
  work: (settings: Settings) => Promise<T>,
): Promise<T> {
  const interrupted = interruption();
  const servers = await useLocalServers(readSettings(), needed, preload);
  try {
    interrupted.throwIfAborted();
    return await Promise.race([work(servers.settings), outOfPatience(interrupted)]);
  } finally {
    await servers.release();
  }
}

/** After Ctrl-C a command has a while to wind up. One that waits for a worker or a store that is gone never would. */
async function outOfPatience(interrupted: AbortSignal): Promise<never> {
  if (!interrupted.aborted) await once(interrupted, 'abort');
  await sleep(WIND_UP_MS, undefined, { ref: false });
  throw new QuaysideError('Cancelled', 'Stopped waiting. What the workers have in hand may go on.');
}
