import pLimit from 'p-limit';
import { optionsIn } from '../../domain/events.js';
import { QuaysideError } from '../../domain/failures.js';
import { sourceOfFeed, timestampInKey, type Timestamp } from '../../domain/layout.js';
import { addsOnly } from '../../formats/read-settings.js';
import type { Services } from '../../platform/services.js';
import type { Store } from '../../platform/store/store.js';
import { wake } from '../../platform/temporal/wake.js';
import { signedBy } from '../events/record-events.js';
import { requireWasCurrent, timestampInHistory } from '../history/find-versions.js';
import { parseTime } from '../history/parse-time.js';
import type { IncomingFile, RawHistory } from '../history/raw-history.js';
import { describeVersion, listVersions, versionAt, type ListedVersion } from '../history/versions.js';
import { requireFeed } from '../sources/source-feeds.js';
import { getSource } from '../sources/stored-sources.js';
import { addVersion, type AddedVersion, type OpenFeed } from './add-version.js';
import { appendedBatches } from './appended-files.js';
import { publishFeedEvents } from './feed-events.js';
import { FeedJournal } from './feed-journal.js';
import { gapReport, isUnsent } from './gaps.js';
import { isHold } from './guards.js';
import { wakeDependents } from './needs.js';
import { isFinished, type Block, type FeedState } from './state.js';
import { firehoseForVersions, hasOtherReading, isOutdated, keyedBy } from './target.js';

export interface ReplayOptions {
  at?: string;
  rollBack?: boolean;
  allowDeletions?: boolean;
  reload?: boolean;
  all?: boolean;
}

/** Dismisses unloaded data and refused records, and unblocks the waiting versions. It does not wait for them. */
export async function dismissGaps(services: Services, feed: string) {
  const { store, vault, temporal } = services;
  const { source } = requireFeed([await getSource(vault, sourceOfFeed(feed))], feed);
  const journal = new FeedJournal(store, feed);
  const { gaps, block, loaded } = await journal.refresh();
  // The event lists the versions, so that a problem that appears meanwhile is not dismissed unseen.
  const dismissed = [...gaps, ...(block && (block.decision ?? 'retry') === 'retry' ? [block] : [])];
  const [times, refused] = [dismissed.map(({ at }) => at), loaded?.refused];
  const counts = { versions: times.length, refused: refused?.count ?? 0 };
  if (times.length > 0 || refused)
    await journal.append(
      () => ({ type: 'dismissed', times, refusedKey: refused?.changesKey }),
      () => [signedBy(services, { type: 'dismiss', subject: feed, about: 'feed', counts })],
    );
  await publishFeedEvents(services, feed, journal);
  if (block) await journal.askToRetry().then(() => wake(temporal, 'feed', feed));
  else await wakeDependents(services, source, feed);
  return { feed, dismissed: dismissed.map(gapReport), refused: refused?.count ?? 0 };
}

/**
 * Adds a raw version again as a new version, and wakes the feed. A version that blocks the feed, or whose load is
 * failing, is still pending, so it is retried instead of added. This does not wait for the outcome.
 */
export async function replayVersion(services: Services, feed: string, options: ReplayOptions): Promise<AddedVersion> {
  const { rollBack, allowDeletions, reload } = options;
  const time = options.at && (await timestampInHistory(services.store, feed, parseTime(options.at)));
  if (rollBack && !time) throw new QuaysideError('BadConfiguration', '--roll-back needs --at, to say which version.');
  let block: Block | undefined;
  let failing: Timestamp | undefined;
  const added = await addVersion(services, feed, async (open) => {
    const { journal, settings } = open;
    if (reload && !settings.load)
      throw new QuaysideError('BadConfiguration', `${feed} has no \`load\`, so there is no target to reload.`);
    if (options.all && (!settings.append || time))
      throw new QuaysideError('BadConfiguration', '--all is for a feed with `append`, and cannot be used with --at.');
    block = journal.state.block;
    if (block?.decision === 'skip' || (time && time !== block?.at)) block = undefined;
    failing = block ? undefined : loadToRetry(open, time, options);
    const files = block || failing ? [] : await chooseVersions(services, feed, open, time, options);
    for (const [place, file] of files.slice(0, -1).entries())
      await open.history.record({ ...file, followedBy: files.length - 1 - place });
    if (reload) await journal.wantReload('asked');
    const decide = (state: FeedState) =>
      block && state.block?.at === block.at
        ? ({ type: 'decided', decision: allowDeletions ? 'load' : 'retry' } as const)
        : failing && state.setback
          ? ({ type: 'retryWanted' } as const)
          : undefined;
    await journal.append(decide, () => [
      signedBy(services, { type: 'replay', subject: feed, version: block?.at ?? failing, options: namesOf(options) }),
    ]);
    return files.at(-1);
  });
  return { ...added, version: added.version ?? block?.at ?? failing };
}

/** The time of the failing load, if a new version could only repeat it. */
function loadToRetry(
  { journal: { state }, settings }: OpenFeed,
  time: Timestamp | undefined,
  options: ReplayOptions,
): Timestamp | undefined {
  const { setback, plan, begun, loaded } = state;
  if (!setback || (time && time !== setback.at) || options.reload || options.all) return undefined;
  // A plan has passed the guards. Until then, only a new version can carry the consent.
  if (options.allowDeletions && plan?.kind !== 'version') return undefined;
  const isReadAgain = plan !== undefined && isOutdated(plan, state, settings);
  if (begun && !isReadAgain && hasOtherReading(begun.settings, settings)) return undefined;
  const isRepair = plan ? plan.kind === 'retry' : setback.at === loaded?.at;
  return isRepair && loaded?.keyedBy !== keyedBy(settings) ? undefined : setback.at;
}

/** Under `append`, no later file makes up for an earlier one. So by default, every version that is a problem is chosen. */
async function chooseVersions(
  { store }: Services,
  feed: string,
  open: OpenFeed,
  time: Timestamp | undefined,
  options: ReplayOptions,
): Promise<IncomingFile[]> {
  const versions = await listVersions(store, feed);
  const asked = time ? versionAt(versions, time) : undefined;
  if (time && asked) await requireWasCurrent(store, feed, asked.at, time);
  const current = currentVersionIn(versions, open.history, feed);
  const unloaded = current && newestUnloaded(open, current.at, options);
  const newest = versions.find(({ at }) => at === unloaded && at === (time ? asked?.at : at)) ?? current;
  const gaps = open.settings.append && !time && !options.reload ? open.journal.state.gaps : [];
  // Consent is for the one version that the status names.
  const times = new Set(
    (options.allowDeletions ? gaps.filter(({ failure }) => isHold(failure)).slice(-1) : gaps).map(({ at }) => at),
  );
  for (const { recordsKey, until } of options.all ? await appendedBatches(store, feed, open.journal.state.loaded) : [])
    times.add(timestampInKey(recordsKey) ?? until);
  const listed = versions.filter(({ at }) => times.has(at));
  const chosen = listed.length > 0 ? listed : [time ? asked : newest];
  return pLimit(16).map(chosen, (one) => asReplay(store, feed, open, { chosen: one, newest, time }, options));
}

/**
 * A snapshot that is not the current version, and yet undoes nothing. It is a held one that only unreadable files have
 * followed. Or it is the last of those files, once the held one has been loaded in its place.
 */
function newestUnloaded(
  { journal: { state }, settings }: OpenFeed,
  current: Timestamp,
  options: ReplayOptions,
): Timestamp | undefined {
  if (addsOnly(settings) || !isFinished(state, current)) return undefined;
  const { gaps, latest, loaded } = state;
  if (options.allowDeletions) return gaps.find(({ at, failure }) => at === latest && isHold(failure))?.at;
  if (options.reload || loaded?.at !== current || firehoseForVersions(settings)) return undefined;
  return gaps.findLast(({ at, failure }) => at < current && failure.type === 'BadData')?.at;
}

async function asReplay(
  store: Store,
  feed: string,
  { settings, journal }: OpenFeed,
  { chosen, newest, time }: { chosen?: ListedVersion; newest?: ListedVersion; time?: Timestamp },
  options: ReplayOptions,
): Promise<IncomingFile> {
  const { rollBack, allowDeletions } = options;
  const version = chosen && (await describeVersion(store, feed, chosen.key));
  if (!version)
    throw new QuaysideError('NotFound', `${feed} has no version${time ? ` from ${time} or before` : ' yet'}.`);
  const { name, size, sha256, at, replayOf = at } = version;
  const carriesChanges = addsOnly(settings);
  // A version that is still owed its file can be sent without undoing the later ones.
  const isOwed =
    firehoseForVersions(settings) !== undefined &&
    journal.state.gaps.some((gap) => isUnsent(gap) && (gap.replayOf ?? gap.at) === replayOf);
  if (chosen !== newest && !rollBack && !carriesChanges && !isOwed) {
    throw new QuaysideError(
      'BadConfiguration',
      `${at} is not the newest version of ${feed}, so replaying it undoes later changes. Add --roll-back if that is meant.`,
    );
  }
  const { file } = journal.state.loaded ?? {};
  // The newest version may be the correction of an older file.
  const isCorrection = file?.name === name && file.cameAt < replayOf && journal.state.loaded?.at === at;
  // A failed replay of the newest version has become the newest itself, and the advice may name either.
  const newestOf = isOwed && newest && (await describeVersion(store, feed, newest.key))?.replayOf;
  const isOlder = chosen !== newest && (carriesChanges || newestOf !== replayOf);
  const isLate = !rollBack && (isOlder || (carriesChanges && isCorrection));
  return {
    feed,
    name,
    size,
    sha256,
    content: { replayOf: chosen.key },
    allowDeletions,
    isLate,
    options: namesOf(options),
  };
}

const namesOf = ({ rollBack, allowDeletions, reload, all }: ReplayOptions) =>
  optionsIn({ roll_back: rollBack, allow_deletions: allowDeletions, reload, all });

/** The version that arrived last may be a late file, and so not the current version. */
const currentVersionIn = <Version extends { at: Timestamp }>(
  versions: Version[],
  { journal }: RawHistory,
  feed: string,
) => versions.find(({ at }) => at === journal.feeds.get(feed)?.latest?.at) ?? versions.at(-1);
