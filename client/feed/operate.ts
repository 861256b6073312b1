import { outcomeReport } from '../../domain/outcome.js';
import type { AddedVersion } from '../../jobs/feed/add-version.js';
import { followFeed, outcomesFromNow } from '../../jobs/feed/follow.js';
import { replayVersion, type ReplayOptions, dismissGaps } from '../../jobs/feed/operate.js';
import { followForwarded, forwardVersion } from '../../jobs/firehose/forwarding.js';
import type { Services } from '../../platform/services.js';
import { interruption } from '../interruption.js';
import { printResult, type JsonOption } from '../output.js';
import { withServices } from '../with-services.js';
import { counted } from '../../domain/text.js';
import { FeedJournal } from '../../jobs/feed/feed-journal.js';
import { requireWorker } from '../../platform/temporal/wake.js';
import { outcomeLines, requireDelivered, requireSuccess } from './outcomes.js';

/** Follows the version that `add` creates through all stages, and those of its siblings, and prints the outcomes. */
export function reportVersion(
  options: JsonOption,
  add: (services: Services) => Promise<AddedVersion & { siblings?: AddedVersion[] }>,
): Promise<void> {
  return withServices(async (services) => {
    const { siblings = [], ...own } = await add(services);
    const added = [own, ...siblings];
    const following = added.map(({ feed, isNew }) => followFeed(services, feed, isNew, interruption()));
    const outcomes = (await Promise.all(following)).flat();
    const { feed, version = null } = own;
    printResult(options, { feed, version, outcomes: outcomes.map(outcomeReport) }, () => [
      ...added.flatMap((each) =>
        each.version ? [] : `${each.feed}: the file is unchanged, so there is no new version`,
      ),
      ...outcomeLines(outcomes),
    ]);
    requireSuccess(outcomes);
  });
}

export const replay = (feed: string, options: ReplayOptions & JsonOption & { forward?: boolean }): Promise<void> =>
  options.forward
    ? forward(feed, options)
    : reportVersion(options, (services) => replayVersion(services, feed, options));

function forward(feed: string, options: ReplayOptions & JsonOption): Promise<void> {
  return withServices(async (services) => {
    await requireWorker(services.temporal);
    const { source, version, file, firehoses } = await forwardVersion(services, feed, options);
    const failures = await Promise.all(firehoses.map((id) => followForwarded(services, source, id, interruption())));
    printResult(options, { feed, version, file, firehoses }, () =>
      firehoses.map(
        (id, index) => `${feed} ${version}: ${file} ${failures[index] ? 'queued for' : 'forwarded to'} ${id}`,
      ),
    );
    requireDelivered(failures.filter((failure) => failure !== undefined));
  });
}

/** If later versions were waiting behind the dismissed one, this follows them too. */
export function dismiss(feed: string, options: JsonOption): Promise<void> {
  return withServices(async (services) => {
    const state = await new FeedJournal(services.store, feed).refresh();
    if (state.block) await requireWorker(services.temporal);
    const { dismissed, refused } = await dismissGaps(services, feed);
    const outcomes = state.block ? await followFeed(services, feed, outcomesFromNow(state), interruption()) : [];
    printResult(options, { feed, dismissed, refused, outcomes: outcomes.map(outcomeReport) }, () => [
      ...(dismissed.length + refused === 0 ? [`${feed}: there is nothing to dismiss`] : []),
      ...(refused > 0 ? [`${feed}: dismissed ${counted(refused, 'refused record')}`] : []),
      ...dismissed.map(({ at, file, failure }) => `${feed} ${at}: dismissed ${file ?? 'its file'} (${failure.type})`),
      ...outcomeLines(outcomes.filter(({ skipped }) => !skipped)),
    ]);
    requireSuccess(outcomes);
  });
}
