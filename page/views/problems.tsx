import type { Problem } from '../../jobs/status/schema.js';
import { href } from '../address.js';
import { Failure, TemporalLink } from '../components/labels.js';
import { problemsOf, useFeed, useFirehose, useSource, useStatus } from '../status.js';
import { Dismiss, LoadAnyway, Reload, RetryLoad } from './feed-actions.js';
import { RetryDelivery } from './firehose-actions.js';
import { RunOrCancel } from './source-actions.js';

export function hrefOf(about: Problem['about'], subject: string): string | undefined {
  if (about === 'source') return href('source', { source: subject });
  if (about === 'feed') return href('feed', { feed: subject });
  return about === 'firehose' ? href('firehose', { id: subject }) : undefined;
}

/** A problem with its remedies. `isNamed` adds its subject, as a link. */
export function ProblemCard({ problem, isNamed }: { problem: Problem; isNamed?: boolean }) {
  const { about, subject, label, title, message } = problem;
  const heading = (
    <>
      <span class="toned">{title}</span>
      {isNamed && about !== 'system' && (
        <>
          {' · '}
          <a href={hrefOf(about, subject)}>{label}</a>
        </>
      )}
    </>
  );
  return (
    <Failure title={heading} failure={{ message }}>
      {about === 'source' && <SourceRemedies {...problem} />}
      {about === 'feed' && <FeedRemedies {...problem} />}
      {about === 'firehose' && <FirehoseRemedies {...problem} />}
    </Failure>
  );
}

/** The problems of one source, feed or firehose. */
export const Problems = ({ about, subject }: Pick<Problem, 'about' | 'subject'>) => (
  <div id="problems">
    {problemsOf(useStatus(), about, subject).map((problem) => (
      <ProblemCard key={problem.kind} problem={problem} />
    ))}
  </div>
);

function SourceRemedies({ kind, subject }: Problem) {
  const source = useSource(subject);
  if (!source) return null;
  return (
    <>
      {kind === 'run_failed' && <TemporalLink url={source.last_run?.url} />}
      <RunOrCancel source={source} label={kind === 'run_failed' ? 'Run again' : 'Run now'} />
    </>
  );
}

function FeedRemedies({ kind, subject }: Problem) {
  const feed = useFeed(subject);
  if (!feed) return null;
  const at = kind === 'load_held' ? feed.held?.at : (feed.failing ?? feed.waiting ?? feed.gaps.at(-1))?.at;
  return (
    <>
      <a class="button" href={at ? href('version', { feed: subject, at }) : href('feed', { feed: subject })}>
        Details
      </a>
      {kind === 'load_held' && <LoadAnyway feed={feed} />}
      {kind === 'target_behind' && <Reload feed={feed} />}
      {(kind === 'load_failed' || kind === 'load_incomplete') && <RetryLoad feed={feed} />}
      {kind !== 'target_behind' && kind !== 'table_shared' && <Dismiss feed={feed} />}
    </>
  );
}

function FirehoseRemedies({ kind, subject }: Problem) {
  const firehose = useFirehose(subject);
  return firehose && (kind !== 'files_held' || firehose.set_aside_count > 0) ? (
    <RetryDelivery firehose={firehose} />
  ) : null;
}
