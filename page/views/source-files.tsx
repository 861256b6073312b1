import type { SourceFiles as Reply } from '../../api/replies.js';
import { href } from '../address.js';
import { DownloadStage } from '../components/action.js';
import { Time } from '../components/labels.js';
import { Card, Loaded, Table } from '../components/layout.js';
import { number } from '../format.js';
import { useRead } from '../use-read.js';

export function SourceFiles({ source }: { source: string }) {
  const reading = useRead<Reply>(`sources/${encodeURIComponent(source)}/files`);
  return (
    <Card title="Files as received">
      <Loaded reading={reading}>
        {({ files, total }) => (
          <>
            <Table
              label="Files"
              items={files}
              keyOf={({ feed }) => feed}
              empty="No file has come yet."
              columns={[
                { title: 'File', kind: 'name', cell: ({ feed, name }) => <a href={href('feed', { feed })}>{name}</a> },
                { title: 'Latest version', cell: ({ at }) => <Time at={at} exact /> },
                {
                  title: '',
                  cell: ({ feed, at, name }) => <DownloadStage feed={feed} at={at} stage="raw" name={name} />,
                },
              ]}
            />
            {total > files.length && <small>{`The newest ${files.length} of ${number(total)}.`}</small>}
          </>
        )}
      </Loaded>
    </Card>
  );
}
