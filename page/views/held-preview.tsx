import { Card } from '../components/layout.js';
import { useFeed } from '../status.js';
import { Comparison } from './diff.js';

/** For a version that is held, or whose load is failing. */
export function HeldPreview({ feed, at }: { feed: string; at: string }) {
  const isFailing = useFeed(feed)?.failing?.at === at;
  return (
    <Card title={isFailing ? 'What this load has to send' : 'What loading this version would change'}>
      <Comparison feed={feed} to={at} prefers={isFailing ? undefined : 'deleted'} />
    </Card>
  );
}
