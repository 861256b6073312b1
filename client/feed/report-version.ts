import type { AddedVersion } from '../../adapters/feed/add-version.js';
import { followFeed } from '../../adapters/feed/follow.js';
import type { Services } from '../../adapters/services.js';
import { outcomeReport } from '../../domain/feed/outcome.js';
import type { JsonOption } from '../commands/define.js';
import { interruption } from '../interruption.js';
import { printResult } from '../output.js';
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
