import { randomUUID } from 'node:crypto';
import { mkdir, readdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { allOf } from '../../domain/concurrency.js';
import { isRunning } from '../../platform/processes.js';
import type { Environment, Settings } from '../../platform/settings.js';
import { LOOPBACK } from './ports.js';
import { withLock } from './programs.js';
import type { ServerName } from './server-kinds.js';
import { ServerProcess } from './server-process.js';

export type Preload = () => Promise<unknown>;

export interface LocalServers {
  /** The given settings, with the addresses of the local servers filled in. */
  settings: Settings;
  /** Starts again whichever of them has died. */
  revive(): Promise<void>;
  /** Stops the servers if no other command uses them. */
  release(): Promise<void>;
}

export const namesTemporal = (env: Environment): boolean =>
  Boolean(env.TEMPORAL_ADDRESS || env.TEMPORAL_PROFILE || env.TEMPORAL_CONFIG_FILE);

/**
 * Starts those of the `needed` servers that the settings name no address for, or joins the commands that did. While they
 * start, `preload` imports what the command needs next.
 */
export async function useLocalServers(given: Settings, needed: ServerName[], preload?: Preload): Promise<LocalServers> {
  const outside = { temporal: namesTemporal(given.env), minio: given.store.endpoint };
  // An import that fails here fails again where it is awaited.
  const onLaunch = () => void preload?.().catch(() => {});
  const servers = needed.filter((name) => !outside[name]).map((name) => new ServerProcess(given, name, onLaunch));
  if (servers.length === 0) return { settings: given, revive: async () => {}, release: async () => {} };

  const settings = { ...given, env: { ...given.env }, store: { ...given.store } };
  const users = join(given.home, 'users');
  const me = join(users, `${process.pid}-${randomUUID()}`);

  async function start(server: ServerProcess): Promise<void> {
    const [port, webPort] = await server.ensureRunning();
    if (server.name === 'minio') {
      settings.store.endpoint = `http://${LOOPBACK}:${port}`;
      settings.env.MINIO_CONSOLE_URL = `http://${LOOPBACK}:${webPort}`;
    } else {
      settings.env.TEMPORAL_ADDRESS = `${LOOPBACK}:${port}`;
      settings.env.TEMPORAL_UI_URL ??= `http://${LOOPBACK}:${webPort}`;
    }
  }

  const revive = () =>
    withLock(users, async () => {
      await writeFile(me, '');
      await allOf(servers.map(start));
    });

  const release = () =>
    withLock(users, async () => {
      await rm(me, { force: true });
      for (const user of await readdir(users)) {
        if (await isRunning(Number.parseInt(user))) return;
        await rm(join(users, user));
      }
      await Promise.all((['temporal', 'minio'] as const).map((name) => new ServerProcess(given, name).stop()));
    });

  await mkdir(users, { recursive: true });
  await revive().catch(async (error: unknown) => {
    await release();
    throw error;
  });
  return { settings, revive, release };
}
