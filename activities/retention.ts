import { expireVersions } from '../adapters/history/expire-versions.js';
import type { Services } from '../adapters/services.js';
import { findSource, listSources } from '../adapters/sources.js';
import { activitySignal } from './activity-context.js';

export function createRetentionActivities({ store, vault }: Services) {
  return {
    sourcesWithRetention: async (): Promise<string[]> =>
      (await listSources(vault)).flatMap(({ name, retention }) => (retention === undefined ? [] : [name])),

    /** Resolves to the number of objects removed. */
    async expireSource(name: string): Promise<number> {
      const source = await findSource(vault, name);
      return source ? expireVersions(store.with({ signal: activitySignal() }), source) : 0;
    },
  };
}

export type RetentionActivities = ReturnType<typeof createRetentionActivities>;
