import { partnerAt } from '../../platform/partner-watch.js';
import { timingOf } from '../../platform/schemas/timing.js';
import type { Input, InputConnector, InputReport } from '../contracts/input.js';
import {
  isWaiting,
  markEntry,
  openFiles,
  PROGRESS_RULES,
  type KnownFile,
  type Progress,
  type ProgressEntry,
} from './progress.js';
import { deltaSharingSchema, nameOfTable, parseProfile } from './schema.js';

const WHY_HELD = 'It replaced other files, so it may repeat rows that were sent. Set on_rewrite to send or skip.';

export const deltaSharing: InputConnector<typeof deltaSharingSchema, {}> = {
  schema: deltaSharingSchema,
  shape: {},
  fileSettings: ['config'],
  inputOf: (settings): Input<Progress, ProgressEntry> => ({
    name: nameOfTable(settings),
    partner: partnerAt(parseProfile(settings.config).data!.endpoint),
    timing: timingOf({ ...settings.scheduler, every: (settings.scheduler.seconds ?? 0) * 1000 }),
    cursorFolder: 'input',
    cursorRules: PROGRESS_RULES,
    reportOn,
    retryEntry: (progress) =>
      markEntry(openFiles(progress).flatMap(({ id, stage, failure }) => (failure ? { id, stage } : []))),
    findNew: async (poll) =>
      (await import('./poll.js')).withShare(settings, poll, (await import('./find-new-files.js')).findNewFiles),
    sendNew: async (poll) =>
      (await import('./poll.js')).withShare(settings, poll, (await import('./send-new-files.js')).sendNewFiles),
  }),
};

function reportOn(progress: Progress): InputReport {
  const files = openFiles(progress);
  const reportOf = ({ id, partition, failure }: KnownFile) => ({ id, partition, reason: failure?.message ?? WHY_HELD });
  return {
    version: progress.position?.version,
    historyShared: progress.position?.hasHistory,
    taken: progress.taken,
    waiting: files.filter(isWaiting).length,
    held: files.filter(({ stage }) => stage === 'held').map(reportOf),
    setAside: files.filter(({ failure }) => failure).map(reportOf),
  };
}
