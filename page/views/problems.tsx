import { causesOf, type FeedCause } from '../../jobs/status/problems.js';
import type { Problem, Retry, Status } from '../../jobs/status/schema.js';
import { href, useAddress } from '../address.js';
import { Failure, TemporalLink, type Tries } from '../components/labels.js';
import { ViewLink } from '../components/navigation.js';
import { exactly } from '../format.js';
import { useFeed, useFirehose, useMay, useSource, useStatus } from '../status.js';
import { Dismiss, LoadAnyway, Reload, RetryLoad } from './feed-actions.js';
import { RetryDelivery } from './firehose-actions.js';
import { RunOrCancel } from './source-actions.js';

type Subject = Pick<Problem, 'about' | 'subject'>;

/** What one card tells of: a problem, or work that is retried and is no problem yet. */
export interface Finding extends Subject, Pick<Problem, 'label' | 'title' | 'message'> {
  /** For work that is retried, the problem that it would become. */
  kind: Problem['kind'];
  isProblem: boolean;
  tries?: Tries;
}

const RETRIES: Record<Retry['work'], Pick<Problem, 'kind' | 'title'>> = {
  pull: { kind: 'source_waiting', title: 'Pull is retried' },
  load: { kind: 'load_failed', title: 'Load is retried' },
  delivery: { kind: 'firehose_lagging', title: 'Delivery is retried' },
  input: { kind: 'input_failing', title: 'Input is retried' },
};

/** Problems come first. */
export function findingsOf(status: Status): Finding[] {
  const findings: Finding[] = status.problems.map((one) => ({ ...one, isProblem: true, tries: triesOf(one, status) }));
  for (const { work, failure, attempt, max_attempts, since, next_try, ...subject } of status.retrying) {
    const tries = { attempt, attempts: max_attempts, since, nextTry: next_try ?? status.at };
    const cause = `${failure.type}: ${failure.message}`;
    const own = findings.find(({ kind, subject: name }) => kind === RETRIES[work].kind && name === subject.subject);
    if (!own) findings.push({ ...subject, ...RETRIES[work], message: cause, isProblem: false, tries });
    else
      Object.assign(own, {
        tries,
        message: own.message.includes(failure.message) ? own.message : `${own.message} ${cause}`,
      });
  }
  return findings;
}

/** For the failures that are not retried by themselves. */
function triesOf({ kind, subject }: Problem, { at, sources, firehoses }: Status): Tries | undefined {
  const source = kind === 'run_failed' && sources.find(({ name }) => name === subject);
  if (source) {
    const { running, schedule, failed_run, last_run } = source;
    const planned = schedule?.state === 'active' ? schedule.next : schedule?.state === 'unknown' ? undefined : null;
    return { attempt: (failed_run ?? last_run)?.attempts, nextTry: running ? at : planned };
  }
  const firehose = kind === 'firehose_parked' && firehoses.find(({ id }) => id === subject);
  if (!firehose || firehose.state !== 'parked') return undefined;
  return {
    attempt: firehose.problem?.attempts,
    since: firehose.problem?.since,
    nextTry: firehose.problem?.next_try ?? null,
  };
}

export function hrefOf(about: string | undefined, subject: string): string | undefined {
  if (about === 'source') return href('source', { source: subject });
  if (about === 'feed') return href('feed', { feed: subject });
  return about === 'firehose' ? href('firehose', { id: subject }) : undefined;
}

/** A card for each, with its remedies. With `areNamed`, each also links to its subject. */
export const FindingCards = ({ findings, areNamed }: { findings: Finding[]; areNamed?: boolean }) => (
  <div id="problems">
    {findings.map((finding) => {
      const { kind, about, subject, label, title, message, isProblem, tries } = finding;
      const heading = (
        <>
          <span class="toned">{title}</span>
          {areNamed && about !== 'system' && (
            <>
              {' · '}
              <a href={hrefOf(about, subject)}>{label}</a>
            </>
          )}
        </>
      );
      return (
        <Failure
          key={`${kind} ${subject}`}
          tone={isProblem ? 'bad' : 'warn'}
          title={heading}
          subtitle={<WhichVersion {...finding} />}
          failure={{ message }}
          {...tries}
        >
          {about === 'source' && <SourceRemedies {...finding} />}
          {about === 'feed' && <FeedRemedies {...finding} />}
          {about === 'firehose' && <FirehoseRemedies {...finding} />}
        </Failure>
      );
    })}
  </div>
);

/** The problems that stop all work, wherever one is looking. */
export const stopsAll = ({ kind }: Pick<Problem, 'kind'>): boolean =>
  kind === 'store_unwritable' || kind === 'temporal_down' || kind === 'no_worker';

/** What is wrong with one source, feed or firehose. */
export const Problems = ({ about, subject }: Subject) => (
  <FindingCards
    findings={findingsOf(useStatus()).filter(
      (one) => stopsAll(one) || (one.about === about && one.subject === subject),
    )}
  />
);

function SourceRemedies({ kind, subject }: Finding) {
  const source = useSource(subject);
  if (!source) return null;
  const run = kind === 'run_failed' ? (source.failed_run ?? source.last_run) : source.running;
  return (
    <>
      <TemporalLink url={run?.url} />
      <RunOrCancel source={source} label={kind === 'run_failed' ? 'Run again' : 'Run now'} />
    </>
  );
}

/** The version that a feed's card tells of, if it tells of one. */
function useVersionOf({ kind, about, subject, isProblem }: Finding): Pick<FeedCause, 'at' | 'file' | 'isGap'> {
  const [feed, { at }] = [useFeed(subject), useStatus()];
  if (!feed || about !== 'feed' || kind === 'target_behind') return {};
  return (isProblem ? causesOf(feed, Date.parse(at)).find((cause) => cause.kind === kind) : feed.failing) ?? {};
}

function WhichVersion(finding: Finding) {
  const { at, file } = useVersionOf(finding);
  return at ? <small>{`${file ?? 'The version'} of ${exactly(at)}`}</small> : null;
}

function FeedRemedies(finding: Finding) {
  const { kind, subject } = finding;
  const [feed, version, mayOperate] = [useFeed(subject), useVersionOf(finding), useMay('operate')];
  const { view, params } = useAddress();
  if (!feed) return null;
  const isOfTable = kind === 'target_behind' || kind === 'table_shared';
  const failed = feed.outcomes.findLast((outcome) => outcome.kind !== 'pull' && outcome.failure);
  const at = isOfTable ? undefined : (version.at ?? failed?.at);
  const details = (
    <ViewLink label="Details" to={at ? href('version', { feed: subject, at }) : href('feed', { feed: subject })} />
  );
  // Above another version, a button would seem to be for that one.
  if (view === 'version' && at && params.at !== at) return details;
  return (
    <>
      {details}
      {kind === 'load_held' && <LoadAnyway feed={feed} />}
      {kind === 'target_behind' && <Reload feed={feed} />}
      {(kind === 'load_failed' || kind === 'load_incomplete') && (
        <RetryLoad feed={feed} gapAt={version.isGap && version.at} />
      )}
      {!isOfTable && <Dismiss feed={feed} />}
      {!mayOperate && <small>To act on this, ask someone who may operate.</small>}
    </>
  );
}

function FirehoseRemedies({ kind, subject }: Finding) {
  const firehose = useFirehose(subject);
  if (!firehose) return null;
  return (
    <>
      <ViewLink label="Files" to={href('firehose', { id: subject })} />
      {(kind !== 'files_held' || firehose.set_aside_count > 0) && <RetryDelivery firehose={firehose} />}
    </>
  );
}
