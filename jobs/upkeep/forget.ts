import pLimit from 'p-limit';
import { QuaysideError } from '../../domain/failures.js';
import { groupBy } from '../../domain/grouping.js';
import { sourceOfFeed, timestampOf } from '../../domain/layout.js';
import { counted } from '../../domain/text.js';
import type { StoreServices } from '../../platform/services.js';
import type { Store } from '../../platform/store/store.js';
import { recordEvent } from '../events/record-events.js';
import { requireFeedName, requireVersions } from '../history/find-versions.js';
import { parseSince } from '../history/parse-time.js';
import { SourceJournal } from '../history/source-journal.js';
import type { ForgetReport } from '../past/forget-reports.js';
import { REQUESTS_AT_ONCE } from '../past/version-list.js';
import { findSource } from '../sources/stored-sources.js';
import { expireCopies, listStages, removeObjects } from './expire-versions.js';
import { findNeeds, type HistoryObject } from './needed-versions.js';

export interface ForgetOptions {
  /** A time, or a duration that counts back from now. A date means its start. */
  before: string;
  dryRun?: boolean;
  /** How many versions a dry run showed. If there are now more or fewer to remove, nothing is removed. */
  expected?: number;
}

/** Removes one feed's versions from before a time, as retention would. If it is cut off, running it again finishes it. */
export async function forgetVersions(
  services: StoreServices,
  feed: string,
  { before: time, dryRun = false, expected }: ForgetOptions,
): Promise<ForgetReport> {
  const { store, vault, settings } = services;
  const before = timestampOf(Math.ceil(parseSince(time) / 1_000) * 1_000);
  requireFeedName(feed);
  const journal = new SourceJournal(store, sourceOfFeed(feed));
  const objects = (await listStages(store, `${feed}/history/`)).filter((object) => object.feed === feed);
  if (objects.length === 0) await requireVersions(store, feed);
  const whyNeeded = await findNeeds(store, journal, objects, { withRecords: new Set([feed]), keepsAppended: true });
  const old = objects.filter(({ at }) => at !== undefined && at < before);
  const [going, staying] = [old.filter((object) => !whyNeeded(object)), old.filter(whyNeeded)];
  const [removed, kept] = await Promise.all([
    byVersion(store, going, () => ({})),
    byVersion(store, staying, (first) => ({ reason: whyNeeded(first)! })),
  ]);
  const report = { feed, before, dry_run: dryRun, removed, kept };
  if (dryRun) return report;
  if (expected !== undefined && expected !== removed.length)
    throw new QuaysideError(
      'BadConfiguration',
      `${feed} has changed: it now has ${counted(removed.length, 'version')} to forget, not ${expected}. Nothing was removed. Look at the list again.`,
    );
  if (going.length === 0) return report;

  // The event comes first, so that no crash leaves a removal that the log lacks.
  const bytes = removed.reduce((sum, version) => sum + version.bytes, 0);
  const counts = { versions: removed.length, objects: going.length, bytes, kept: kept.length };
  await recordEvent(services, { type: 'forget', subject: feed, about: 'feed', before, counts });
  await removeObjects(store, sourceOfFeed(feed), going, staying, true);
  const source = await findSource(vault, sourceOfFeed(feed));
  const names = new Set(removed.map(({ name }) => name));
  if (source)
    await expireCopies(
      { source, journal, inputsDir: settings.inputsDir },
      (name) => names.has(name),
      async (key) => (await store.stat(key)) !== undefined,
      Date.parse(before),
    );
  return report;
}

function byVersion<More>(store: Store, objects: HistoryObject[], moreOf: (first: HistoryObject) => More) {
  const groups = groupBy(objects, ({ at }) => at!).sort(([one], [other]) => (one!.at! < other!.at! ? -1 : 1));
  return pLimit(REQUESTS_AT_ONCE).map(groups, async (group) => {
    const first = group[0]!;
    return {
      at: first.at!,
      name: first.stage === 'raw' ? (await store.stat(first.key))?.metadata.name : undefined,
      stages: [...new Set(group.map(({ stage }) => stage))],
      bytes: group.reduce((sum, { size }) => sum + size, 0),
      ...moreOf(first),
    };
  });
}
