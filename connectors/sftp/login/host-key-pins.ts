import { INTERNAL } from '../../../domain/layout.js';
import type { Store } from '../../../platform/store/store.js';
import type { HostKey } from '../../contracts/place.js';

/** Remembers the first key seen at each `host:port`. */
export interface HostKeyPins {
  get(address: string): Promise<HostKey | undefined>;
  /** Resolves to the pinned key. That is a different key if another process pinned one first. */
  pin(address: string, key: HostKey): Promise<HostKey>;
}

const keyFor = (address: string): string => `${INTERNAL}host-keys/${encodeURIComponent(address.toLowerCase())}.json`;

/** The first host key seen at each address, shared by every source and firehose that goes there. */
export function storedPins(store: Store): HostKeyPins {
  const get = (address: string) => store.getJson<HostKey>(keyFor(address));
  return {
    get,
    pin: async (address, key) =>
      (await store.create(keyFor(address), JSON.stringify(key))) ? key : ((await get(address)) ?? key),
  };
}

/** Trusts whatever key the server shows, and pins it in place of the old one. */
export function replacingPins(store: Store): HostKeyPins {
  return {
    get: async () => undefined,
    pin: (address, key) => store.putJson(keyFor(address), key).then(() => key),
  };
}
