import type { TableLook } from '../../connectors/contracts/target.js';
import { afterFailure } from '../../domain/backoff.js';
import { failureOf, type Failure } from '../../domain/failures.js';
import type { Timestamp } from '../../domain/layout.js';
import type { ChangeCounts, Outcome } from '../../domain/outcome.js';
import { redact } from '../../domain/redaction.js';
import { counted } from '../../domain/text.js';
import { withScratch } from '../../platform/scratch.js';
import type { Services, StepContext } from '../../platform/services.js';
import type { Store } from '../../platform/store/store.js';
import { RawHistory } from '../history/raw-history.js';
import type { PendingVersion } from '../history/versions.js';
import type { FeedSettings } from '../sources/feed-schema.js';
import { retryPolicyOf, type Source } from '../sources/schema.js';
import { findDeclaredFeed } from '../sources/stored-sources.js';
import { eventsOfWork, publishFeedEvents } from './feed-events.js';
import { cachedFeedJournal, markerKey, type FeedJournal } from './feed-journal.js';
import { FeedReader } from './feed-reader.js';
import type { Block, Conclusion, FeedEvent, FeedState, Loaded } from './state.js';
import { tableOf } from './target.js';

/** How long a stopped feed waits if no run, and no change of settings, comes first. */
const RETRY_STOPPED_MS = { 'give up': 5 * 60_000, stop: 60 * 60_000 };

/** One attempt at one turn of a feed. Two attempts may run at the same time, but only one of them can commit. */
export class FeedWork extends FeedReader {
  /** The operator's decision about the blocking version, as it was when this attempt began. */
  readonly decision: Block['decision'];
  private readonly markers = new Map<Timestamp, PendingVersion | undefined>();

  private constructor(
    readonly services: Services,
    store: Store,
    journal: FeedJournal,
    feed: string,
    settings: FeedSettings,
    source: Source,
    folder: string,
    signal: AbortSignal,
    readonly showProgress: StepContext['showProgress'],
  ) {
    super(store, journal, feed, settings, source, folder, signal);
    this.decision = journal.state.block?.decision;
  }

  /** Does nothing for a feed that is no longer declared. */
  static async with<Result>(
    services: Services,
    feed: string,
    { signal, showProgress }: StepContext,
    work: (work: FeedWork) => Promise<Result>,
  ): Promise<Result | undefined> {
    const store = services.store.with({ signal });
    const journal = cachedFeedJournal(services.store, feed);
    const [declared] = await Promise.all([findDeclaredFeed(services.vault, feed), journal.refresh()]);
    if (!declared) return undefined;
    return withScratch(services.settings.home, async (folder) => {
      const attempt = new FeedWork(
        services,
        store,
        journal,
        feed,
        declared.settings,
        declared.source,
        folder,
        signal,
        showProgress,
      );
      // The attempt before this one may have been killed.
      void attempt.meanwhile(publishFeedEvents(services, feed));
      return work(attempt).finally(() => attempt.settle());
    });
  }

  /** A version as it is pending, if it is. The attempt reads each marker once. */
  async markerOf(at: Timestamp): Promise<PendingVersion | undefined> {
    if (!this.markers.has(at)) this.markers.set(at, await this.store.getJson(markerKey(this.feed, at)));
    return this.markers.get(at);
  }

  /** Resolves to whether the turn was still open, and `isAllowed`. */
  async commit(event: FeedEvent, isAllowed: (state: FeedState) => boolean = () => true): Promise<boolean> {
    const entry = await this.journal.append(
      (state) => (state.turn === this.turn && isAllowed(state) ? event : undefined),
      await eventsOfWork(this.feed, event, (at) => this.markerOf(at)),
    );
    void this.meanwhile(publishFeedEvents(this.services, this.feed));
    return Boolean(entry);
  }

  /** Stores a file in the bucket. Resolves to its key, for an event of this turn to refer to. */
  async keep(name: string, path: string): Promise<string> {
    const key = this.journal.newKey(this.turn, name);
    await this.store.putFile(key, path);
    return key;
  }

  /** The fields of `Loaded` that come from checking the table. */
  seen(look: TableLook | undefined): Pick<Loaded, 'unmatched' | 'seenBy' | 'isUsersTable'> {
    const seenBy = look && this.services.vault.fingerprint(tableOf(this.settings)?.connection);
    return { unmatched: look?.unmatched, seenBy, isUsersTable: look && !look.isOurs };
  }

  /** For results that belong to no version. */
  async takeTimestamp(): Promise<Timestamp> {
    return (await RawHistory.open(this.store, this.source)).takeTimestamp(this.feed);
  }

  /** Call it before writing a version's first object to history. Resolves to whether this attempt may write. */
  async begin(at: Timestamp): Promise<boolean> {
    const begun = { at, settings: this.readSettings };
    if (await this.commit({ type: 'begun', ...begun }, (state) => state.begun?.at !== at)) return true;
    const state = await this.journal.refresh();
    return state.turn === this.turn && JSON.stringify(state.begun) === JSON.stringify(begun);
  }

  /** The first outcome is this turn's own. Any others are those of its followers. */
  async finish(
    given: [Omit<Outcome, 'finishedMs'>, ...Omit<Outcome, 'finishedMs'>[]],
    conclusion: Conclusion & { loaded?: Loaded },
    isAllowed?: (state: FeedState) => boolean,
  ): Promise<void> {
    const { feed, journal } = this;
    const outcomes = given.map((outcome) => ({ ...outcome, finishedMs: Date.now() }));
    const hadLayers = Boolean(journal.state.loaded?.layers);
    const event = { type: 'finished', outcome: outcomes[0]!, followers: outcomes.slice(1), ...conclusion } as const;
    if (!(await this.commit(event, isAllowed))) return;
    for (const { at, records, created, updated, deleted, errors, failure } of outcomes) {
      const counts = `${counted(records, 'record')}, ${created} created, ${updated} updated, ${deleted} deleted, ${counted(errors, 'error')}`;
      this.services.log[failure ? 'warn' : 'info'](
        { feed, at },
        `${feed} ${at}: ${failure ? `${failure.type}: ${failure.message}` : counts}`,
      );
    }
    const markers = outcomes.map(({ at }) => markerKey(feed, at));
    await Promise.all([
      journal.unusedKeys(hadLayers).then((unused) => this.store.remove([...markers, ...unused])),
      journal.checkpoint(),
    ]);
  }

  /** Records a failed attempt, and when to retry. If the bucket is unavailable, it throws so that Temporal retries. */
  async noteFailure(
    at: Timestamp,
    error: unknown,
    isAllowed?: (state: FeedState) => boolean,
    ofPlan?: { sentNothing: boolean; counts?: ChangeCounts },
  ): Promise<void> {
    const cause = failureOf(error);
    if (this.signal.aborted || cause.type === 'StoreUnavailable') throw error;
    const { setback: earlier } = await this.journal.refresh();
    const [attempts, sinceMs] = [(earlier?.attempts ?? 0) + 1, earlier?.sinceMs ?? Date.now()];
    const next = afterFailure(cause, attempts, retryPolicyOf(this.source));
    const isStopped = next.action !== 'retry';
    const message = redact(cause.message);
    const failure: Failure =
      next.action === 'give up'
        ? {
            type: 'RetriesExhausted',
            message: `${message} After ${counted(attempts, 'attempt')}, it waits for the next run.`,
          }
        : { type: cause.type, message };
    const waitMs = next.action === 'retry' ? next.waitMs : RETRY_STOPPED_MS[next.action];
    const fingerprint = this.services.vault.fingerprint(this.source);
    const retryState = { at, failure, attempts, sinceMs, isStopped, retryAtMs: Date.now() + waitMs, fingerprint };
    if (await this.commit({ type: 'setback', setback: retryState, ...ofPlan }, isAllowed))
      this.services.log.warn(
        { feed: this.feed, at },
        `${this.feed} ${at}: attempt ${attempts}: ${failure.type}: ${failure.message}`,
      );
  }
}
