import { SCHEDULE } from '../../domain/events.js';
import { formatBytes } from '../../domain/text.js';
import type { Arrival, Version } from '../../jobs/past/version-reports.js';
import { href } from '../address.js';
import { withQuery } from '../api.js';
import { Actions, DownloadStage } from '../components/action.js';
import { Badge, Failure, Time, type Tone } from '../components/labels.js';
import { Card, Empty, Facts, Loaded } from '../components/layout.js';
import { exactly, number, whoIs, withoutCommands } from '../format.js';
import { useFeed } from '../status.js';
import { useRead } from '../use-read.js';

const STATES: Record<Version['state'], [Tone, label: string, meaning: string]> = {
  loaded: ['good', 'Loaded', ''],
  partly_loaded: ['warn', 'Partly loaded', 'Some of its rows were not loaded.'],
  held: ['warn', 'Held', 'A guard held this version, so it was not loaded.'],
  unreadable: ['bad', 'Unreadable', 'This version was not loaded, and has no records.'],
  late: ['warn', 'Late', 'A newer file had come before it, so it was not loaded.'],
  skipped: ['idle', 'Skipped', 'It held up later versions, until it was dismissed or a corrected file came.'],
  waiting: ['busy', 'Waiting', 'It has yet to be loaded.'],
  failing: ['bad', 'Failing', 'The last try to load it failed.'],
  stored: ['idle', 'Stored only', 'Only the file itself is stored. It has no records.'],
  processed: ['idle', 'No change', 'It was unchanged or late. Release 0.1.0 did not record which.'],
};

/** How many of the newest versions are searched for a replay of an earlier one. */
const REPLAYS_WITHIN = 100;

const ORIGINS = { pull: 'Pulled', ingest: 'Ingested', replay: 'Replay', copy: 'Copied from a sibling feed' };

export function VersionState({ state }: Pick<Version, 'state'>) {
  const [tone, label] = STATES[state];
  return <Badge tone={tone}>{label}</Badge>;
}

export function Origin({ feed, arrival: { origin, replay_of, by } }: { feed: string; arrival: Arrival }) {
  if (!origin && !replay_of) return <span class="quiet">Not recorded</span>;
  return (
    <span>
      {replay_of ? (
        <>
          <Badge tone="busy">Replay</Badge> of <VersionLink feed={feed} at={replay_of} />
        </>
      ) : (
        ORIGINS[origin!]
      )}
      {by && (by === SCHEDULE ? ' on schedule' : ` by ${whoIs(by, true)}`)}
    </span>
  );
}

export const VersionLink = ({ feed, at }: { feed: string; at: string }) => (
  <a href={href('version', { feed, at })}>
    <Time at={at} exact />
  </a>
);

export function VersionFacts({ feed, at }: { feed: string; at: string }) {
  const outcome = useFeed(feed)?.outcomes.find((one) => one.at === at);
  const reading = useRead<Version[]>(withQuery('history', { feed, at, limit: 1 }));
  // The route gives the version before, if there is none of this time.
  const version = reading.data?.find((one) => Date.parse(one.at) === Date.parse(at));
  const subject = outcome?.kind === 'retry' ? 'Retry' : outcome?.kind === 'pull' ? 'Failed pull' : 'Version';
  const noFile =
    'No received file has this time. It may be the time of a retry or a failed pull, or of a removed version.';
  return (
    <Card title={`${subject} of ${exactly(at)}`} tools={version && <VersionState state={version.state} />}>
      {subject === 'Version' ? (
        <Loaded reading={reading} notFound={noFile}>
          {() => (version ? <Details feed={feed} version={version} /> : <Empty>{noFile}</Empty>)}
        </Loaded>
      ) : (
        outcome?.failure && <Failure failure={outcome.failure} />
      )}
      {outcome?.left_out && <p class="toned warn">The table has no column for: {outcome.left_out.join(', ')}</p>}
    </Card>
  );
}

/** What became of a version that was not loaded in its turn. */
function Afterwards({ feed, version: { at, replay_of: original = at } }: { feed: string; version: Version }) {
  const later = useRead<Version[]>(withQuery('history', { feed, limit: REPLAYS_WITHIN })).data;
  const replay = later?.findLast((one) => one.replay_of === original && one.at > at);
  if (!replay) return <>This was a problem then, and is none now</>;
  return (
    <>
      This file was taken again at <VersionLink feed={feed} at={replay.at} /> <VersionState state={replay.state} />
    </>
  );
}

function Details({ feed, version }: { feed: string; version: Version }) {
  const { at, name, size, sha256, modified, state, failure, counts, stages } = version;
  const [tone, , meaning] = STATES[state];
  const { held, waiting, failing, gaps } = useFeed(feed) ?? {};
  const isAmongProblems = [held, waiting, failing].some((problem) => problem?.at === at);
  const isSettled = failure && gaps && !isAmongProblems && !gaps.some((gap) => gap.at === at);
  const message = failure?.message ?? meaning;
  const facts = {
    File: name,
    Size: formatBytes(size),
    Origin: <Origin feed={feed} arrival={version} />,
    'Modified at the partner': modified && <Time at={modified} exact />,
    Records: counts?.records !== undefined && number(counts.records),
    'SHA-256': sha256,
  };
  return (
    <>
      {failure && !isAmongProblems ? (
        <Failure
          tone={isSettled ? 'idle' : tone}
          title={isSettled && state !== 'partly_loaded' && <Afterwards feed={feed} version={version} />}
          failure={{ type: failure.type, message: isSettled ? withoutCommands(message) : message }}
        />
      ) : (
        meaning && <p class="quiet">{meaning}</p>
      )}
      <Facts facts={facts} />
      <Actions>
        <DownloadStage label="Download the file" feed={feed} at={at} stage="raw" name={name} />
        {stages.includes('json') && <DownloadStage label="Download all records" feed={feed} at={at} stage="json" />}
      </Actions>
    </>
  );
}
