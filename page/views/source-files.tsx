import { formatBytes } from '../../domain/text.js';
import type { ReceivedFiles } from '../../jobs/past/version-reports.js';
import { href, useAddress } from '../address.js';
import { withQuery } from '../api.js';
import { DownloadStage } from '../components/action.js';
import { Time } from '../components/labels.js';
import { Card, Loaded, Table } from '../components/layout.js';
import { OlderPager, SearchBox } from '../components/navigation.js';
import { useRead } from '../use-read.js';
import { Origin } from './version-facts.js';

const PAGE_SIZE = 50;

export function SourceFiles({ source }: { source: string }) {
  const { q: search, before } = useAddress().params;
  const reading = useRead<ReceivedFiles>(
    withQuery(`sources/${encodeURIComponent(source)}/received`, { name: search, after: before, limit: PAGE_SIZE }),
  );
  const none = before ? 'There are no older files.' : search ? 'No file has such a name.' : 'No file has come yet.';
  return (
    <Card title="Files as received" tools={<SearchBox label="Find a file by name" />}>
      <Loaded reading={reading}>
        {({ files, next }) => (
          <>
            <Table
              label="Files"
              items={files}
              keyOf={({ feed, at }) => `${at} ${feed}`}
              empty={!next && none}
              columns={[
                {
                  title: 'File',
                  kind: 'name',
                  cell: ({ feed, at, name }) => <a href={href('version', { feed, at })}>{name}</a>,
                },
                { title: 'Version', cell: ({ at }) => <Time at={at} exact /> },
                { title: 'Origin', cell: (file) => <Origin feed={file.feed} arrival={file} /> },
                { title: 'Feed', kind: 'name', cell: ({ feed }) => <a href={href('feed', { feed })}>{feed}</a> },
                { title: 'Size', kind: 'number', cell: ({ size }) => formatBytes(size) },
                {
                  title: '',
                  cell: ({ feed, at, name }) => <DownloadStage feed={feed} at={at} stage="raw" name={name} />,
                },
              ]}
            />
            {next && files.length < PAGE_SIZE && (
              <p class="toned warn">The search has not reached the oldest file yet. Choose Older to go on.</p>
            )}
          </>
        )}
      </Loaded>
      <OlderPager older={reading.data?.next} />
    </Card>
  );
}
