import type { StoreServices } from '../../platform/services.js';
import { feedsOfSource } from '../history/source-journal.js';
import type { PendingVersion } from '../history/versions.js';
import type { Source } from '../sources/schema.js';
import { markerKey } from './feed-journal.js';
import { mends } from './gaps.js';
import type { FeedState } from './state.js';

/** What to do with the version that blocks the feed, if any. `replace` means that a corrected file has arrived. */
export async function actionForBlock(
  { store, vault }: Pick<StoreServices, 'store' | 'vault'>,
  source: Source,
  feed: string,
  { block }: FeedState,
): Promise<'wait' | 'retry' | 'load' | 'skip' | 'replace' | undefined> {
  if (!block || block.decision) return block?.decision;
  const last = block.file && (await feedsOfSource(store, source.name)).get(feed)?.files.get(block.file.name);
  const later = last && last.at > block.at && (await store.getJson<PendingVersion>(markerKey(feed, last.at)));
  if (later && mends(later, block)) return 'replace';
  return block.fingerprint === vault.fingerprint(source) ? 'wait' : 'retry';
}
