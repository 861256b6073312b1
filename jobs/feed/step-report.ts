import type { Timestamp } from '../../domain/layout.js';
import { failedOutcomes, type Counts } from '../../domain/outcome.js';
import { withoutRows, type StepFailure } from '../../domain/workflow-steps.js';
import type { FeedWork } from './feed-work.js';
import { outcomesFromNow } from './follow.js';
import type { Block } from './state.js';

export interface FinishedLoad extends Counts {
  at: Timestamp;
  file?: string;
  /** The type of its failure. */
  failure?: string;
}

/** What one step of a feed did, for the workflow's history. */
export interface StepReport {
  finished: FinishedLoad[];
  failure?: StepFailure;
}

export const failureOfBlock = (feed: string, { at, file, failure }: Block): StepFailure =>
  withoutRows(`${feed}: later versions wait, because ${file?.name ?? 'the version'} of ${at} is not loaded`, failure);

/** Runs the step, and reads what it did from the feed's journal. */
export async function reportOnStep({ feed, journal }: FeedWork, step: () => Promise<void>): Promise<StepReport> {
  const before = { ...journal.state };
  await step();
  const { outcomes: all, loaded, gaps, setback, block } = journal.state;
  const outcomes = all.filter(({ kind }) => kind !== 'pull').filter(outcomesFromNow(before));
  const fileOf = (at: Timestamp) =>
    [loaded, before.block, ...gaps].find((one) => one?.at === at)?.file?.name ??
    loaded?.added?.batches.find(({ until }) => until === at)?.name;
  const finished = outcomes.map(({ at, records, created, updated, deleted, errors, refused, failure }) => {
    return { at, file: fileOf(at), records, created, updated, deleted, errors, refused, failure: failure?.type };
  });

  if (setback && setback.retryAtMs !== before.setback?.retryAtMs) {
    const { at, attempts, isStopped, failure } = setback;
    const what = `${feed}: the load of ${at} ${isStopped ? 'stopped' : 'failed'} on attempt ${attempts}`;
    return { finished, failure: withoutRows(what, failure) };
  }
  if (block && block !== before.block && !block.decision) return { finished, failure: failureOfBlock(feed, block) };
  const [failed] = failedOutcomes(outcomes);
  const what = failed && `${feed}: ${fileOf(failed.at) ?? 'the version'} of ${failed.at} is not loaded in full`;
  return { finished, failure: what ? withoutRows(what, failed.failure) : undefined };
}
