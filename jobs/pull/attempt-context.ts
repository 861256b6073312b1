import { join } from 'node:path';
import { unlessAborted } from '../../domain/concurrency.js';
import { SCHEDULE } from '../../domain/events.js';
import { isFailure, type Failure } from '../../domain/failures.js';
import type { PullAttempt, PullProgress, PullSummary } from '../../domain/pull-run.js';
import type { Services, StepContext, StoreServices } from '../../platform/services.js';
import { cachedPerStore } from '../../platform/store/journal.js';
import type { Vault } from '../../platform/vault/vault.js';
import { rerouteOrphans } from '../firehose/forwarding.js';
import { RawHistory } from '../history/raw-history.js';
import { SourceJournal } from '../history/source-journal.js';
import type { Source } from '../sources/schema.js';
import { declaredFeeds } from '../sources/source-feeds.js';
import { Announcer } from './announcer.js';

const REPEAT_WARNING_MS = 10_000;

/** The journal that a source's last good attempt in this process left. The next takes it over, and reads only what is new. */
const leftJournal = cachedPerStore((): { journal?: SourceJournal } => ({}));

/** What one attempt works with. Its store waits out an outage, for as long as the attempt is not cancelled. */
export interface AttemptContext extends StoreServices {
  attempt: PullAttempt;
  source: Source;
  history: RawHistory;
  announcer: Announcer;
  signal: AbortSignal;
  /** Both are changed in place as files arrive. */
  progress: PullProgress;
  summary: PullSummary;
  trace?: (line: string) => void;
}

/** Resolves to the source's settings, and to the function that runs the attempt's `work`. */
export async function prepareAttempt(
  services: Services,
  attempt: PullAttempt,
  { signal, showProgress }: StepContext,
  sourceNamed: (vault: Vault, name: string) => Promise<Source>,
  trace: AttemptContext['trace'],
): Promise<{ source: Source; run: <T>(work: (context: AttemptContext) => Promise<T>) => Promise<T> }> {
  const { settings } = services;
  const { source: name, startedMs, attempts, previousFailure } = attempt;
  const log = services.log.child({ source: name }, { msgPrefix: `${name}: ` });
  const progress: PullProgress = {
    attempt: attempt.attempt,
    attempts,
    previousFailure,
    files: 0,
    totalFiles: 0,
    bytes: 0,
    totalBytes: 0,
  };
  showProgress(progress, !attempt.scheduled);

  const onRetry = ({ message }: Failure) => {
    if (Date.now() - (progress.storeFailure?.atMs ?? 0) < REPEAT_WARNING_MS) return;
    progress.storeFailure = { message, atMs: Date.now() };
    log.warn(`${message}; waiting for it`);
  };
  const store = services.store.with({ signal, attempts: Infinity, onRetry });
  // The process's own vault has the document at hand, and shares its requests. Only an outage needs the patient one.
  const source = await unlessAborted(sourceNamed(services.vault, name), signal).catch((error: unknown) =>
    isFailure(error, 'StoreUnavailable') ? sourceNamed(services.vault.with(store), name) : Promise.reject(error),
  );
  const vault = services.vault.with(store);
  const summary: PullSummary = {
    source: name,
    startedMs,
    attempts: attempt.attempt,
    localFolder: source.local_copy === false ? undefined : join(settings.inputsDir, name),
    files: 0,
    bytes: 0,
    versions: 0,
    skipped: 0,
    notReady: 0,
    feeds: declaredFeeds(source).map((feed) => feed.name),
  };
  async function run<T>(work: (context: AttemptContext) => Promise<T>): Promise<T> {
    log.info(`attempt ${attempt.attempt} of ${attempts}`);
    const left = leftJournal(services.store, name);
    const journal = new SourceJournal(store, name, left.journal);
    left.journal = undefined;
    const history = await RawHistory.open(store, source, startedMs, attempt.scheduled ? SCHEDULE : attempt.by, journal);
    const started = await history.startNewSiblings();
    for (const { feed, name: file } of started) log.info(`${feed} starts from its sibling's newest version, ${file}`);
    if (started.length > 0) summary.newFeeds = started.map(({ feed }) => feed);
    await rerouteOrphans({ ...services, log, store, vault }, source, journal);
    const announcer = new Announcer(services, source, history);
    const result = await work({
      settings,
      log,
      store,
      vault,
      attempt,
      source,
      history,
      announcer,
      signal,
      progress,
      summary,
      trace,
    });
    left.journal = journal;
    return result;
  }
  return { source, run };
}

export function countFile(summary: PullSummary, bytes: number, versions: number): void {
  summary.files++;
  summary.bytes += bytes;
  summary.versions += versions;
}
