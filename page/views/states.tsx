import type { FeedReport, FirehoseReport, Problem, SourceStatus } from '../../jobs/status/schema.js';
import { Badge, type Tone } from '../components/labels.js';
import { problemsOf, useStatus } from '../status.js';

type State = [Tone, string];

interface StateProps extends Pick<Problem, 'about' | 'subject'> {
  /** What it is doing now. It is shown even beside a problem. */
  activity?: State;
  /** It is shown if there is nothing else to say. */
  otherwise: State;
}

function States({ about, subject, activity, otherwise }: StateProps) {
  const status = useStatus();
  const [problem] = problemsOf(status, about, subject);
  const isRetried = status.retrying.some((one) => one.about === about && one.subject === subject);
  const states: State[] = problem ? [['bad', problem.title]] : [];
  if (isRetried && (!problem || activity)) states.push(['warn', 'Retrying']);
  else if (activity) states.push(activity);
  return (
    <span class="row">
      {(states.length > 0 ? states : [otherwise]).map(([tone, text]) => (
        <Badge tone={tone}>{text}</Badge>
      ))}
    </span>
  );
}

const OK: State = ['good', 'OK'];
const UNUSED: State = ['idle', 'Nothing yet'];

function restOf({ last_run: run, last_version, schedule }: SourceStatus): State {
  if (schedule?.state === 'paused') return ['warn', 'Paused'];
  if (run?.failure) return ['idle', 'Cancelled'];
  return run || last_version ? OK : UNUSED;
}

export const SourceState = ({ source }: { source: SourceStatus }) => (
  <States
    about="source"
    subject={source.name}
    activity={source.running && ['busy', 'Running']}
    otherwise={restOf(source)}
  />
);

export const FeedState = ({ feed: { name, pending, loaded } }: { feed: FeedReport }) => (
  <States about="feed" subject={name} otherwise={pending > 0 ? ['busy', `${pending} pending`] : loaded ? OK : UNUSED} />
);

export const FirehoseState = ({ firehose: { id, deleted, backlog } }: { firehose: FirehoseReport }) => (
  <States
    about="firehose"
    subject={id}
    otherwise={deleted ? ['idle', 'Deleted, finishing'] : backlog.oldest ? ['busy', 'Sending'] : OK}
  />
);
