import { Card } from '../components/layout.js';
import { Comparison } from './diff.js';

export const HeldPreview = ({ feed, at }: { feed: string; at: string }) => (
  <Card title="What loading this version would change">
    <Comparison feed={feed} to={at} prefers="deleted" />
  </Card>
);
