import { DownloadStage } from '../components/action.js';
import { Failure } from '../components/labels.js';
import { Card } from '../components/layout.js';
import { exactly } from '../format.js';
import { useFeed } from '../status.js';

export function VersionFacts({ feed, at }: { feed: string; at: string }) {
  const outcome = useFeed(feed)?.outcomes.find((one) => one.at === at);
  const hasRecords = outcome?.kind === 'version' && outcome.records > 0;
  return (
    <Card
      title={`Version of ${exactly(at)}`}
      tools={hasRecords && <DownloadStage label="Download all records" feed={feed} at={at} stage="json" />}
    >
      {outcome?.failure && <Failure failure={outcome.failure} />}
      {outcome?.left_out && <p class="toned warn">The table has no column for: {outcome.left_out.join(', ')}</p>}
    </Card>
  );
}
