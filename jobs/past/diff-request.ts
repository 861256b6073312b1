import { hash } from 'node:crypto';
import { QuaysideError } from '../../domain/failures.js';
import { historyPrefix, sourceOfFeed, timestampInKey, type Timestamp } from '../../domain/layout.js';
import { counted } from '../../domain/text.js';
import type { StoreServices } from '../../platform/services.js';
import type { Store } from '../../platform/store/store.js';
import { FeedJournal, markerKey, pendingVersions } from '../feed/feed-journal.js';
import { isHold } from '../feed/guards.js';
import type { FeedState } from '../feed/state.js';
import { findKey, requireFeedName, requireVersions } from '../history/find-versions.js';
import { parseTime } from '../history/parse-time.js';
import { describeVersion, type PendingVersion, type RawVersion } from '../history/versions.js';
import type { Source } from '../sources/schema.js';
import { requireFeed, type DeclaredFeed } from '../sources/source-feeds.js';
import { getSource } from '../sources/stored-sources.js';
import type { Diff, DiffChoice } from './change-reports.js';
import { findVersions } from './version-list.js';
import type { Version } from './version-reports.js';

/** Which two things a diff compares. */
export interface DiffRequest {
  /** Requests with one id have the same changes. */
  id: string;
  feed: DeclaredFeed & { source: Source };
  /** Nobody else refreshes it, so its state stays that of the request. */
  journal: FeedJournal;
  /** Absent for what the feed has loaded. */
  from?: RawVersion;
  /** As the feed would take it, if a person told it to load that version now. */
  to: PendingVersion;
  facts: Pick<Diff, 'from' | 'to' | 'key' | 'notes'>;
}

export async function requestDiff(
  { store, vault }: Pick<StoreServices, 'store' | 'vault'>,
  name: string,
  choice: DiffChoice<string>,
): Promise<DiffRequest> {
  requireFeedName(name);
  const journal = new FeedJournal(store, name);
  const [source, state] = await Promise.all([getSource(vault, sourceOfFeed(name)), journal.refresh()]);
  const feed = requireFeed([source], name);
  const isOfLoaded = choice.from === undefined;
  const [from, version, newest] = await Promise.all([
    isOfLoaded ? undefined : versionAt(store, name, choice.from),
    versionAt(store, name, choice.to ?? (isOfLoaded ? heldIn(state) : undefined)),
    findKey(store, name, 'raw').then((key) => key && timestampInKey(key)),
  ]);
  const { at, replayOf = at } = version;
  const pending = await store.getJson<PendingVersion>(markerKey(name, at));
  const superseded = Boolean(pending?.superseded) || at < (state.latest ?? '');
  const to = { ...(pending ?? { ...version, replayOf }), superseded, allowDeletions: true };

  const key = feed.settings.key ?? [];
  const notes = from ? notesOnVersions(from.at, at) : await notesOnLoad(store, name, state, at);
  notes.push(...(await notesOnFates(store, name, new Set([from?.at ?? at, at]), !isOfLoaded)));
  const late = state.gaps.findLast(({ failure }) => failure.type === 'FileOutOfOrder')?.at;
  if (late && isOfLoaded && choice.to === undefined && late !== at)
    notes.push(`${late} came late, and was not loaded. To compare it, give that time as \`to\`.`);
  if (choice.to === undefined && newest && newest > at)
    notes.push(`${at} is the version that a person must decide about. The newest version is ${newest}.`);
  if (key.length === 0) notes.push('The feed has no key, so a changed record counts as one deleted and one created.');
  const basis = from?.at ?? [state.loaded, state.reload, state.doubts, state.gaps, state.begun];
  return {
    id: hash('sha256', JSON.stringify([name, vault.fingerprint(source), at, basis])),
    feed,
    journal,
    from,
    to,
    facts: { key, from: from?.at ?? state.loaded?.at ?? null, to: at, notes },
  };
}

const heldIn = ({ block, gaps }: FeedState): Timestamp | undefined =>
  (block ?? gaps.findLast(({ failure }) => isHold(failure)))?.at;

async function versionAt(store: Store, feed: string, time: string | undefined): Promise<RawVersion> {
  const key = await findKey(store, feed, 'raw', time === undefined ? undefined : parseTime(time));
  const version = key && (await describeVersion(store, feed, key));
  if (version) return version;
  await requireVersions(store, feed);
  const [oldest] = await store.listAll(historyPrefix('raw', feed), { limit: 1 });
  throw new QuaysideError(
    'NotFound',
    `${feed} has no version at or before ${time ?? 'now'}. Its oldest version is ${timestampInKey(oldest?.key ?? '')}.`,
  );
}

function notesOnVersions(from: Timestamp, to: Timestamp): string[] {
  if (from === to) return ['Both times name the same version.'];
  return from > to ? [`${from} is later than ${to}, so these changes go back in time.`] : [];
}

const FATES: Partial<Record<Version['state'], string>> = {
  held: 'was held, and was not loaded',
  late: 'came late, and was not loaded',
  waiting: 'is not loaded yet',
  failing: 'is not loaded yet',
  partly_loaded: 'was loaded only in part',
};

/** Two files can be compared whatever became of them, and a reader would take their changes for what happened. */
async function notesOnFates(store: Store, feed: string, times: Set<Timestamp>, isOfFiles: boolean): Promise<string[]> {
  const versions = await Promise.all([...times].map((until) => findVersions(store, feed, { limit: 1, until })));
  return versions.flat().flatMap(({ at, state }) => {
    if (!FATES[state]) return [];
    if (isOfFiles) return `${at} ${FATES[state]}. This compares the files, and not what the target held.`;
    return state === 'late' ? `${at} ${FATES[state]}.` : [];
  });
}

async function notesOnLoad(store: Store, feed: string, { loaded, plan }: FeedState, to: Timestamp): Promise<string[]> {
  const earlier = (await pendingVersions(store, feed)).filter((at) => at < to && at > (loaded?.at ?? '')).length;
  return [
    !loaded && 'The feed has loaded nothing yet.',
    loaded?.at === to && `${to} is loaded already. This is what a replay of it would change.`,
    loaded && loaded.at > to && `${to} is older than the loaded version. This is what loading it now would change.`,
    plan && `The load of ${plan.at} has begun, and is not finished. The target may have some of its changes.`,
    earlier > 0 && `This leaves out ${counted(earlier, 'earlier version')} that the feed has not finished.`,
    loaded?.refused && `The target has refused ${counted(loaded.refused.count, 'record')}, which a load tries again.`,
  ].filter((note) => typeof note === 'string');
}
