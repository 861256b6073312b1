import { describeVersion, listVersions, versionAt } from '../history/versions.js';
import { QuaysideError } from '../../domain/failures.js';
import { parseTime } from '../../domain/parse-time.js';
import type { Services } from '../services.js';
import { addVersion, type AddedVersion } from './add-version.js';

export interface ReplayOptions {
  at?: string;
  rollBack?: boolean;
  allowDeletions?: boolean;
}

/** Takes a raw version again as a new one, and wakes the feed. It does not wait for the outcome. */
export async function replayVersion(services: Services, feed: string, options: ReplayOptions): Promise<AddedVersion> {
  const { store } = services;
  const { rollBack, allowDeletions } = options;
  const time = options.at && parseTime(options.at);
  if (rollBack && !time) throw new QuaysideError('BadConfiguration', '--roll-back needs --at, to say which version.');
  return addVersion(services, feed, async ({ ledger }) => {
    const versions = await listVersions(store, feed);
    // Under `order: name`, the version that came last need not be the one that stands.
    const newest = versions.find(({ at }) => at === ledger.feeds.get(feed)?.latest?.at) ?? versions.at(-1);
    const chosen = time ? versionAt(versions, time) : newest;
    const version = chosen && (await describeVersion(store, feed, chosen.key));
    if (!version)
      throw new QuaysideError('NotFound', `${feed} has no version${time ? ` from ${time} or before` : ' yet'}.`);
    if (chosen !== newest && !rollBack) {
      throw new QuaysideError(
        'BadConfiguration',
        `${chosen.at} is not the newest version of ${feed}, so replaying it undoes later changes. Add --roll-back if that is meant.`,
      );
    }
    const { name, size, sha256 } = version;
    return { feed, name, size, sha256, content: { replayOf: chosen.key }, allowDeletions };
  });
}
