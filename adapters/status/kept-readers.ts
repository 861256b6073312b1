import { alertJournal } from '../alerts/alert-journal.js';
import { FeedJournal } from '../feed/feed-journal.js';
import { Ledger } from '../history/ledger.js';
import type { Store } from '../store/store.js';

/** Beyond this the longest unused one goes, so that removed sources and mistyped names do not pile up. */
const MOST_KEPT = 10_000;

/** A journal that is kept between looks catches up in one request, where a new one replays dozens. */
function kept<Reader>(open: (store: Store, name: string) => Reader): (store: Store, name: string) => Reader {
  const byStore = new WeakMap<Store, Map<string, Reader>>();
  return (store, name) => {
    const readers = byStore.get(store) ?? new Map<string, Reader>();
    const reader = readers.get(name) ?? open(store, name);
    readers.delete(name);
    if (readers.size >= MOST_KEPT) readers.delete(readers.keys().next().value!);
    byStore.set(store, readers.set(name, reader));
    return reader;
  };
}

export const keptFeedJournal = kept((store, feed) => new FeedJournal(store, feed));

const keptLedger = kept((store, source) => new Ledger(store, source));
const keptAlerts = kept(alertJournal);

export async function feedsOfSource(store: Store, source: string): Promise<Ledger['feeds']> {
  const ledger = keptLedger(store, source);
  await ledger.refresh();
  return ledger.feeds;
}

export const readAlertState = (store: Store) => keptAlerts(store, '').refresh();
