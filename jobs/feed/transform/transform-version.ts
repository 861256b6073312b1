import { failureOf } from '../../../domain/failures.js';
import type { Timestamp } from '../../../domain/layout.js';
import { redact } from '../../../domain/redaction.js';
import { uniqueRecords } from '../../../formats/diff/compare.js';
import { addsOnly } from '../../../formats/read-settings.js';
import type { PendingVersion } from '../../history/versions.js';
import { appendedBatches, requireNotAppended } from '../appended-files.js';
import { actionForBlock } from '../block.js';
import type { FeedWork } from '../feed-work.js';
import { checkTarget } from '../load/check-target.js';
import { fetchLoaded } from '../load/fetch-baseline.js';
import { hasNoPlan, isFinished } from '../state.js';
import { lookAtTarget } from '../target.js';
import { AppendStage } from './append-version.js';
import { blockFeed, finishUnread } from './not-loaded.js';
import { readVersion } from './read-version.js';
import { ResultStage } from './result-stage.js';

/** Takes one pending version to its result files or, where the feed has a target, to a load that is ready to send. */
export async function transformVersion(work: FeedWork, at: Timestamp): Promise<void> {
  const { feed, services, source, readSettings: settings } = work;
  const pending = await work.markerOf(at);
  const { state } = work.journal;
  const { plan, block, latest = '' } = state;
  if (!pending || plan || isFinished(state, at)) return;
  const action = block?.at === at ? await actionForBlock(services, source, feed, state) : undefined;
  if (action === 'wait') return;
  const version = {
    ...pending,
    superseded: pending.superseded || at < latest,
    allowDeletions: pending.allowDeletions || action === 'load',
  };
  if (block && (action === 'skip' || action === 'replace')) return finishUnread(work, version, block.failure, action);
  try {
    await readAndCompare(work, version);
  } catch (error) {
    const { type, message } = failureOf(error);
    const failure = { type, message: redact(message) };
    if (type !== 'BadData') await work.noteFailure(at, error, hasNoPlan);
    else if (settings.deletes === false) await blockFeed(work, version, failure);
    else await finishUnread(work, version, failure);
  }
}

async function readAndCompare(work: FeedWork, version: PendingVersion): Promise<void> {
  const { folder, run, readSettings: settings } = work;
  const { loaded, setback: retryState } = work.journal.state;
  const { at } = version;
  const isLoadable = !version.superseded || addsOnly(settings);
  if (!settings.append) requireNotAppended(work.feed, loaded);
  // After a failure the target is checked first, to avoid reading the whole file while the target is still down.
  if (retryState && loaded && isLoadable)
    await checkTarget(work, loaded, await lookAtTarget(work.settings, loaded.memory.names));
  work.showProgress({ at, stage: 'reading' });
  const batches = settings.append ? work.meanwhile(appendedBatches(work.services.store, work.feed, loaded)) : undefined;
  const baseline = loaded && isLoadable && !batches ? work.meanwhile(fetchLoaded(work, loaded)) : undefined;
  const withRepeats = await readVersion(work, version, loaded?.memory, folder);
  const look = (baseline ?? batches) && work.meanwhile(lookAtTarget(work.settings, withRepeats.memory.names));
  work.showProgress({ at, stage: 'comparing', records: withRepeats.records });
  const read = await uniqueRecords(run, withRepeats, Boolean(settings.key?.length));
  const stage = new ResultStage(work, version, read);
  // In a feed that only adds, a version may be read again, so nothing is written until it is known to go on.
  if (!addsOnly(settings) && !(await stage.begin())) return;
  try {
    if (batches) await new AppendStage(work, version, read, stage).run(loaded, await batches, await look);
    else if (!isLoadable) await stage.finishLate();
    else if (loaded && baseline) await stage.compareWith(loaded, await baseline, await look);
    else await stage.loadAsAllNew();
  } finally {
    await work.settle();
  }
}
