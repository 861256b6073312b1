import { randomUUID } from 'node:crypto';
import { allOf } from '../../domain/all-of.js';
import { QuaysideError } from '../../domain/failures.js';
import { INTERNAL } from '../../domain/layout.js';
import type { Store } from './store.js';

const RACES = 3;
const WRITERS = 4;

export const probeKey = (): string => `${INTERNAL}probes/${randomUUID()}`;

/**
 * Every commit rests on create-only writes. Some S3 stores ignore the header that asks for them, and others look for the
 * object and then write it, so that writers who arrive together all succeed.
 */
export async function requireCreateOnlyWrites(store: Store): Promise<void> {
  const keys = Array.from({ length: RACES }, probeKey);
  const races = keys.map((key) => countWinners(store, key));
  await allOf(races);
  const winners = await Promise.all(races);
  const isSound = winners.every((count) => count === 1);
  const isIgnored = !isSound && (await store.create(keys[0]!, 'latecomer'));
  await store.remove(keys);
  if (isSound) return;
  const fault = isIgnored
    ? 'ignores "If-None-Match: *"'
    : `let ${winners.find((count) => count !== 1)} of ${WRITERS} writers create one object at once, despite "If-None-Match: *"`;
  throw new QuaysideError(
    'BadConfiguration',
    `The store at ${store.settings.endpoint} ${fault}, so history could be overwritten. Use one with create-only writes.`,
  );
}

async function countWinners(store: Store, key: string): Promise<number> {
  const writes = Array.from({ length: WRITERS }, (_, writer) => store.create(key, `writer ${writer}`));
  return (await Promise.all(writes)).filter(Boolean).length;
}
