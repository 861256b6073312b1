import { basename } from 'node:path';
import { readLocalFile } from '../../adapters/history/local-file.js';
import { describeVersion } from '../../adapters/history/versions.js';
import { rawKey } from '../../domain/layout.js';
import type { JsonOption } from '../commands/define.js';
import { addVersion } from './add-version.js';
import { requireFile } from './require-file.js';

export async function ingest(feed: string, path: string, options: JsonOption): Promise<void> {
  await requireFile(path);
  const name = basename(path);
  return addVersion(feed, options, async (history, { store }, { order }) => {
    const file = { feed, name, ...(await readLocalFile(path)) };
    if (history.lastRecorded(feed, name)?.sha256 !== file.sha256) return file;
    if (order === 'name') return undefined;
    // Whoever ingests a file again after another one, or after a roll-back, means it to stand again.
    const latest = history.ledger.feeds.get(feed)?.latest;
    const standing = latest && (await describeVersion(store, feed, rawKey(feed, latest.at, latest.extension)));
    return standing?.sha256 === file.sha256 ? undefined : file;
  });
}
