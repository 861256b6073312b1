import type { Version } from '../../api/replies.js';
import { formatBytes } from '../../domain/text.js';
import { href, useAddress } from '../address.js';
import { withQuery } from '../api.js';
import { DownloadStage } from '../components/action.js';
import { Time } from '../components/labels.js';
import { Card, Loaded, Table } from '../components/layout.js';
import { OlderPager } from '../components/navigation.js';
import { useRead } from '../use-read.js';

const PAGE_SIZE = 20;

export function FeedVersions({ feed }: { feed: string }) {
  const reading = useRead<Version[]>(
    withQuery('history', { feed, at: useAddress().params.before, limit: PAGE_SIZE + 1 }),
  );
  const versions = reading.data?.toReversed();
  return (
    <Card title="Files as received">
      <Loaded reading={reading} notFound="No file has come yet.">
        {() => (
          <Table
            label="Versions"
            items={versions!.slice(0, PAGE_SIZE)}
            keyOf={({ at }) => at}
            columns={[
              {
                title: 'Version',
                cell: ({ at }) => (
                  <a href={href('version', { feed, at })}>
                    <Time at={at} exact />
                  </a>
                ),
              },
              { title: 'File', kind: 'name', cell: ({ name }) => name },
              { title: 'Size', kind: 'number', cell: ({ size }) => formatBytes(size) },
              { title: '', cell: ({ at, name }) => <DownloadStage feed={feed} at={at} stage="raw" name={name} /> },
            ]}
          />
        )}
      </Loaded>
      <OlderPager older={versions?.[PAGE_SIZE]?.at} />
    </Card>
  );
}
