import { QuaysideError, type Failure } from '../../domain/failures.js';
import { failedOutcomes } from '../../domain/outcome.js';
import { counted, quotedList } from '../../domain/text.js';
import type { FeedOutcome } from '../../jobs/feed/follow.js';

/** The failures' messages are left to `requireSuccess`. */
export const outcomeLines = (outcomes: FeedOutcome[]): string[] =>
  outcomes.map((outcome) => `${outcome.feed} ${outcome.at}: ${summaryOf(outcome)}`);

function summaryOf(outcome: FeedOutcome): string {
  const { kind, superseded, skipped, failure, records, created, updated, deleted, errors, refused } = outcome;
  const { outdated, left_out: leftOut, sent } = outcome;
  if (failure?.type === 'PartlyLoaded' && records === 0) return 'loaded in part, as before';
  if (failure && failure.type !== 'PartlyLoaded' && refused === 0)
    return `${skipped ? 'passed over' : 'not loaded'} (${failure.type})`;
  if (kind === 'retry' && sent !== undefined)
    return `${counted(records, 'record')} of the last version, ${fateOfFile(outcome)}`;
  return [
    kind === 'retry' ? 'records tried again' : counted(records, 'record'),
    superseded
      ? sent
        ? 'older than the newest version'
        : 'kept in history only'
      : `${created} created, ${updated} updated, ${deleted} deleted`,
    ...(refused > 0 && !failure
      ? [counted(errors - refused, 'error'), `${refused} refused at first`]
      : [counted(errors, 'error')]),
    ...(outdated ? [`${outdated} left as a newer file set them`] : []),
    ...(sent === undefined ? [] : [fateOfFile(outcome)]),
    ...(leftOut ? [`no column for ${quotedList(leftOut)}`] : []),
  ].join(', ');
}

/** Under `records: all`. A command does not wait for the delivery. */
function fateOfFile({ sent, records }: FeedOutcome): string {
  if (sent) return "put in the firehose's outbox (`quayside firehose list` shows whether it still waits there)";
  return records > 0
    ? 'not sent again without --reload'
    : 'no file sent (an empty version is sent once, and only with `when_empty: send`)';
}

/** `failures` are those of the firehoses that files were forwarded to. */
export function requireDelivered(failures: Failure[]): void {
  if (failures[0]) throw new QuaysideError(failures[0].type, failures.map(({ message }) => message).join('\n'));
}

/** Throws the first failure, with the messages of all. */
export function requireSuccess(outcomes: FeedOutcome[]): void {
  const failed = failedOutcomes(outcomes);
  if (failed[0])
    throw new QuaysideError(
      failed[0].failure.type,
      failed.map(({ feed, failure }) => `${feed}: ${failure.message}`).join('\n'),
    );
}
