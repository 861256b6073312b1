import { INTERNAL, type Stage } from '../../domain/layout.js';
import { isRefusal } from '../../platform/store/minio-client.js';
import { probeKey } from '../../platform/store/open-store.js';
import type { Store } from '../../platform/store/store.js';
import type { Requests } from './requests.js';
import { endpointOf } from './schema.js';

export const OWN_FOLDERS: (`${Stage}/` | typeof INTERNAL)[] = ['raw/', 'json/', 'result/', INTERNAL];

const hostOf = (endpoint: string): string => new URL(endpoint).host.replace(/^(localhost|\[::1\])(?=:|$)/, '127.0.0.1');

/** Whether this is the bucket that Quayside itself stores in. Under another address, it shows what is written there. */
export async function isOwnBucket(requests: Requests, store: Store): Promise<boolean> {
  const { settings, region } = requests;
  if (settings.bucket !== store.settings.bucket) return false;
  if (hostOf(endpointOf(settings, region)) === hostOf(store.settings.endpoint)) return true;
  const key = probeKey();
  await store.put(key, '');
  try {
    (await requests.send({ method: 'HEAD', key })).resume();
    return true;
  } catch (error) {
    if (isRefusal(error)) return false;
    throw error;
  } finally {
    await store.remove([key]);
  }
}

/** The top counts too: a listing of it would show the others. */
export const isReserved = (key: string): boolean =>
  key === '' || OWN_FOLDERS.some((folder) => `${key}/`.startsWith(folder));
