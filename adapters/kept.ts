import type { Store } from './store/store.js';

/** Beyond this the longest unused one goes, so that removed sources and mistyped names do not pile up. */
const MOST_KEPT = 10_000;

/** Opens each name's journal once for a store. One that is kept catches up in one request; a new one replays dozens. */
export function kept<Reader>(open: (store: Store, name: string) => Reader): (store: Store, name: string) => Reader {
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
