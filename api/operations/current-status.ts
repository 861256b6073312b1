import { groupCommit } from '../../domain/concurrency.js';
import { readStatus } from '../../jobs/status/read-status.js';
import type { Status } from '../../jobs/status/schema.js';
import type { Services } from '../../platform/services.js';

const readers = new WeakMap<Services['store'], (isRecentEnough: boolean) => Promise<Status>>();

/** Concurrent callers share one read of the status. Each caller gets a read that began after it asked. */
export function currentStatus(services: Services, isRecentEnough = false): Promise<Status> {
  let reader = readers.get(services.store);
  if (!reader) {
    let latest: Status;
    const read = groupCommit(
      async (asked: boolean[]) => (latest = await readStatus(services, services.temporal, asked.every(Boolean))),
    );
    readers.set(services.store, (reader = (given) => read(given).then(() => latest)));
  }
  return reader(isRecentEnough);
}
