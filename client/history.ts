import { pipeline } from 'node:stream/promises';
import { formatBytes } from '../domain/text.js';
import { findVersions, openVersion, type Form } from '../jobs/history/find-versions.js';
import { parseTime } from '../jobs/history/parse-time.js';
import { interruption } from './interruption.js';
import { printResult, table, type JsonOption } from './output.js';
import { withStore } from './with-services.js';

export function history(feed: string, options: JsonOption & { limit?: number }): Promise<void> {
  return withStore(async ({ store }) =>
    printResult(options, await findVersions(store, feed, options), (versions) =>
      table(
        ['VERSION', 'FILE', 'SIZE', 'SHA-256'],
        versions.map(({ at, name, size, sha256 }) => [at, name, formatBytes(size), sha256]),
      ),
    ),
  );
}

export function get(feed: string, { stage, at }: { stage: Form; at?: string }): Promise<void> {
  const until = at === undefined ? undefined : parseTime(at);
  return withStore(async ({ store }) => {
    const { body } = await openVersion(store, feed, stage, until);
    await pipeline(body, process.stdout, { end: false, signal: interruption() });
  });
}
