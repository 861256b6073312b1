import pLimit from 'p-limit';
import { PENDING, sourceOfFeed, timestampOf } from '../../domain/layout.js';
import { outcomeReport } from '../../domain/outcome.js';
import { redact } from '../../domain/redaction.js';
import type { StoreServices } from '../../platform/services.js';
import type { Store } from '../../platform/store/store.js';
import { cachedFeedJournal } from '../feed/feed-journal.js';
import { gapReport, isUnsent, type Gap } from '../feed/gaps.js';
import { holdsUpOthers, neverLoaded, neverSent } from '../feed/guards.js';
import { awaitedBy, waitsFor } from '../feed/needs.js';
import { tableClashes } from '../feed/shared-tables.js';
import { feedStatus } from '../feed/status.js';
import { firehoseForVersions, tableOf, whyBehind } from '../feed/target.js';
import { retryPolicyOf, type Source } from '../sources/schema.js';
import { declaredFeeds, type DeclaredFeed } from '../sources/source-feeds.js';
import type { FeedReport } from './schema.js';
import { lookAtTargets } from './target-looks.js';

export async function feedReports(
  { store, vault }: StoreServices,
  sources: Source[],
  isRecentEnough: boolean,
): Promise<FeedReport[]> {
  const busy = new Set((await store.folders(`${PENDING}feed/`)).map(decodeURIComponent));
  const declared = sources.flatMap((source) => declaredFeeds(source).map((feed) => ({ ...feed, source })));
  const feeds = await pLimit(16).map(declared, async (feed) => {
    const report = await feedReport(store, feed, busy.has(feed.name));
    const awaited = report.pending > 0 ? await awaitedBy(store, feed.source, feed.name) : undefined;
    report.waits_for = awaited && {
      feed: awaited.feed,
      failure: awaited.failure && waitsFor(awaited.feed, awaited.failure),
    };
    return { ...feed, report, state: { ...cachedFeedJournal(store, feed.name).state } };
  });
  // A feed that is loading checks its own table, and the table is changing.
  const resting = feeds.filter(
    ({ settings, state, report }) =>
      settings.load && state.loaded && !state.plan && (report.pending === 0 || report.waiting),
  );
  const looks = await lookAtTargets(store, resting, isRecentEnough);
  await pLimit(16).map(resting, async ({ name, settings, state, report }) => {
    const found = looks.get(name);
    const [look, failure] = found && 'type' in found ? [undefined, found] : [found, undefined];
    const { seenBy } = state.loaded ?? {};
    // A failed check is normally ignored, because only the workers may reach the database. It is reported if no worker
    // has used this connection string yet.
    const isUntried = failure && seenBy && seenBy !== vault.fingerprint(tableOf(settings)?.connection);
    const untried =
      isUntried && `Its connection_string has changed, and the table cannot be checked: ${redact(failure.message)}`;
    const reason = whyBehind(name, state, settings, look) ?? (untried || undefined);
    const now = reason && (await cachedFeedJournal(store, name).refresh());
    if (now && (now.turn !== state.turn || now.plan)) return;
    report.target = { state: reason ? 'behind' : look || !tableOf(settings) ? 'ok' : 'unknown', reason };
  });
  // `apply` refuses these, but release 0.1.0 stored them.
  const clashes = tableClashes(sources);
  return feeds.map(({ name, report }) => ({
    ...report,
    shares_table_with: clashes.find((clash) => clash.feeds.includes(name))?.feeds.filter((other) => other !== name),
  }));
}

async function feedReport(
  store: Store,
  { name, settings, source }: DeclaredFeed & { source: Source },
  isBusy: boolean,
): Promise<FeedReport> {
  const { outcomes, lastDay, loaded, held, block, gaps, failing, pending, pendingAt } = await feedStatus(
    store,
    name,
    cachedFeedJournal(store, name),
    isBusy,
  );
  function failureOfGap(gap: Gap) {
    const { at, file, failure } = gap;
    if (!isUnsent(gap) || at >= (loaded?.at ?? '')) return failure;
    if (settings.deletes === false) return neverLoaded(name, at, file?.name, failure);
    const lacksAdvice = firehoseForVersions(settings) && !failure.message.includes('quayside replay');
    return lacksAdvice ? neverSent(name, at, file?.name, failure) : failure;
  }
  return {
    name,
    source: sourceOfFeed(name),
    outcomes: outcomes.map(outcomeReport),
    last_24h: lastDay,
    loaded,
    held,
    waiting: block && gapReport({ ...block, failure: holdsUpOthers(name, block.failure) }),
    gaps: gaps.map((gap) => gapReport({ ...gap, failure: failureOfGap(gap) })),
    failing: failing && {
      at: failing.at,
      file: failing.file,
      failure: failing.failure,
      attempt: failing.attempts,
      max_attempts: failing.isStopped ? undefined : retryPolicyOf(source).attempts,
      since: failing.sinceMs ? timestampOf(failing.sinceMs) : undefined,
      next_try: timestampOf(failing.retryAtMs),
      stopped: failing.isStopped,
      records: failing.records,
      changes: failing.changes,
      sent: failing.sent,
    },
    pending,
    oldest_pending: pendingAt[0],
  };
}
