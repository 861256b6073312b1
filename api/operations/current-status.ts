import type { Services } from '../../adapters/services.js';
import { readStatus } from '../../adapters/status/read-status.js';
import { groupCommit } from '../../domain/group-commit.js';
import type { Status } from '../../domain/schemas/status.js';

const readers = new WeakMap<Services['store'], (isRecentEnough: boolean) => Promise<Status>>();

/** However many ask, one reading runs at a time, and each gets one that began after it asked. */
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
