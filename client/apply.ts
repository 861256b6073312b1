import pLimit from 'p-limit';
import { failureOf, QuaysideError } from '../domain/failures.js';
import { groupBy } from '../domain/grouping.js';
import { INTERNAL, PENDING, pendingPrefix } from '../domain/layout.js';
import { quoted } from '../domain/text.js';
import { putReceiver, receiverNames, removeReceivers } from '../jobs/events/receivers.js';
import { FeedJournal, feedPrefix } from '../jobs/feed/feed-journal.js';
import { tableClashes } from '../jobs/feed/shared-tables.js';
import { checkDeclared, declareFirehose, removeFirehose } from '../jobs/firehose/configure.js';
import { declaredNames } from '../jobs/firehose/firehoses.js';
import { waitForLeasesToExpire } from '../jobs/firehose/lease.js';
import { whyStranded } from '../jobs/firehose/operate.js';
import type { FirehoseConfig } from '../jobs/firehose/schema.js';
import { forwardCircles } from '../jobs/pull/forward-circles.js';
import { restorePullSchedules, setPullSchedule } from '../jobs/pull/operate.js';
import { pullScheduleId } from '../jobs/pull/pull-workflows.js';
import { firehosesOf } from '../jobs/sources/forward-rules.js';
import { placeOfSource, type Source } from '../jobs/sources/schema.js';
import { declaredFeeds } from '../jobs/sources/source-feeds.js';
import { putSource, removeSource, sourceNames } from '../jobs/sources/stored-sources.js';
import { checkPgpKeys } from '../platform/pgp/keys.js';
import type { Services } from '../platform/services.js';
import { hasInstallation } from '../platform/settings.js';
import { setSchedule, unlessNoSchedule } from '../platform/temporal/schedules.js';
import { wake } from '../platform/temporal/wake.js';
import { planChanges, readStored, SECTION_OF, type Change, type Stored } from './config/changes.js';
import { loadConfigFile, type Config } from './config/load-config-file.js';
import { printResult, table, type JsonOption } from './output.js';
import { withServices } from './with-services.js';

interface ApplyOptions extends JsonOption {
  dryRun?: boolean;
  prune?: boolean;
}

interface Wanted extends Config {
  /** Of the file's firehoses, by name, as they would be stored. */
  configs: Map<string, FirehoseConfig>;
}

const FIREHOSES_AT_ONCE = 16;
const NOTHING_STORED: Stored = { sources: [], firehoses: [], notify: [] };

export async function apply(fileName: string | undefined, options: ApplyOptions): Promise<void> {
  const wanted: Wanted = { ...(await loadConfigFile(fileName)), configs: new Map() };
  const { sources = [], firehoses = [] } = wanted;
  for (const source of sources) await checkKeys(source);
  for (const firehose of firehoses) wanted.configs.set(firehose.name, (await checkDeclared(firehose)).config);
  await checkQueries(sources);
  const isFirst = !hasInstallation();
  // Neither a dry run nor a refused file leaves an installation behind.
  if (isFirst) checkTargets(wanted, [], NOTHING_STORED, []);
  const changes =
    isFirst && options.dryRun
      ? planChanges(NOTHING_STORED, wanted)
      : await withServices((services) => applyTo(services, wanted, options), { mayInstall: true });
  const reports = changes.map(({ kind, name, ...change }) => ({ [kind]: name, ...change }));
  printResult(options, reports, () => [
    ...tablesOf(changes, wanted),
    ...feedsToReplay(changes).map(
      (feed) =>
        `${feed}: the new settings apply from its next version. To apply them to the last version, run \`quayside replay ${feed}\`.`,
    ),
    ...(options.dryRun ? ['This was a dry run: nothing was changed.'] : []),
  ]);
}

function tablesOf(changes: Change[], wanted: Config): string[] {
  return groupBy(changes, ({ kind }) => kind).flatMap((ofKind, index) => {
    const { kind } = ofKind[0];
    const section = SECTION_OF[kind];
    const kept = wanted[section]
      ? 'kept (not in the file; --prune removes it)'
      : `kept (the file has no ${section}; with \`${section}: {}\`, --prune removes it)`;
    const rows = ofKind.map(({ name, change, settings }) => [
      name,
      change === 'kept' ? kept : change,
      settings.join(', '),
    ]);
    return [...(index > 0 ? [''] : []), ...table([kind.toUpperCase(), 'CHANGE', 'SETTINGS'], rows)];
  });
}

async function applyTo(services: Services, wanted: Wanted, { dryRun, prune }: ApplyOptions): Promise<Change[]> {
  const { vault, temporal } = services;
  const stored = await readStored(vault);
  const { sources = [], firehoses = [] } = wanted;
  const changes = [
    ...planChanges(stored, wanted),
    ...notInFile('source', await sourceNames(vault), wanted.sources, prune),
    ...notInFile('firehose', await declaredNames(vault, stored.firehoses), wanted.firehoses, prune),
    ...notInFile('receiver', await receiverNames(vault), wanted.notify, prune),
  ];
  const named = (kind: Change['kind'], ...kinds: Change['change'][]) =>
    new Set(changes.filter((one) => one.kind === kind && kinds.includes(one.change)).map(({ name }) => name));
  const among = <Entry extends { name: string }>(entries: Entry[], names: Set<string>) =>
    entries.filter(({ name }) => names.has(name));
  const remaining = among(stored.sources, named('source', 'kept'));
  const pruned = named('firehose', 'removed');
  checkTargets(wanted, remaining, stored, [...pruned]);
  const leaving = stored.firehoses.filter(({ id }) => pruned.has(id));
  const warnings = await pLimit(FIREHOSES_AT_ONCE).map(leaving, (firehose) => whyStranded(services, firehose));
  for (const warning of warnings) if (warning) services.log.warn(warning);
  if (dryRun) return changes;

  // Receivers are stored first, so that they are told of the other changes.
  const changedReceivers = among(wanted.notify ?? [], named('receiver', 'created', 'updated'));
  for (const receiver of changedReceivers) await putReceiver(services, receiver);
  await removeReceivers(vault, named('receiver', 'removed'));
  // A worker that knows no receiver looks for one only once a minute, or in this sweep.
  if (changedReceivers.length > 0) await unlessNoSchedule(temporal.schedule.getHandle('sweep').trigger('BUFFER_ONE'));
  // Firehoses are stored first and removed last, so that no source ever lacks one that it uses.
  const changedFirehoses = among(firehoses, named('firehose', 'created', 'updated'));
  await pLimit(FIREHOSES_AT_ONCE).map(changedFirehoses, (firehose) => declareFirehose(services, firehose));
  const leasesExpired = changedFirehoses.length > 0 ? waitForLeasesToExpire() : undefined;
  // Sources are removed first, so that no two feeds have one table even for a moment.
  for (const name of named('source', 'removed')) {
    await setSchedule(temporal, pullScheduleId(name), undefined);
    await removeSource(vault, name);
  }
  await pLimit(4).map(sources, (source) => putSource(vault, source).then(() => setPullSchedule(temporal, source)));
  await restorePullSchedules(temporal, remaining);
  await wakeWaitingFeeds(services, among(sources, named('source', 'created', 'updated')));
  await pLimit(FIREHOSES_AT_ONCE).map(pruned, (name) => removeFirehose(services, name));
  await leasesExpired;
  return changes;
}

/** A file that lacks a whole section says nothing about that kind, so `prune` leaves those alone. */
function notInFile(
  kind: Change['kind'],
  stored: string[],
  section: { name: string }[] | undefined,
  prune = false,
): Change[] {
  const inFile = new Set(section?.map(({ name }) => name));
  const change = prune && section ? 'removed' : 'kept';
  return stored.filter((name) => !inFile.has(name)).map((name) => ({ kind, name, change, settings: [] }));
}

/** The feeds whose settings for reading files have changed. */
function feedsToReplay(changes: Change[]): string[] {
  const feeds = changes.flatMap(({ name: source, settings }) =>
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

/** Each firehose that a source sends to, with the setting that names it. */
const firehosesUsedBy = (source: Source): { id: string; setting: string }[] => [
  ...declaredFeeds(source).flatMap(({ name, settings: { load } }) =>
    load?.firehose ? { id: load.firehose, setting: `${name}: load.firehose` } : [],
  ),
  ...firehosesOf(source).map((id) => ({ id, setting: `${source.name}: forward` })),
];

/** Refuses a table that two feeds load, a firehose that will not exist, and a circle. `remaining` are the stored sources that stay. */
function checkTargets(
  { sources: wanted = [], configs }: Wanted,
  remaining: Source[],
  stored: Stored,
  pruned: string[],
): void {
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
  const known = new Map([
    ...stored.firehoses.filter(({ deletedMs }) => !deletedMs).map(({ id, config }) => [id, config] as const),
    ...configs,
  ]);
  for (const steps of forwardCircles([...wanted, ...remaining], known))
    problems.push(
      `${steps[0]}: forward: the files would go round in a circle: ${steps.join(' to ')}. Deliver them to another folder, or leave them out with \`exclude\`.`,
    );
  for (const { id, setting } of wanted.flatMap(firehosesUsedBy))
    if (!known.has(id))
      problems.push(
        `${setting}: there is no firehose with the id ${quoted(id)}. Declare it under \`firehoses\`, or give an id that \`quayside firehose list\` shows.`,
      );
  for (const { id, setting } of [...wanted, ...remaining].flatMap(firehosesUsedBy))
    if (pruned.includes(id))
      problems.push(
        `${setting}: --prune would remove the firehose ${id}. Keep it in the file, or change this setting first.`,
      );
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
