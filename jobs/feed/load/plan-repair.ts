import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { QuaysideError } from '../../../domain/failures.js';
import { compare, openBaseline, writeChanges } from '../../../formats/diff/compare.js';
import { requireNotAppended } from '../appended-files.js';
import type { FeedWork } from '../feed-work.js';
import { doubtsAbout, recordsTaken, type Loaded } from '../state.js';
import { firehoseForVersions, keyedBy, lookAtTarget, targetIdentity } from '../target.js';
import { checkTarget, type TargetCheck } from './check-target.js';
import { fetchDoubted, fetchLoaded, wholeBaseline } from './fetch-baseline.js';
import { commitPlan, doubtsAfter, noteInLine } from './plan-load.js';
import { planReload } from './plan-reload.js';
import { resendLoaded } from './send-version.js';

/**
 * Plans a load that makes the target match what was loaded. It sends the refused records, the doubted records, or all
 * records. There is no version, so the result files get a new timestamp.
 */
export async function planRepair(work: FeedWork, loaded: Loaded): Promise<void> {
  const { feed, settings, journal } = work;
  if (!settings.load) return noteInLine(work);
  const look = await lookAtTarget(settings, loaded.memory.names);
  const check = await checkTarget(work, loaded, look);
  const target = targetIdentity(settings);
  const isWhole = !check.resend && doubtsAbout(journal.state, target).length === 0;
  const next = { ...loaded, reloadNumber: check.reloadNumber, seenBy: work.seen(look).seenBy };
  if (isWhole && !loaded.refused) return noteInLine(work, next);
  if (firehoseForVersions(settings)) return resendLoaded(work, loaded, next, check);
  if (work.readSettings.append && !isWhole) return planReload(work, loaded, next, look);
  if (!work.readSettings.append) requireNotAppended(feed, loaded);
  if (loaded.keyedBy !== keyedBy(work.readSettings))
    throw new QuaysideError(
      'LoadRefused',
      `The target lacks records that were read by another \`key\`. Run \`quayside replay ${feed}\` to read them with the current \`key\`.`,
    );
  if (!isWhole || !loaded.refused) return planComparison(work, { ...next, target }, loaded, check);
  const { changesKey, count: changes } = loaded.refused;
  await commitPlan(work, { at: await work.takeTimestamp(), kind: 'retry', changesKey, changes, next });
}

/** Compares the baseline with a version that has no records and deletes none. */
async function planComparison(work: FeedWork, next: Loaded, loaded: Loaded, { resend }: TargetCheck): Promise<void> {
  const { folder, run, readSettings: settings } = work;
  const none = join(folder, 'none');
  await writeFile(none, '');
  const read = { files: { records: none, index: none, errors: none, badKeys: none }, unkeyed: undefined, detected: {} };
  const top = await fetchLoaded(work, loaded);
  const doubted = await fetchDoubted(work, doubtsAbout(work.journal.state, next.target));
  const baseline = await wholeBaseline(work, loaded, top);
  const request = { read, baseline, doubted, settings, keepsAll: true, resend, folder };
  await openBaseline(run, baseline);
  const { count: changes, files } = await writeChanges(run, request, await compare(run, request));
  const doubts = await doubtsAfter(work, loaded, baseline);
  const mended = { ...next, ignored: settings.ignore, refused: undefined };
  if (changes === 0) return noteInLine(work, mended, doubts);
  const [at, changesKey] = await Promise.all([work.takeTimestamp(), work.keep('changes.tsv', files.changes)]);
  const survivors = resend === 'created' ? 0 : recordsTaken(loaded);
  await commitPlan(
    work,
    { at, kind: 'retry', changesKey, changes, survivors, resend, next: mended, conclusion: { doubts } },
    true,
  );
}
