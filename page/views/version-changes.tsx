import type { Changes } from '../../jobs/past/change-reports.js';
import { withQuery } from '../api.js';
import { DownloadStage } from '../components/action.js';
import { Card, Empty, Loaded } from '../components/layout.js';
import { RecordsTable, UpdatesTable, type Update } from '../components/records.js';
import { number } from '../format.js';
import { useFeed } from '../status.js';
import { useRead } from '../use-read.js';

const TITLES = { error: 'Errors', updated: 'Updated', created: 'Created', deleted: 'Deleted' };
const KINDS = ['error', 'updated', 'created', 'deleted'] as const;

export function VersionChanges({ feed, at }: { feed: string; at: string }) {
  const outcome = useFeed(feed)?.outcomes.find((one) => one.at === at);
  const reading = useRead<Changes>(withQuery('history/changes', { feed, at, limit: 20 }));
  const part = (kind: (typeof KINDS)[number], { entries, more }: Changes['error']) => {
    const count = outcome?.[kind === 'error' ? 'errors' : kind];
    return (
      <Card
        key={kind}
        title={count ? `${TITLES[kind]}: ${number(count)}` : TITLES[kind]}
        tools={<DownloadStage feed={feed} at={at} stage={kind} />}
      >
        {kind === 'updated' ? (
          <UpdatesTable label={TITLES[kind]} updates={entries as unknown as Update[]} />
        ) : (
          <RecordsTable label={TITLES[kind]} records={entries} />
        )}
        {more && <small>The first {entries.length}.</small>}
      </Card>
    );
  };
  return (
    <Loaded reading={reading}>
      {(changes) => {
        const kinds = KINDS.filter((kind) => changes[kind].entries.length > 0 || changes[kind].more);
        return kinds.length > 0 ? kinds.map((kind) => part(kind, changes[kind])) : <Empty>No record changed.</Empty>;
      }}
    </Loaded>
  );
}
