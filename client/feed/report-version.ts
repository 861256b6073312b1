import { outcomeReport } from '../../domain/outcome.js';
import type { AddedVersion } from '../../jobs/feed/add-version.js';
import { followFeed } from '../../jobs/feed/follow.js';
import { replayVersion, type ReplayOptions } from '../../jobs/feed/operate.js';
import type { Services } from '../../platform/services.js';
import { interruption } from '../interruption.js';
import { printResult, type JsonOption } from '../output.js';
import { withServices } from '../with-services.js';
import { outcomeLines, requireSuccess } from './outcomes.js';

/** Follows the version that `add` makes through the stages, and prints what came of it. */
export function reportVersion(
  feed: string,
  options: JsonOption,
  add: (services: Services) => Promise<AddedVersion>,
): Promise<void> {
  return withServices(async (services) => {
    const { version = null, isNew } = await add(services);
    const outcomes = await followFeed(services, feed, isNew, interruption());
    printResult(options, { feed, version, outcomes: outcomes.map(outcomeReport) }, () => [
      ...(version ? [] : [`${feed}: the file is unchanged, so there is no new version`]),
      ...outcomeLines(outcomes),
    ]);
    requireSuccess(outcomes);
  });
}

export const replay = (feed: string, options: ReplayOptions & JsonOption): Promise<void> =>
  reportVersion(feed, options, (services) => replayVersion(services, feed, options));
