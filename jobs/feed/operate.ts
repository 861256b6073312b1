import { QuaysideError } from '../../domain/failures.js';
import { sourceOfFeed, type Timestamp } from '../../domain/layout.js';
import type { Services } from '../../platform/services.js';
import { wake } from '../../platform/temporal/wake.js';
import { timestampInHistory } from '../history/find-versions.js';
import { parseTime } from '../history/parse-time.js';
import type { IncomingFile, RawHistory } from '../history/raw-history.js';
import { describeVersion, listVersions, versionAt } from '../history/versions.js';
import { requireFeed } from '../sources/source-feeds.js';
import { getSource } from '../sources/stored-sources.js';
import { addVersion, type AddedVersion, type OpenFeed } from './add-version.js';
import { FeedJournal } from './feed-journal.js';
import { gapReport } from './gaps.js';
import type { Block, FeedState } from './state.js';

export interface ReplayOptions {
  at?: string;
  rollBack?: boolean;
  allowDeletions?: boolean;
  reload?: boolean;
}

/** Dismisses unloaded data and refused records, and unblocks the waiting versions. It does not wait for them. */
export async function dismissGaps({ store, vault, temporal }: Services, feed: string) {
  requireFeed([await getSource(vault, sourceOfFeed(feed))], feed);
  const journal = new FeedJournal(store, feed);
  const { gaps, block, loaded } = await journal.refresh();
  // The event lists the versions, so that a problem that appears meanwhile is not dismissed unseen.
  const dismissed = [...gaps, ...(block && (block.decision ?? 'retry') === 'retry' ? [block] : [])];
  const [times, refused] = [dismissed.map(({ at }) => at), loaded?.refused];
  if (times.length > 0 || refused)
    await journal.append(() => ({ type: 'dismissed', times, refusedKey: refused?.changesKey }));
  if (block) await journal.askToRetry().then(() => wake(temporal, 'feed', feed));
  return { feed, dismissed: dismissed.map(gapReport), refused: refused?.count ?? 0 };
}

/**
 * Adds a raw version again as a new version, and wakes the feed. A version that blocks the feed is still pending, so it
 * is retried instead of added. This does not wait for the outcome.
 */
export async function replayVersion(services: Services, feed: string, options: ReplayOptions): Promise<AddedVersion> {
  const { rollBack, allowDeletions, reload } = options;
  const time = options.at && (await timestampInHistory(services.store, feed, parseTime(options.at)));
  if (rollBack && !time) throw new QuaysideError('BadConfiguration', '--roll-back needs --at, to say which version.');
  let block: Block | undefined;
  const added = await addVersion(services, feed, async (open) => {
    const { journal, settings } = open;
    if (reload && !settings.load)
      throw new QuaysideError('BadConfiguration', `${feed} has no \`load\`, so there is no target to reload.`);
    block = journal.state.block;
    if (block?.decision === 'skip' || (time && time !== block?.at)) block = undefined;
    const file = block ? undefined : await chooseVersion(services, feed, open, time, options);
    if (reload) await journal.wantReload('asked');
    const decide = (state: FeedState) =>
      block && state.block?.at === block.at
        ? ({ type: 'decided', decision: allowDeletions ? 'load' : 'retry' } as const)
        : undefined;
    await journal.append(decide);
    return file;
  });
  return { ...added, version: added.version ?? block?.at };
}

async function chooseVersion(
  { store }: Services,
  feed: string,
  { history, settings, journal }: OpenFeed,
  time: Timestamp | undefined,
  { rollBack, allowDeletions }: ReplayOptions,
): Promise<IncomingFile> {
  const versions = await listVersions(store, feed);
  const newest = currentVersionIn(versions, history, feed);
  const chosen = time ? versionAt(versions, time) : newest;
  const version = chosen && (await describeVersion(store, feed, chosen.key));
  if (!version)
    throw new QuaysideError('NotFound', `${feed} has no version${time ? ` from ${time} or before` : ' yet'}.`);
  const { name, size, sha256, at, replayOf = at } = version;
  const carriesChanges = settings.deletes === false;
  if (chosen !== newest && !rollBack && !carriesChanges) {
    throw new QuaysideError(
      'BadConfiguration',
      `${at} is not the newest version of ${feed}, so replaying it undoes later changes. Add --roll-back if that is meant.`,
    );
  }
  const { file } = journal.state.loaded ?? {};
  // The newest version may be the correction of an older file.
  const isCorrection = file?.name === name && file.cameAt < replayOf && journal.state.loaded?.at === at;
  const isLate = carriesChanges && !rollBack && (chosen !== newest || isCorrection);
  return { feed, name, size, sha256, content: { replayOf: chosen.key }, allowDeletions, isLate };
}

/** The version that arrived last may be a late file, and so not the current version. */
const currentVersionIn = <Version extends { at: Timestamp }>(
  versions: Version[],
  { journal }: RawHistory,
  feed: string,
) => versions.find(({ at }) => at === journal.feeds.get(feed)?.latest?.at) ?? versions.at(-1);
