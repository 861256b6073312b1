import { queryOf, type Query } from './api.js';
import { sharedValue } from './shared-value.js';

/** What each view's address must have. A view adds its own tab, search text and page. */
interface Subjects {
  overview: object;
  activity: object;
  source: { source: string };
  feed: { feed: string };
  version: { feed: string; at: string };
  diff: { feed: string };
  record: { feed: string };
  firehose: { id: string };
}

export interface Address {
  view: string;
  params: Partial<Record<string, string>>;
}

function readAddress(): Address {
  const [, view, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash)!;
  return { view: view || 'overview', params: Object.fromEntries(new URLSearchParams(query)) };
}

const address = sharedValue(readAddress());
addEventListener('hashchange', () => address.set(readAddress()));

const hashOf = (view: string, params: Query): string =>
  `#/${view === 'overview' ? '' : view}${queryOf(params).replaceAll('%2F', '/').replaceAll('%3A', ':')}`;

export const href = <View extends keyof Subjects>(view: View, params: Subjects[View] & Query): string =>
  hashOf(view, params);

export const useAddress = (): Address => address.use();

/** The present address with some parameters changed. `undefined` or an empty text removes one. */
export const hrefWith = (changes: Query): string => hashOf(address.get().view, { ...address.get().params, ...changes });

/** With `replace`, Back skips the address that is left. */
export function go(hash: string, { replace = false } = {}): void {
  if (hash !== location.hash) history[replace ? 'replaceState' : 'pushState'](null, '', hash);
  address.set(readAddress());
}

/** The page number in the address, from 1. */
export function usePage(name = 'page'): number {
  const page = Number(useAddress().params[name]);
  return Number.isSafeInteger(page) && page > 1 ? page : 1;
}
