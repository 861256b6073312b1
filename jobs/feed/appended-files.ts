import { QuaysideError } from '../../domain/failures.js';
import { jsonKey } from '../../domain/layout.js';
import { cachedPerStore, Journal } from '../../platform/store/journal.js';
import type { Store } from '../../platform/store/store.js';
import { feedPrefix } from './feed-journal.js';
import { timeOf } from './gaps.js';
import { recordsIn, type Batch, type Loaded } from './state.js';
import { APPENDED } from './target.js';

type Added = NonNullable<Loaded['added']>;

/** The feed's own journal has only the last load's batches, because every status reads that journal. */
const cachedJournal = cachedPerStore(
  (store, feed) =>
    new Journal<{ turn: number; byId: Map<string, Batch> }, Added, Added>(store, `${feedPrefix(feed)}batches/`, {
      restore: ({ turn, batches } = { turn: -Infinity, batches: [] }) => ({
        turn,
        byId: new Map(batches.map((batch) => [batch.id, batch])),
      }),
      save: ({ turn, byId }) => ({ turn, batches: [...byId.values()] }),
      apply(state, { turn, batches }) {
        addBatches(state.byId, batches);
        state.turn = turn;
      },
    }),
);

function addBatches(byId: Map<string, Batch>, batches: Batch[]): Map<string, Batch> {
  for (const batch of batches) {
    if (batch.replaces) byId.delete(batch.replaces);
    byId.set(batch.id, batch);
  }
  return byId;
}

/** What an `append` feed has loaded, oldest first. Await it before `loaded` is replaced, as it also files `added`. */
export async function appendedBatches(store: Store, feed: string, loaded: Loaded | undefined): Promise<Batch[]> {
  if (!loaded) return [];
  const journal = cachedJournal(store, feed);
  const last = lastAdded(feed, loaded);
  const isFiled = await journal.append(({ turn }) => (last && last.turn > turn ? last : undefined));
  return [...(isFiled ? journal.state : await journal.refresh()).byId.values()];
}

/** Like `appendedBatches`, but it writes nothing. */
export async function readBatches(store: Store, feed: string, loaded: Loaded | undefined): Promise<Batch[]> {
  if (!loaded) return [];
  const [last, { turn, byId }] = [lastAdded(feed, loaded), await cachedJournal(store, feed).refresh()];
  return [...addBatches(new Map(byId), last && last.turn > turn ? last.batches : []).values()];
}

const lastAdded = (feed: string, loaded: Loaded): Added | undefined =>
  loaded.keyedBy === APPENDED ? loaded.added : asFirstBatch(feed, loaded);

/** A feed that is changed to `append` keeps the file that it has loaded. */
function asFirstBatch(feed: string, loaded: Loaded): Added | undefined {
  const { at, file, versionRecords: records, recordsKey, refused } = loaded;
  if (recordsIn(loaded) === 0) return undefined;
  if (!file || recordsKey || refused || recordsIn(loaded) > records) throw changedKind(feed, 'without');
  const version = { since: file.cameAt, until: at, sha256: '', recordsKey: jsonKey(feed, at) };
  return { turn: -1, batches: [{ id: at, name: file.name, records, shape: '', sentMs: timeOf(file), ...version }] };
}

export function requireNotAppended(feed: string, loaded: Loaded | undefined): void {
  if (loaded?.keyedBy === APPENDED) throw changedKind(feed, 'with');
}

const changedKind = (feed: string, how: 'with' | 'without') =>
  new QuaysideError(
    'LoadRefused',
    `${feed} has loaded records ${how} \`append\`, and cannot go on from them the other way. Change the setting back, or ` +
      'give the feed a new name to start again.',
  );
