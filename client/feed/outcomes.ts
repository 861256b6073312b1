import type { FeedOutcome } from '../../adapters/feed/follow.js';
import { QuaysideError } from '../../domain/failures.js';
import { counted } from '../../domain/quantities.js';

/** Failures other than refused records are left to `requireSuccess`. */
export function outcomeLines(outcomes: FeedOutcome[]): string[] {
  return outcomes.map(
    ({ feed, at, kind, superseded, failure, records, created, updated, deleted, errors, refused }) => {
      if (failure && refused === 0) return `${feed} ${at}: not loaded (${failure.type})`;
      const subject = kind === 'retry' ? 'refused records tried again' : counted(records, 'record');
      const changes = superseded
        ? 'kept in history only'
        : `${created} created, ${updated} updated, ${deleted} deleted`;
      return `${feed} ${at}: ${subject}, ${changes}, ${counted(errors, 'error')}`;
    },
  );
}

/** Throws the first failure, with the messages of all. */
export function requireSuccess(outcomes: FeedOutcome[]): void {
  const failures = outcomes.flatMap(({ feed, failure }) => (failure ? [{ ...failure, feed }] : []));
  if (failures[0])
    throw new QuaysideError(failures[0].type, failures.map(({ feed, message }) => `${feed}: ${message}`).join('\n'));
}
