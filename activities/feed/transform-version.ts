import { rm } from 'node:fs/promises';
import { markerKey } from '../../adapters/feed/feed-journal.js';
import { failureOf, type Failure } from '../../domain/failures.js';
import { NO_COUNTS } from '../../domain/feed/outcome.js';
import { hasNoPlan, isFinished } from '../../domain/feed/state.js';
import { resultKey, type Timestamp } from '../../domain/layout.js';
import { redact } from '../../domain/redaction.js';
import type { PendingVersion } from '../../domain/versions.js';
import { uniqueRecords } from '../../formats/diff/unique-records.js';
import { withDuckDb } from '../../formats/duckdb.js';
import { errorFile } from '../../formats/records/error-entry.js';
import { showProgress } from '../activity-context.js';
import type { FeedWork } from './feed-work.js';
import { fetchBaseline } from './fetch-baseline.js';
import { fetchVersion } from './fetch-version.js';
import { publishRecords } from './publish-records.js';
import { ResultStage } from './result-stage.js';

/** Takes one pending version to its result files or, where the feed has a target, to a load that is ready to send. */
export async function transformVersion(work: FeedWork, at: Timestamp): Promise<void> {
  const { folder, run, signal, readSettings: settings } = work;
  const version = await work.store.getJson<PendingVersion>(markerKey(work.feed, at));
  const { state } = work.journal;
  const { loaded, plan, latest = '' } = state;
  if (!version || plan || isFinished(state, at)) return;
  const superseded = version.superseded || at < latest;
  const isLoadable = !superseded || settings.deletes === false;
  try {
    showProgress({ at, stage: 'reading' });
    const file = await fetchVersion(work, version);
    const baseline = loaded && isLoadable ? work.meanwhile(fetchBaseline(work, loaded)) : undefined;
    const withRepeats = await run('readRecords', { file, folder, settings, memory: loaded?.memory });
    showProgress({ at, stage: 'comparing', records: withRepeats.records });
    await withDuckDb({ folder, signal }, async (db) => {
      const read = await uniqueRecords(db, run, withRepeats, Boolean(settings.key?.length));
      const [mayWrite] = await Promise.all([work.begin(at), rm(file.path), rm(read.files.index)]);
      if (!mayWrite) return;
      const published = work.meanwhile(publishRecords(work, at, read.files.records, superseded));
      const stage = new ResultStage(work, db, version, read, published);
      if (!isLoadable) await stage.finishUnloaded({ superseded });
      else if (loaded && baseline) await stage.compareWith(loaded, await baseline);
      else await stage.finishAsAllNew();
    });
  } catch (error) {
    const { type, message } = failureOf(error);
    if (type === 'BadData') await finishUnreadable(work, at, { type, message: redact(message) });
    else await work.noteSetback(at, error, hasNoPlan);
  }
}

async function finishUnreadable(work: FeedWork, at: Timestamp, failure: Failure): Promise<void> {
  const line = Number(/: line (\d+): /.exec(failure.message)?.[1]) || undefined;
  await work.store.create(
    resultKey(work.feed, at, 'error'),
    errorFile({ stage: 'transform', reason: failure.message, line }),
  );
  await work.finish({ at, kind: 'version', ...NO_COUNTS, errors: 1, failure }, undefined, hasNoPlan);
}
