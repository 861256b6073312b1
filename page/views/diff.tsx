import { Empty } from '../components/layout.js';

export const Diff = ({ feed }: { feed: string }) => <Empty>The versions of {feed} cannot be compared here yet.</Empty>;
