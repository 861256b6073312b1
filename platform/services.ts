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
  /** Who asks, as events name them. Absent in a worker. */
  by?: string;
}

/** What activities, API routes and commands are made from. */
export interface Services extends StoreServices {
  temporal: Client;
}

/** What a step of a job is told of the activity that runs it. */
export interface StepContext {
  /** Aborted when the step is cancelled, has timed out, or its worker is stopping. Tie every socket to it. */
  signal: AbortSignal;
  /**
   * Shows `progress` in the Temporal UI and to commands that follow the workflow, and lets a cancellation arrive quickly. It
   * is read at each heartbeat, so it may be changed in place. Names and counts only. Work that a person started `isWatched`,
   * and shows its changes sooner.
   */
  showProgress: (progress: unknown, isWatched?: boolean) => void;
}
