import { pipeline } from 'node:stream/promises';
import pLimit from 'p-limit';
import { Ledger } from '../adapters/history/ledger.js';
import { describeVersion, listVersions, versionAt } from '../adapters/history/versions.js';
import type { Store } from '../adapters/store/store.js';
import { QuaysideError } from '../domain/failures.js';
import {
  historyPrefix,
  jsonKey,
  jsonLatestKey,
  rawKey,
  resultKey,
  sourceOfFeed,
  timestampInKey,
  type ResultKind,
  type Timestamp,
} from '../domain/layout.js';
import { parseTime } from '../domain/parse-time.js';
import { formatBytes } from '../domain/quantities.js';
import type { JsonOption } from './commands/define.js';
import { interruption } from './interruption.js';
import { printResult, table } from './output.js';
import { withStore } from './with-services.js';

type GetStage = 'raw' | 'json' | ResultKind;

export function history(feed: string, options: JsonOption & { limit?: number }): Promise<void> {
  return withStore(async ({ store }) => {
    const listed = await listVersions(store, feed);
    if (listed.length === 0) throw await noSuchFeed(store, feed);
    const shown = options.limit ? listed.slice(-options.limit) : listed;
    const versions = (await pLimit(32).map(shown, ({ key }) => describeVersion(store, feed, key))).flatMap(
      (version) => version ?? [],
    );
    printResult(
      options,
      versions.map(({ at, name, size, sha256 }) => ({ at, name, size, sha256 })),
      (rows) =>
        table(
          ['VERSION', 'FILE', 'SIZE', 'SHA-256'],
          rows.map(({ at, name, size, sha256 }) => [at, name, formatBytes(size), sha256]),
        ),
    );
  });
}

export function get(feed: string, { stage, at }: { stage: GetStage; at?: string }): Promise<void> {
  const until = at === undefined ? undefined : parseTime(at);
  return withStore(async ({ store }) => {
    const key = await findKey(store, feed, stage, until);
    const body = key && (await store.openStream(key));
    if (body) return pipeline(body, process.stdout, { end: false, signal: interruption() });
    if ((await store.listAll(historyPrefix('raw', feed), { limit: 1 })).length === 0)
      throw await noSuchFeed(store, feed);
    const advice =
      stage === 'raw' ? '' : ' Only a declared feed has records and results; --stage raw gives the file as received.';
    throw new QuaysideError(
      'NotFound',
      `${feed} has no ${stage} version${until ? ` at or before ${until}` : ''}.${advice}`,
    );
  });
}

/** The stage's newest object, or the one that stood at the given time. */
async function findKey(
  store: Store,
  feed: string,
  stage: GetStage,
  until: Timestamp | undefined,
): Promise<string | undefined> {
  if (stage === 'raw' && until) return versionAt(await listVersions(store, feed), until)?.key;
  if (stage === 'raw') {
    const latest = (await readLedger(store, feed)).get(feed)?.latest;
    return latest && rawKey(feed, latest.at, latest.extension);
  }
  if (stage === 'json' && !until) return jsonLatestKey(feed);
  const keyAt = (at: Timestamp) => (stage === 'json' ? jsonKey(feed, at) : resultKey(feed, at, stage));
  const objects = await store.listAll(historyPrefix(stage === 'json' ? 'json' : 'result', feed));
  const versions = objects
    .map(({ key }) => ({ key, at: timestampInKey(key) ?? '' }))
    .filter(({ key, at }) => key === keyAt(at));
  return (until ? versionAt(versions, until) : versions.at(-1))?.key;
}

async function readLedger(store: Store, feed: string) {
  const ledger = new Ledger(store, sourceOfFeed(feed));
  await ledger.refresh();
  return ledger.feeds;
}

async function noSuchFeed(store: Store, feed: string): Promise<QuaysideError> {
  const others = [...(await readLedger(store, feed))].flatMap(([name, { latest }]) => (latest ? [name] : []));
  const hint =
    others.length > 0
      ? `Its source has: ${others.slice(0, 20).join(', ')}${others.length > 20 ? ', …' : ''}`
      : 'A feed is named <source> or <source>/<name>.';
  return new QuaysideError('NotFound', `The feed "${feed}" has no versions. ${hint}`);
}
