import type { FeedReport, FirehoseReport, Problem, SourceStatus } from '../../jobs/status/schema.js';
import { Badge, type Tone } from '../components/labels.js';
import { problemsOf, useStatus } from '../status.js';

type State = [Tone, string];

function sourceState({ running, last_run: run, last_version, schedule }: SourceStatus, problem?: Problem): State {
  if (running) return ['busy', 'Running'];
  if (problem) return ['bad', problem.title];
  if (schedule?.state === 'paused') return ['warn', 'Paused'];
  if (run?.failure) return ['idle', 'Cancelled'];
  return run || last_version ? ['good', 'OK'] : ['idle', 'Nothing yet'];
}

function feedState({ pending, failing, loaded }: FeedReport, problem?: Problem): State {
  if (problem) return ['bad', problem.title];
  if (failing) return ['warn', 'Retrying'];
  if (pending > 0) return ['busy', `${pending} pending`];
  return loaded ? ['good', 'OK'] : ['idle', 'Nothing yet'];
}

function firehoseState({ state, deleted, backlog }: FirehoseReport, problem?: Problem): State {
  if (problem) return ['bad', problem.title];
  if (state === 'retrying') return ['warn', 'Retrying'];
  if (deleted) return ['idle', 'Deleted, finishing'];
  return backlog.oldest ? ['busy', 'Sending'] : ['good', 'OK'];
}

const badge = ([tone, text]: State) => <Badge tone={tone}>{text}</Badge>;

export const SourceState = ({ source }: { source: SourceStatus }) =>
  badge(sourceState(source, problemsOf(useStatus(), 'source', source.name)[0]));

export const FeedState = ({ feed }: { feed: FeedReport }) =>
  badge(feedState(feed, problemsOf(useStatus(), 'feed', feed.name)[0]));

export const FirehoseState = ({ firehose }: { firehose: FirehoseReport }) =>
  badge(firehoseState(firehose, problemsOf(useStatus(), 'firehose', firehose.id)[0]));
