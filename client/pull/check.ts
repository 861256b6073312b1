import pLimit from 'p-limit';
import type { FilePlace, FileSelection, FolderPlace } from '../../connectors/contracts/place.js';
import { failureOf, QuaysideError, type Failure } from '../../domain/failures.js';
import { timestampOf } from '../../domain/layout.js';
import { formatBytes } from '../../domain/text.js';
import { SourceJournal } from '../../jobs/history/source-journal.js';
import {
  awaitedMarkerFinder,
  chooseFiles,
  isKnownUnchanged,
  nameOfFetched,
  offeredFiles,
  skipsUnchanged,
  type WantedFile,
} from '../../jobs/pull/choose-files.js';
import { knownDirectories } from '../../jobs/pull/last-run.js';
import { listSource } from '../../jobs/pull/list-source.js';
import { lostCopyFinder } from '../../jobs/pull/local-copies.js';
import { settleFiles } from '../../jobs/pull/settle-files.js';
import { firehoseChooser, firehosesOf, unmatchedRules } from '../../jobs/sources/forward-rules.js';
import { placeOfSource, type Source } from '../../jobs/sources/schema.js';
import { declaredFeeds, feedChooser, siblingFinder, usedFileMatcher } from '../../jobs/sources/source-feeds.js';
import { findSource, getSource } from '../../jobs/sources/stored-sources.js';
import type { StoreServices } from '../../platform/services.js';
import { withUnappliedNotice } from '../config/unapplied-notice.js';
import { checkLines } from '../firehose/reports.js';
import { interruption } from '../interruption.js';
import { printResult, table, type JsonOption } from '../output.js';
import { withStore } from '../with-services.js';
import { redact } from '../../domain/redaction.js';
import { findFirehose, readFirehose } from '../../jobs/firehose/firehoses.js';
import { targetOf } from '../../jobs/sources/feed-schema.js';
import type { Vault } from '../../platform/vault/vault.js';
import { withDebugLog } from './debug-log.js';

interface CheckOptions extends JsonOption {
  acceptHostKey?: boolean;
  debugLog?: string;
}

/** What the check found at the source's place, for `--json` and for the screen. */
interface Findings {
  facts: object;
  lines: string[];
}

const MOST_NAMES_SHOWN = 20;
const KNOWN_FILES_NOTE =
  'A file that is in history with the same content is not forwarded. To send one, run `quayside replay FEED --forward`.';

/** It has either a `result` or a `failure`. */
interface TargetCheck {
  feed: string;
  target: string;
  result?: string;
  failure?: Failure;
}

/** Shows what a run would do, and neither fetches nor loads anything. */
export function check(name: string, options: CheckOptions): Promise<void> {
  return withStore((services) => withUnappliedNotice(checkNamed(services, name, options)));
}

/** A source counts before a firehose of the same name. */
async function checkNamed(services: StoreServices, name: string, options: CheckOptions): Promise<void> {
  const { vault } = services;
  if ((await findSource(vault, name)) || !(await findFirehose(vault, name)))
    return checkSource(services, name, options);
  const { checkFirehose } = await import('../../jobs/firehose/delivery/check-partner.js');
  printResult(options, await checkFirehose(services, name, { ...options, signal: interruption() }), checkLines);
}

async function checkSource(services: StoreServices, name: string, options: CheckOptions): Promise<void> {
  const source = await getSource(services.vault, name);
  const checkingTargets = checkTargets(services.vault, source);
  const { facts, lines } = await checkOrigin(services, source, options).catch(async (error: unknown) => {
    const { type, message } = failureOf(error);
    if (type === 'Cancelled') throw error;
    throw new QuaysideError(type, [message, ...faultsOf(await checkingTargets)].join('\n'));
  });
  const targets = await checkingTargets;
  const rows = targets.map(({ feed, target, result }) => [feed, target, result ?? 'cannot be used']);
  printResult(options, { ...facts, targets }, () => [
    ...lines,
    ...(rows.length > 0 ? ['', ...table(['FEED', 'TARGET', 'STATE'], rows)] : []),
  ]);
  const failure = targets.find((one) => one.failure)?.failure;
  if (failure) throw new QuaysideError(failure.type, faultsOf(targets).join('\n'));
}

const faultsOf = (targets: TargetCheck[]): string[] =>
  targets.flatMap(({ feed, failure }) => (failure ? `${feed}: ${failure.message}` : []));

async function checkOrigin(services: StoreServices, source: Source, options: CheckOptions): Promise<Findings> {
  const place = placeOfSource(source);
  if (place) return 'selection' in place ? checkDirectory(services, source, place, options) : checkFile(source, place);
  return { facts: {}, lines: [`${source.name} takes its files from \`quayside ingest\`.`] };
}

async function checkDirectory(
  { store, settings }: StoreServices,
  source: Source,
  place: FolderPlace & { selection: FileSelection },
  options: CheckOptions,
) {
  const { selection } = place;
  const { hostKey, directory, files, unreadable, unreadFolders } = await withDebugLog(
    options.debugLog,
    async (trace) => {
      const session = await place.open({ store, acceptHostKey: options.acceptHostKey, trace, signal: interruption() });
      return {
        ...(await listSource(session, source, selection, () => knownDirectories(store, source.name)).finally(() =>
          session.close(),
        )),
        hostKey: session.hostKey,
      };
    },
  );
  const journal = new SourceJournal(store, source.name);
  await journal.refresh();
  const { ready, notReady } = chooseFiles(source, selection, files, Date.now());
  const { settled, settling } = settleFiles(source, selection, ready, journal.feeds, Date.now());
  const lacksCopy = lostCopyFinder(settings.inputsDir, source);
  const siblingsOf = siblingFinder(source);
  function isSkipped(file: WantedFile): boolean {
    const records = siblingsOf(file.feed).flatMap((feed) => {
      const record = journal.feeds.get(feed);
      // A feed that has no version yet starts from its sibling's.
      return record?.latest ? [record.files.get(file.path)] : [];
    });
    const [last] = records;
    if (!last || !isKnownUnchanged(selection, file, records)) return false;
    return skipsUnchanged(selection, file, () => lacksCopy(file.path, last));
  }
  const firehosesFor = firehoseChooser(source);
  const markerOf = awaitedMarkerFinder(selection, files);
  const row = ({ path, size, modifiedMs, feed }: WantedFile, action: string, marker?: string) => ({
    path,
    size,
    modified: modifiedMs && timestampOf(modifiedMs),
    feed,
    feeds: siblingsOf(feed),
    action,
    forward_to: firehosesFor(path),
    waits_for: marker,
  });
  const rows = [
    ...settled.map((file) => row(file, isSkipped(file) ? 'skip' : 'fetch')),
    ...[...settling, ...notReady].map((file) => row(file, 'wait', markerOf(file))),
  ];
  const unmatched = findUnmatched(
    source,
    offeredFiles(selection, files).map(({ path }) => path),
  );
  return {
    facts: { hostKey, directory, files: rows, unreadable, ...unmatched.facts },
    lines: [
      ...(hostKey ? [`Host key:  ${hostKey.type} ${hostKey.fingerprint}`] : []),
      `Directory: ${directory}`,
      ...table(
        ['FILE', 'SIZE', 'MODIFIED', 'FEED', ...(source.forward ? ['IF NEW, FORWARDED TO'] : []), 'A RUN WOULD'],
        rows.map(({ path, size, modified, feeds, action, forward_to, waits_for }) => [
          path,
          size && formatBytes(size),
          modified,
          feeds.join(', '),
          ...(source.forward ? [forward_to.join(', ')] : []),
          waits_for ? `wait for ${waits_for}` : action,
        ]),
      ),
      ...(rows.some(({ forward_to }) => forward_to.length > 0) ? [KNOWN_FILES_NOTE] : []),
      ...unreadable.map(({ path, reason }) => `Unreadable: ${path}: ${reason}`),
      ...listed('Subfolders that need `recursive: true`', rows.length === 0 ? unreadFolders : []),
      ...unmatched.lines,
    ],
  };
}

function checkFile(source: Source, place: FilePlace): Promise<Findings> {
  return place.fetch({ signal: interruption() }, async (file) => {
    // A single `feed` takes the file under any name.
    const unmatched = file && (source.feeds ?? source.forward) && findUnmatched(source, [nameOfFetched(source, file)]);
    return {
      facts: { ...file?.report.facts, ...unmatched?.facts },
      lines: [file?.report.line ?? `${place.name} says that the file has not changed`, ...(unmatched?.lines ?? [])],
    };
  });
}

/** Unmatched files and feeds are not errors: a directory may hold other files, and may be empty between deliveries. */
function findUnmatched(source: Source, paths: string[]) {
  const declared = new Set(declaredFeeds(source).map(({ name }) => name));
  const feedsOfFiles = paths.map(feedChooser(source));
  const isUsed = usedFileMatcher(source);
  const files = declared.size > 0 || source.forward?.length ? paths.filter((path) => !isUsed(path)) : [];
  const rules = unmatchedRules(source, paths);
  const siblingsOf = siblingFinder(source);
  const feeds = [...declared].filter((feed) => !siblingsOf(feed).some((sibling) => feedsOfFiles.includes(sibling)));
  return {
    facts: { unmatched_files: files, unmatched_feeds: feeds, unmatched_rules: rules },
    lines: [
      ...listed(`Files that no feed${source.forward?.length ? ' and no rule' : ''} matches`, files),
      ...listed('Feeds that no file matches', feeds),
      ...listed('Rules of `forward` that no file matches', rules),
    ],
  };
}

function listed(label: string, names: string[]): string[] {
  const more = names.length > MOST_NAMES_SHOWN ? ` and ${names.length - MOST_NAMES_SHOWN} more` : '';
  return names.length > 0 ? [`${label}: ${names.slice(0, MOST_NAMES_SHOWN).join(', ')}${more}`] : [];
}

/** Tries the target of each feed that has one, and changes nothing there. */
async function checkTargets(vault: Vault, source: Source): Promise<TargetCheck[]> {
  const checks = await pLimit(8).map(declaredFeeds(source), async ({ name: feed, settings }) => {
    const target = targetOf(settings);
    if (!target) return [];
    try {
      return { feed, target: target.name, result: await target.check(feed, settings, (id) => readFirehose(vault, id)) };
    } catch (error) {
      const { type, message } = failureOf(error);
      return { feed, target: target.name, failure: { type, message: redact(message) } };
    }
  });
  const forwards = await pLimit(8).map(firehosesOf(source), (id) => {
    const check = { feed: source.name, target: `forward to firehose ${id}` };
    return readFirehose(vault, id).then(
      () => ({ ...check, result: 'exists' }),
      (error: unknown) => ({ ...check, failure: failureOf(error) }),
    );
  });
  return [...checks.flat(), ...forwards];
}
