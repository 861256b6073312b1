import { formatBytes } from '../../domain/text.js';
import type { Version } from '../../jobs/past/version-reports.js';
import { useAddress } from '../address.js';
import { withQuery } from '../api.js';
import { DownloadStage } from '../components/action.js';
import { ChangeCounts } from '../components/chart.js';
import { Card, Loaded, Table } from '../components/layout.js';
import { OlderPager } from '../components/navigation.js';
import { amount } from '../format.js';
import { useFeed, useMay } from '../status.js';
import { useRead } from '../use-read.js';
import { Forget } from './forget.js';
import { Origin, VersionLink, VersionState } from './version-facts.js';

const PAGE_SIZE = 20;

export function FeedVersions({ feed }: { feed: string }) {
  const { before } = useAddress().params;
  const reading = useRead<Version[]>(withQuery('history', { feed, at: before, limit: PAGE_SIZE + 1 }));
  const versions = reading.data?.toReversed();
  const isDeclared = useFeed(feed) !== undefined;
  const mayForget = useMay('admin');
  return (
    <>
      <Card title="Versions">
        <Loaded reading={reading} notFound={isDeclared ? 'No file has come yet.' : undefined}>
          {() => (
            <Table
              label="Versions"
              items={versions!.slice(0, PAGE_SIZE)}
              keyOf={({ at }) => at}
              empty="There are no older versions."
              columns={[
                { title: 'Version', cell: ({ at }) => <VersionLink feed={feed} at={at} /> },
                { title: 'File', kind: 'name', cell: ({ name }) => name },
                { title: 'Origin', cell: (version) => <Origin feed={feed} arrival={version} /> },
                { title: 'State', cell: ({ state }) => <VersionState state={state} /> },
                { title: 'Changes', cell: changesOf },
                { title: 'Size', kind: 'number', cell: ({ size }) => formatBytes(size) },
                { title: '', cell: ({ at, name }) => <DownloadStage feed={feed} at={at} stage="raw" name={name} /> },
              ]}
            />
          )}
        </Loaded>
        <OlderPager older={versions?.[PAGE_SIZE]?.at} />
      </Card>
      {mayForget && <Forget key={feed} feed={feed} />}
    </>
  );
}

function changesOf({ state, counts }: Version) {
  if (!counts || (state !== 'loaded' && state !== 'partly_loaded')) return '–';
  return (
    <>
      <ChangeCounts counts={counts} />{' '}
      {counts.errors > 0 && <span class="toned warn">{amount(counts.errors, 'error')}</span>}
    </>
  );
}
