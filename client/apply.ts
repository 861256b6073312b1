import pLimit from 'p-limit';
import { failureOf, QuaysideError } from '../domain/failures.js';
import { INTERNAL, PENDING, pendingPrefix } from '../domain/layout.js';
import { quoted } from '../domain/text.js';
import { FeedJournal, feedPrefix } from '../jobs/feed/feed-journal.js';
import { tableClashes } from '../jobs/feed/shared-tables.js';
import { findFirehose } from '../jobs/firehose/firehoses.js';
import { restorePullSchedules, setPullSchedule } from '../jobs/pull/operate.js';
import { pullScheduleId } from '../jobs/pull/pull-workflows.js';
import { placeOfSource, type Source } from '../jobs/sources/schema.js';
import { declaredFeeds } from '../jobs/sources/source-feeds.js';
import { listSources, putSource, removeSource, sourceNames } from '../jobs/sources/stored-sources.js';
import { checkPgpKeys } from '../platform/pgp/keys.js';
import type { Services } from '../platform/services.js';
import { hasInstallation } from '../platform/settings.js';
import { setSchedule } from '../platform/temporal/schedules.js';
import { wake } from '../platform/temporal/wake.js';
import type { Vault } from '../platform/vault/vault.js';
import { loadConfigFile } from './config/load-config-file.js';
import { planChanges, type SourceChange } from './config/source-changes.js';
import { printResult, table, type JsonOption } from './output.js';
import { withServices } from './with-services.js';

interface ApplyOptions extends JsonOption {
  dryRun?: boolean;
  prune?: boolean;
}

export async function apply(fileName: string | undefined, options: ApplyOptions): Promise<void> {
  const wanted = await loadConfigFile(fileName);
  for (const source of wanted) await checkKeys(source);
  await checkQueries(wanted);
  const isFirst = !hasInstallation();
  // Neither a dry run nor a refused file leaves an installation behind.
  if (isFirst) await checkTargets(wanted, [], undefined);
  const changes =
    isFirst && options.dryRun
      ? planChanges([], wanted)
      : await withServices((services) => applyTo(services, wanted, options), { mayInstall: true });
  printResult(options, changes, () => [
    ...table(
      ['SOURCE', 'CHANGE', 'SETTINGS'],
      changes.map(({ source, change, settings }) => [
        source,
        change === 'kept' ? 'kept (not in the file; --prune removes it)' : change,
        settings.join(', '),
      ]),
    ),
    ...feedsToReplay(changes).map(
      (feed) =>
        `${feed}: the new settings apply from its next version. To apply them to the last version, run \`quayside replay ${feed}\`.`,
    ),
    ...(options.dryRun ? ['This was a dry run: nothing was changed.'] : []),
  ]);
}

async function applyTo(services: Services, wanted: Source[], { dryRun, prune }: ApplyOptions): Promise<SourceChange[]> {
  const stored = await listSources(services.vault);
  const inFile = new Set(wanted.map(({ name }) => name));
  const others = (await sourceNames(services.vault)).filter((name) => !inFile.has(name));
  const remaining = prune ? [] : stored.filter(({ name }) => !inFile.has(name));
  await checkTargets(wanted, remaining, services.vault);
  const planned = planChanges(stored, wanted);
  if (!dryRun) {
    // These go first, so that no two feeds have one table even for a moment.
    for (const name of prune ? others : []) {
      await setSchedule(services.temporal, pullScheduleId(name), undefined);
      await removeSource(services.vault, name);
    }
    await pLimit(4).map(wanted, (source) =>
      putSource(services.vault, source).then(() => setPullSchedule(services.temporal, source)),
    );
    await restorePullSchedules(services.temporal, remaining);
    await wakeWaitingFeeds(
      services,
      wanted.filter((_, index) => planned[index]?.change !== 'unchanged'),
    );
  }
  return [
    ...planned,
    ...others.map((name): SourceChange => ({ source: name, change: prune ? 'removed' : 'kept', settings: [] })),
  ];
}

/** The feeds whose settings for reading files have changed. */
function feedsToReplay(changes: SourceChange[]): string[] {
  const feeds = changes.flatMap(({ source, settings }) =>
    settings.flatMap((path) => {
      const [, name, setting] = /^(?:feed|feeds\.([^.]+))\.(\w+)/.exec(path) ?? [];
      return setting && !/^(load|match|order|max_\w+)$/.test(setting) ? [source, name].filter(Boolean).join('/') : [];
    }),
  );
  return [...new Set(feeds)];
}

async function checkKeys(source: Source): Promise<void> {
  const { name, pgp } = source;
  try {
    await placeOfSource(source)?.checkSettings?.();
    if (pgp) await checkPgpKeys(pgp);
  } catch (error) {
    throw new QuaysideError('BadConfiguration', `${name}: ${failureOf(error).message}`);
  }
}

async function checkQueries(sources: Source[]): Promise<void> {
  const problems: string[] = [];
  for (const { name, settings } of sources.flatMap(declaredFeeds)) {
    if (!settings.sql) continue;
    const { checkQuery } = await import('../formats/sql/check-query.js');
    await checkQuery(settings.sql).catch((error: unknown) => problems.push(`${name}: ${failureOf(error).message}`));
  }
  if (problems.length > 0) throw new QuaysideError('BadConfiguration', problems.join('\n'));
}

/** Refuses a table that two feeds load, and a firehose that does not exist. `remaining` are the stored sources that stay. */
async function checkTargets(wanted: Source[], remaining: Source[], vault: Vault | undefined): Promise<void> {
  const feeds = wanted.flatMap(declaredFeeds);
  const isInFile = (feed: string) => feeds.some(({ name }) => name === feed);
  // A clash between other sources is reported by the status. It must not block this file.
  const problems = tableClashes([...wanted, ...remaining])
    .filter((clash) => clash.feeds.some(isInFile))
    .map(({ table, feeds }) => {
      const names = feeds.map((feed) => (isInFile(feed) ? feed : `${feed} (stored, and not in this file)`));
      return (
        `${names.join(' and ')} load the same table, ${table}, so one could overwrite or delete another's rows. ` +
        'Give each feed its own table, or put a constant that differs, such as `supplier: { value: acme }`, into each ' +
        '`key`. If their keys never overlap, or they fill different columns, set ' +
        `\`shared: true\` under postgres for each.${feeds.every(isInFile) ? '' : ' --prune removes stored sources that the file lacks.'}`
      );
    });
  await pLimit(16).map(feeds, async ({ name, settings: { load } }) => {
    if (!load?.firehose) return;
    const firehose = vault && (await findFirehose(vault, load.firehose));
    if (!firehose || firehose.deletedMs)
      problems.push(
        `${name}: load.firehose: there is no firehose with the id ${quoted(load.firehose)}. Create it first; \`quayside firehose list\` shows the ids.`,
      );
  });
  if (problems.length > 0) throw new QuaysideError('BadConfiguration', problems.join('\n'));
}

/** The new settings may unblock a feed. Two listings avoid reading the journal of each feed that has never run. */
async function wakeWaitingFeeds({ store, temporal }: Services, changed: Source[]): Promise<void> {
  const feeds = changed.flatMap(declaredFeeds);
  if (feeds.length === 0) return;
  const foldersIn = async (prefix: string) => (await store.folders(prefix)).map((name) => `${prefix}${name}/`);
  const folders = new Set((await Promise.all([`${PENDING}feed/`, `${INTERNAL}feeds/`].map(foldersIn))).flat());
  await pLimit(16).map(feeds, async ({ name }) => {
    const isWaiting =
      folders.has(pendingPrefix('feed', name)) ||
      (folders.has(feedPrefix(name)) && (await new FeedJournal(store, name).refresh()).setback);
    if (isWaiting) await wake(temporal, 'feed', name);
  });
}
