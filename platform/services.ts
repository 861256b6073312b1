import type { Client } from '@temporalio/client';
import type { Log } from './log.js';
import type { Settings } from './settings.js';
import type { Store } from './store/store.js';
import type { Vault } from './vault/vault.js';

/** What work on the bucket alone needs. */
export interface StoreServices {
  settings: Settings;
  log: Log;
  store: Store;
  vault: Vault;
}

/** What activities, API routes and commands are made from. */
export interface Services extends StoreServices {
  temporal: Client;
}
