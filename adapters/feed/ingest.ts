import { rawKey } from '../../domain/layout.js';
import type { IncomingFile } from '../history/raw-history.js';
import { describeVersion } from '../history/versions.js';
import type { Services } from '../services.js';
import { addVersion, type AddedVersion } from './add-version.js';

/** Takes a file as its feed's next version, unless it is unchanged, and wakes the feed. */
export function ingestVersion(services: Services, file: IncomingFile & { sha256: string }): Promise<AddedVersion> {
  const { feed, name, sha256 } = file;
  return addVersion(services, feed, async ({ history, settings: { order } }) => {
    if (history.lastRecorded(feed, name)?.sha256 !== sha256) return file;
    if (order === 'name') return undefined;
    // Whoever ingests a file again after another one, or after a roll-back, means it to stand again.
    const latest = history.ledger.feeds.get(feed)?.latest;
    const standing = latest && (await describeVersion(services.store, feed, rawKey(feed, latest.at, latest.extension)));
    return standing?.sha256 === sha256 ? undefined : file;
  });
}
