import { replayVersion, type ReplayOptions } from '../../adapters/feed/replay.js';
import type { JsonOption } from '../commands/define.js';
import { reportVersion } from './report-version.js';

export const replay = (feed: string, options: ReplayOptions & JsonOption): Promise<void> =>
  reportVersion(feed, options, (services) => replayVersion(services, feed, options));
