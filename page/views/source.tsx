import { formatBytes } from '../../domain/text.js';
import type { SourceStatus } from '../../jobs/status/schema.js';
import { href, useAddress } from '../address.js';
import { TemporalLink, Time } from '../components/labels.js';
import { Card, Facts, Heading } from '../components/layout.js';
import { Tabs } from '../components/navigation.js';
import { amount, number } from '../format.js';
import { useSource, useStatus } from '../status.js';
import { Activity } from './activity.js';
import { Problems } from './problems.js';
import { PauseOrResume, RunOrCancel } from './source-actions.js';
import { SourceFiles } from './source-files.js';
import { SourceState } from './states.js';

interface Props {
  source: SourceStatus;
}

export const SOURCE_KINDS = { sftp: 'SFTP', ftp: 'FTP', s3: 'S3', folder: 'Folder', url: 'HTTP', ingest: 'Ingested' };

export function LastRun({ source: { running, last_run: run } }: Props) {
  const progress = running?.total_files ? `${running.files} of ${amount(running.total_files, 'file')}` : 'connecting';
  const result =
    run &&
    (run.failure?.type ?? `${amount(run.files, 'file')}, ${formatBytes(run.bytes)}, ${number(run.versions)} new`);
  return (
    <>
      <Time at={(running ?? run)?.started} />
      <small>{running ? (running.attempt ? `attempt ${running.attempt}: ${progress}` : 'waiting') : result}</small>
    </>
  );
}

export const LastFile = ({ source: { last_version, expected_by } }: Props) => (
  <>
    <Time at={last_version} />
    {expected_by && (
      <small>
        next due <Time at={expected_by} />
      </small>
    )}
  </>
);

export const NextRun = ({ source: { schedule } }: Props) => (
  <>
    {schedule && schedule.state !== 'active' ? schedule.state : <Time at={schedule?.next} />}
    <small>{schedule?.when}</small>
  </>
);

export const SourceActions = ({ source }: Props) => (
  <>
    <TemporalLink url={(source.running ?? source.last_run)?.url} />
    <PauseOrResume source={source} />
    <RunOrCancel source={source} />
  </>
);

export function SourceView({ name }: { name: string }) {
  const source = useSource(name);
  const feeds = useStatus().feeds.filter((feed) => feed.source === name);
  const isActivity = useAddress().params.tab === 'activity';
  const feedLinks = feeds.map((feed) => (
    <div key={feed.name}>
      <a href={href('feed', { feed: feed.name })}>{feed.name}</a>
    </div>
  ));
  return (
    <>
      <Heading
        kind={source ? `Source · ${SOURCE_KINDS[source.kind]}` : 'Source · not declared'}
        title={name}
        badge={source && <SourceState source={source} />}
      >
        {source && <SourceActions source={source} />}
      </Heading>
      <Problems about="source" subject={name} />
      {source && (
        <Card>
          <Facts
            facts={{
              'Last run': <LastRun source={source} />,
              'Last new file': <LastFile source={source} />,
              'Next run': <NextRun source={source} />,
              Feeds: feeds.length > 0 && feedLinks,
            }}
          />
        </Card>
      )}
      <Tabs
        label="Source"
        tabs={[
          { label: 'Files', href: href('source', { source: name }), isCurrent: !isActivity },
          { label: 'Activity', href: href('source', { source: name, tab: 'activity' }), isCurrent: isActivity },
        ]}
      />
      {isActivity ? <Activity source={name} /> : <SourceFiles source={name} />}
    </>
  );
}
