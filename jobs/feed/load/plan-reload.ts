import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { TableLook } from '../../../connectors/contracts/target.js';
import { QuaysideError, type Failure } from '../../../domain/failures.js';
import { NO_COUNTS } from '../../../domain/outcome.js';
import { counted, quotedList } from '../../../domain/text.js';
import type { Baseline } from '../../../formats/diff/baseline.js';
import { batchPrefix, kindOf, parseChange } from '../../../formats/diff/change.js';
import { fileLines } from '../../../formats/line-cursor.js';
import { appendedBatches } from '../appended-files.js';
import type { FeedReader } from '../feed-reader.js';
import type { FeedWork } from '../feed-work.js';
import { doubtsAbout, dueReload, hasNoPlan, isSameTarget, type Batch, type Loaded } from '../state.js';
import { tableOf, targetIdentity } from '../target.js';
import { otherFeedsOfTable, whyUntraceable } from './check-target.js';
import { appendTo } from './fetch-baseline.js';
import { commitPlan, doubtsAfter, noteInLine } from './plan-load.js';

/** Plans a load that sends every file of an `append` feed again. A table first loses the rows that it has of those files. */
export async function planReload(
  work: FeedWork,
  loaded: Loaded,
  next: Loaded,
  look: TableLook | undefined,
): Promise<void> {
  const { folder } = work;
  const obstacle = await whyRowsWouldDouble(work, look, loaded);
  if (obstacle && isOnlyAsked(work, loaded)) {
    // Nothing is known to be wrong with the table, so the feed goes on.
    const outcome = { at: await work.takeTimestamp(), kind: 'retry', ...NO_COUNTS, failure: obstacle } as const;
    return work.finish([outcome], { loaded: next }, hasNoPlan);
  }
  if (obstacle) throw new QuaysideError(obstacle.type, obstacle.message);

  const all = (await appendedBatches(work.services.store, work.feed, loaded)).filter(({ records }) => records > 0);
  const expired = new Set<Batch>();
  for (const batch of all) if (!(await work.store.stat(batch.recordsKey))) expired.add(batch);
  const expiredNames = new Set([...expired].map(({ name }) => name));
  // The rows of one name can only be removed together.
  const batches = all.filter((batch) =>
    look?.state === 'filled' ? !expiredNames.has(batch.name) : !expired.has(batch),
  );

  const path = join(folder, 'reload.tsv');
  const deletions = await refusedDeletions(work, loaded);
  await writeFile(path, deletions.map((line) => `${line}\n`).join(''));
  const samples: string[] = [];
  for (const batch of batches) samples.push(await addCreations(work, batch, path));
  const changes = batches.reduce((sum, { records }) => sum + records, deletions.length);
  const at = await work.takeTimestamp();
  const gap =
    expired.size > 0 ? { at, failure: notReloaded(work.feed, [...expiredNames]), isLasting: true } : undefined;
  const conclusion = { gap, doubts: await doubtsAfter(work, loaded) };
  const mended = { ...next, target: targetIdentity(work.settings), refused: undefined };
  if (changes === 0 && !gap) return noteInLine(work, mended, conclusion.doubts);
  // A key finds each row again, and other tables may refer to the rows.
  const clearKey =
    work.readSettings.key?.length && isOnlyAsked(work, loaded) ? undefined : await keepSamples(work, samples);
  const changesKey = await work.keep('changes.tsv', path);
  const report = { records: changes - deletions.length };
  await commitPlan(
    work,
    {
      at,
      kind: 'retry',
      changesKey,
      changes,
      survivors: 0,
      resend: 'created',
      clearKey,
      next: mended,
      report,
      conclusion,
    },
    true,
  );
}

/** For a feed's first rows, if an abandoned load may have left some in the target. Resolves to a plan's `clearKey`. */
export async function removalOfDoubted(work: FeedWork, look: TableLook | undefined): Promise<string | undefined> {
  const obstacle = await whyRowsWouldDouble(work, look);
  if (obstacle) throw new QuaysideError(obstacle.type, obstacle.message);
  return keepSamples(work, []);
}

/** A batch's records, indexed by the feed's present key. Resolves to nothing if the bucket lacks them. */
export async function fetchBatch(work: FeedReader, { recordsKey }: Batch): Promise<Baseline | undefined> {
  const folder = join(work.folder, 'batch');
  await mkdir(folder, { recursive: true });
  const records = join(folder, 'stored.json');
  if (!(await work.store.getFile(recordsKey, records))) return undefined;
  return work.run('rekey', { records, refused: undefined, settings: work.readSettings, folder });
}

function isOnlyAsked({ journal: { state }, settings }: FeedWork, loaded: Loaded): boolean {
  const target = targetIdentity(settings);
  const isUndisturbed = isSameTarget(loaded.target, target) && doubtsAbout(state, target).length === 0;
  return isUndisturbed && dueReload(state) === 'asked' && !state.reload?.wasEmptied;
}

async function whyRowsWouldDouble(
  work: FeedWork,
  look: TableLook | undefined,
  loaded?: Loaded,
): Promise<Failure | undefined> {
  const { state } = work.journal;
  const hadTarget = Boolean(loaded?.target || state.doubts?.length);
  if (look?.state !== 'filled' || !hadTarget || work.readSettings.key?.length) return undefined;
  const untraceable = await whyUntraceable(work, look);
  if (!untraceable) return undefined;
  // The table was seen empty, so the rows that it has now are those of the other feeds.
  const isEmptied =
    dueReload(state) && state.reload?.wasEmptied && doubtsAbout(state, targetIdentity(work.settings)).length === 0;
  if (isEmptied && (await otherFeedsOfTable(work)).length > 0) return undefined;
  return {
    type: 'LoadRefused',
    message:
      `The feed's rows are to be sent again, and the table ${tableOf(work.settings)?.name} may already have some of them. ` +
      `${untraceable} Or else empty the table. Then run \`quayside replay ${work.feed} --reload\`.`,
  };
}

async function refusedDeletions(work: FeedWork, { refused }: Loaded): Promise<string[]> {
  if (!refused) return [];
  const lines = fileLines(await work.fetch(refused.changesKey, join(work.folder, 'refused.tsv')));
  return [...lines].filter((line) => kindOf(parseChange(line)) === 'deleted');
}

/** Adds the changes that create a batch's records to the file at `path`. Resolves to the first of them. */
async function addCreations(work: FeedWork, batch: Batch, path: string): Promise<string> {
  const baseline = await fetchBatch(work, batch);
  if (!baseline)
    throw new QuaysideError('Unexpected', `${batch.name} was removed from history while it was being reloaded.`);
  const changes = join(work.folder, 'creations.tsv');
  await work.run('listAsCreated', { ...baseline, keyPrefix: batchPrefix(batch), changes });
  await appendTo(path, changes);
  const [first = ''] = fileLines(changes);
  return first;
}

/** Stores one change of each file whose rows a table must lose, with those of the loads that were abandoned halfway. */
async function keepSamples(work: FeedWork, samples: string[]): Promise<string | undefined> {
  if (!tableOf(work.settings)) return undefined;
  const path = join(work.folder, 'samples.tsv');
  await writeFile(path, samples.map((line) => `${line}\n`).join(''));
  for (const { sampleKey } of doubtsAbout(work.journal.state, targetIdentity(work.settings)))
    if (sampleKey) await appendTo(path, await work.fetch(sampleKey, `${path}.doubt`));
  return work.keep('samples.tsv', path);
}

const notReloaded = (feed: string, names: string[]): Failure => ({
  type: 'PartlyLoaded',
  message:
    `The bucket lacks the rows of ${counted(names.length, 'file')} from history, so those were not sent again: ${quotedList(names)}. ` +
    `If the target needs them, restore them there yourself. Then run \`quayside dismiss ${feed}\`.`,
});
