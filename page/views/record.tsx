import { Empty } from '../components/layout.js';

export const RecordSearch = ({ feed }: { feed: string }) => (
  <Empty>The records of {feed} cannot be searched here yet.</Empty>
);
