import type { Client } from '@temporalio/client';
import type { Log } from '../platform/log.js';
import type { Services, StoreServices } from '../platform/services.js';
import type { Settings } from '../platform/settings.js';

// The clients are imported on use: loading one takes longer than most commands' work.
export const loadStoreClient = () =>
  Promise.all([import('../platform/store/open-store.js'), import('../platform/vault/vault.js')]);

/** `settings` must name the store's endpoint, as those of `useLocalServers` do. */
export async function openStoreServices(settings: Settings, log: Log): Promise<StoreServices> {
  const [{ openStore }, { Vault }] = await loadStoreClient();
  const store = await openStore({ endpoint: '', ...settings.store });
  return { settings, log, store, vault: new Vault(store, settings.secretKeys) };
}

export async function openTemporal(settings: Settings, options = { retries: true }): Promise<Client> {
  const { createTemporalClient } = await import('../platform/temporal/connect.js');
  return createTemporalClient(settings.env, options);
}

/** Close `temporal.connection` when done. */
export async function openServices(settings: Settings, log: Log, options = { retries: false }): Promise<Services> {
  return { ...(await openStoreServices(settings, log)), temporal: await openTemporal(settings, options) };
}
