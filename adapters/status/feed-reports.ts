import pLimit from 'p-limit';
import { gapReport, type Gap } from '../../domain/feed/gaps.js';
import { holdsUpOthers, neverLoaded } from '../../domain/feed/guards.js';
import { outcomeReport } from '../../domain/feed/outcome.js';
import { tableClashes } from '../../domain/feed/shared-tables.js';
import { whyBehind } from '../../domain/feed/target.js';
import { PENDING, sourceOfFeed, timestampOf } from '../../domain/layout.js';
import { redact } from '../../domain/redaction.js';
import type { Source } from '../../domain/schemas/source.js';
import type { FeedReport } from '../../domain/schemas/status.js';
import { declaredFeeds, type DeclaredFeed } from '../../domain/source-feeds.js';
import { keptFeedJournal } from '../feed/feed-journal.js';
import { feedStatus } from '../feed/status.js';
import type { StoreServices } from '../services.js';
import type { Store } from '../store/store.js';
import type { LinkMaker } from './source-status.js';
import { lookAtTargets } from './target-looks.js';

export async function feedReports(
  { store, vault }: StoreServices,
  sources: Source[],
  linkTo: LinkMaker,
  isRecentEnough: boolean,
): Promise<FeedReport[]> {
  const busy = new Set((await store.folders(`${PENDING}feed/`)).map(decodeURIComponent));
  const feeds = await pLimit(16).map(sources.flatMap(declaredFeeds), async (feed) => {
    const report = await feedReport(store, feed, busy.has(feed.name), linkTo);
    return { ...feed, report, state: { ...keptFeedJournal(store, feed.name).state } };
  });
  // A feed that is loading looks for itself, and its table is in flux.
  const resting = feeds.filter(
    ({ settings, state, report }) =>
      settings.load && state.loaded && !state.plan && (report.pending === 0 || report.waiting),
  );
  const looks = await lookAtTargets(store, resting, isRecentEnough);
  await pLimit(16).map(resting, async ({ name, settings, state, report }) => {
    const found = looks.get(name);
    const [look, failure] = found && 'type' in found ? [undefined, found] : [found, undefined];
    const { seenBy } = state.loaded ?? {};
    // This process may have no way to a database that the workers reach. But no worker has come by these settings yet.
    const isUntried = failure && seenBy && seenBy !== vault.fingerprint(settings.load?.postgres?.connection_string);
    const untried =
      isUntried && `Its connection_string has changed, and the table cannot be checked: ${redact(failure.message)}`;
    const reason = whyBehind(name, state, settings, look) ?? (untried || undefined);
    const now = reason && (await keptFeedJournal(store, name).refresh());
    if (now && (now.turn !== state.turn || now.plan)) return;
    report.target = { state: reason ? 'behind' : look || !settings.load?.postgres ? 'ok' : 'unknown', reason };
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
  { name, settings }: DeclaredFeed,
  isBusy: boolean,
  linkTo: LinkMaker,
): Promise<FeedReport> {
  const { outcomes, loaded, held, block, gaps, failing, pending, pendingAt } = await feedStatus(
    store,
    name,
    keptFeedJournal(store, name),
    isBusy,
  );
  const isPassedBy = ({ at, failure }: Gap) =>
    settings.deletes === false && failure.type !== 'PartlyLoaded' && at < (loaded?.at ?? '');
  return {
    name,
    source: sourceOfFeed(name),
    url: linkTo(`feed/${name}`),
    outcomes: outcomes.map(outcomeReport),
    loaded,
    held,
    waiting: block && gapReport({ ...block, failure: holdsUpOthers(name, block.failure) }),
    gaps: gaps.map((gap) =>
      gapReport(isPassedBy(gap) ? { ...gap, failure: neverLoaded(name, gap.at, gap.file?.name, gap.failure) } : gap),
    ),
    failing: failing && {
      at: failing.at,
      failure: failing.failure,
      since: failing.sinceMs ? timestampOf(failing.sinceMs) : undefined,
      next_try: timestampOf(failing.retryAtMs),
      stopped: failing.isStopped,
    },
    pending,
    oldest_pending: pendingAt[0],
  };
}
