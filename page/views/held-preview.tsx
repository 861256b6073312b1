import { VersionChanges } from './version-changes.js';

export const HeldPreview = ({ feed, at }: { feed: string; at: string }) => <VersionChanges feed={feed} at={at} />;
