import { appendFile } from 'node:fs/promises';
import { markerKey } from '../../adapters/feed/feed-journal.js';
import { targetIdentity } from '../../adapters/load/open-target.js';
import { failureOf, type Failure } from '../../domain/failures.js';
import { tooManyDeletions } from '../../domain/feed/deletion-guard.js';
import { NO_COUNTS, type Outcome } from '../../domain/feed/outcome.js';
import { isFinished, type FeedState, type Loaded } from '../../domain/feed/state.js';
import { resultKey, type Timestamp } from '../../domain/layout.js';
import { counted } from '../../domain/quantities.js';
import { redact } from '../../domain/redaction.js';
import type { PendingVersion } from '../../domain/versions.js';
import { compare, type Comparison } from '../../formats/diff/compare.js';
import { uniqueRecords } from '../../formats/diff/unique-records.js';
import { withDuckDb } from '../../formats/duckdb.js';
import type { RecordsRead } from '../../formats/read-records.js';
import { errorEntry, errorFile } from '../../formats/records/error-entry.js';
import { showProgress } from '../activity-context.js';
import type { FeedWork } from './feed-work.js';
import { fetchBaseline, keyedBy } from './fetch-baseline.js';
import { fetchVersion } from './fetch-version.js';
import { publishRecords } from './publish-records.js';

const hasNoPlan = ({ plan }: FeedState): boolean => !plan;

/** Takes one pending version to its result files or, where the feed has a target, to a load that is ready to send. */
export async function transformVersion(work: FeedWork, at: Timestamp): Promise<void> {
  const version = await work.store.getJson<PendingVersion>(markerKey(work.feed, at));
  const { state } = work.journal;
  if (!version || state.plan || isFinished(state, at)) return;
  const background: Promise<unknown>[] = [];
  const inBackground = <T>(task: Promise<T>): Promise<T> => (background.push(task.catch(() => {})), task);
  try {
    await transform(work, { ...version, superseded: version.superseded || at < (state.latest ?? '') }, inBackground);
  } catch (error) {
    const { type, message } = failureOf(error);
    if (type === 'BadData') await finishUnreadable(work, at, { type, message: redact(message) });
    else await work.noteSetback(at, error, hasNoPlan);
  } finally {
    // The scratch folder goes next.
    await Promise.all(background);
  }
}

async function transform(work: FeedWork, version: PendingVersion, inBackground: <T>(task: Promise<T>) => Promise<T>) {
  const { feed, folder, run, signal } = work;
  const { load, ...settings } = work.settings;
  const { loaded } = work.journal.state;
  const { at, superseded } = version;
  const isLoadable = !superseded || settings.deletes === false;

  showProgress({ at, stage: 'reading' });
  const file = await fetchVersion(work, version);
  const fetching = loaded && isLoadable ? inBackground(fetchBaseline(work, loaded)) : undefined;
  const withRepeats = await run('readRecords', { file, folder, settings, memory: loaded?.memory });

  await withDuckDb({ folder, signal }, async (db) => {
    const read = await uniqueRecords(db, run, withRepeats, Boolean(settings.key?.length));
    const publishing = inBackground(publishRecords(work, at, read.files.records, superseded));
    const finish = async (extra: Partial<Outcome>, changes?: string, next?: Promise<Loaded>) => {
      const results = await run('writeResults', { changes, errors: read.files.errors, folder });
      await Promise.all([publishing, next]);
      await work.publish(at, results);
      await work.finish(
        { at, kind: 'version', records: read.records, ...results.counts, ...extra },
        await next,
        hasNoPlan,
      );
    };
    if (!isLoadable) return finish({ superseded });

    showProgress({ at, stage: 'comparing', records: read.records });
    const sendsAll = Boolean(load) && loaded?.target !== targetIdentity(work.settings);
    const comparison = await compare(db, run, { read, baseline: await fetching, settings, sendsAll, folder });
    const { deleted, kept, spared } = comparison;
    const before = loaded ? loaded.versionRecords + loaded.keptRecords : 0;
    const failure = tooManyDeletions(
      feed,
      { before, deleted, after: read.records + kept },
      version.allowDeletions ? '100%' : settings.max_deletions,
    );
    const remark = failure ? { stage: 'load' as const, reason: failure.message } : spared > 0 && sparing(read, spared);
    if (remark) await appendFile(read.files.errors, `${errorEntry(remark)}\n`);
    if (failure) return finish({ failure });

    const { changes, files } = await comparison.write();
    const next = inBackground(keepAsLoaded(work, at, read, kept, files));
    if (!load || changes === 0) return finish({}, files.changes, next);
    const [changesKey, errorsKey] = await Promise.all([
      work.keep('changes.tsv', files.changes),
      work.keep('errors.jsonl', read.files.errors),
      publishing,
    ]);
    const plan = {
      at,
      kind: 'version' as const,
      changesKey,
      errorsKey,
      changes,
      sent: 0,
      refusalKeys: [],
      next: await next,
    };
    await work.commit({ type: 'planned', plan }, hasNoPlan);
  });
}

function sparing({ unkeyed }: RecordsRead, spared: number) {
  const reason =
    `this version deletes nothing, because the key of ${counted(unkeyed?.count ?? 0, 'row')} in error cannot be read. ` +
    `It lacks ${counted(spared, 'loaded record')}`;
  return { stage: 'transform' as const, reason, line: unkeyed?.line };
}

async function keepAsLoaded(
  work: FeedWork,
  at: Timestamp,
  { records, memory }: RecordsRead,
  keptRecords: number,
  files: Awaited<ReturnType<Comparison['write']>>['files'],
): Promise<Loaded> {
  const { settings } = work;
  const [indexKey, keptKey] = await Promise.all([
    work.keep('index.parquet', files.index),
    keptRecords > 0 ? work.keep('kept.jsonl', files.kept) : undefined,
  ]);
  return {
    at,
    versionRecords: records,
    keptRecords,
    indexKey,
    keptKey,
    memory,
    keyedBy: keyedBy(settings),
    target: targetIdentity(settings),
  };
}

async function finishUnreadable(work: FeedWork, at: Timestamp, failure: Failure): Promise<void> {
  const line = Number(/: line (\d+): /.exec(failure.message)?.[1]) || undefined;
  await work.store.create(
    resultKey(work.feed, at, 'error'),
    errorFile({ stage: 'transform', reason: failure.message, line }),
  );
  await work.finish({ at, kind: 'version', ...NO_COUNTS, errors: 1, failure }, undefined, hasNoPlan);
}
