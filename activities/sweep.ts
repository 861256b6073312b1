import pLimit from 'p-limit';
import type { Services } from '../adapters/services.js';
import { wake } from '../adapters/temporal/wake.js';
import { DRAINERS, PENDING } from '../domain/layout.js';

export function createSweepActivities({ store, temporal }: Services) {
  return {
    /** Resolves to the number of workflows woken. */
    async wakePending(): Promise<number> {
      let woken = 0;
      for (const drainer of DRAINERS) {
        const folders = await store.folders(`${PENDING}${drainer}/`);
        await pLimit(4).map(folders, (folder) => wake(temporal, drainer, decodeURIComponent(folder)));
        woken += folders.length;
      }
      return woken;
    },
  };
}

export type SweepActivities = ReturnType<typeof createSweepActivities>;
