import { href, useAddress } from '../address.js';
import { Chart, Legend } from '../components/chart.js';
import { TemporalLink } from '../components/labels.js';
import { Card, Heading } from '../components/layout.js';
import { Tabs } from '../components/navigation.js';
import { useFeed } from '../status.js';
import { Activity } from './activity.js';
import { Diff } from './diff.js';
import { FeedVersions } from './feed-versions.js';
import { HeldPreview } from './held-preview.js';
import { Problems } from './problems.js';
import { RecordSearch } from './record.js';
import { FeedState } from './states.js';
import { VersionChanges } from './version-changes.js';
import { VersionFacts } from './version-facts.js';

/** The frame of all the views of one feed. A feed that is not declared has versions alone. */
export function FeedView({ name }: { name: string }) {
  const feed = useFeed(name);
  const { view, params } = useAddress();
  const at = view === 'version' ? params.at : undefined;
  const tab = view === 'diff' || view === 'record' ? view : params.tab === 'activity' && !at ? 'activity' : 'versions';
  const source = feed?.source ?? name.split('/')[0]!;
  const tabs = [
    { label: 'Versions', href: href('feed', { feed: name }), isCurrent: tab === 'versions' },
    feed && { label: 'Find a record', href: href('record', { feed: name }), isCurrent: tab === 'record' },
    feed && { label: 'Compare', href: href('diff', { feed: name }), isCurrent: tab === 'diff' },
    { label: 'Activity', href: href('feed', { feed: name, tab: 'activity' }), isCurrent: tab === 'activity' },
  ];
  const kind = (
    <>
      {feed ? 'Feed' : 'Files'} of <a href={href('source', { source })}>{source}</a>
    </>
  );
  return (
    <>
      <Heading kind={kind} title={name} badge={feed && <FeedState feed={feed} />}>
        <TemporalLink url={feed?.url} />
      </Heading>
      <Problems about="feed" subject={name} />
      <Tabs label="Feed" tabs={tabs.filter((one) => one !== undefined)} />
      {tab === 'record' && <RecordSearch feed={name} />}
      {tab === 'diff' && <Diff feed={name} />}
      {tab === 'activity' && <Activity feed={name} />}
      {tab === 'versions' && feed && feed.outcomes.length > 0 && (
        <Card title="Changes in the last 30 versions" tools={<Legend />}>
          <Chart feed={feed} isLarge current={at} />
        </Card>
      )}
      {tab === 'versions' && at && <Version key={at} feed={name} at={at} />}
      {tab === 'versions' && !at && <FeedVersions feed={name} />}
    </>
  );
}

function Version({ feed, at }: { feed: string; at: string }) {
  const report = useFeed(feed);

  return (
    <>
      <VersionFacts feed={feed} at={at} />
      {report &&
        (report.held?.at === at ? <HeldPreview feed={feed} at={at} /> : <VersionChanges feed={feed} at={at} />)}
    </>
  );
}
