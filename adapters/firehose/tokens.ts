import { hash, randomBytes } from 'node:crypto';
import pLimit from 'p-limit';
import { QuaysideError } from '../../domain/failures.js';
import { INTERNAL } from '../../domain/layout.js';
import type { Token } from '../../domain/schemas/firehose-reports.js';
import type { StoreServices } from '../services.js';
import type { Store } from '../store/store.js';
import { findFirehose } from './firehoses.js';
import { outwaitLeases } from './leased.js';

/** Send-only tokens. The bucket holds their digests, so a token is shown once. */

const TOKENS = `${INTERNAL}tokens/`;
const ID = /^[\da-f]{32}$/;

export const idOfToken = (token: string): string => hash('sha256', token).slice(0, 32);
const keyOf = (id: string): string => `${TOKENS}${id}.json`;

export async function createToken(
  { store, vault }: StoreServices,
  { name, firehoses }: Pick<Token, 'name' | 'firehoses'>,
): Promise<Token & { token: string }> {
  await pLimit(16).map(firehoses, async (id) => {
    const firehose = await findFirehose(vault, id);
    if (!firehose || firehose.deletedMs)
      throw new QuaysideError('BadConfiguration', `firehoses: there is no firehose with the id "${id.slice(0, 60)}".`);
  });
  const token = `qs_${randomBytes(24).toString('hex')}`;
  const record: Token = { id: idOfToken(token), name, firehoses, created: new Date().toISOString() };
  await store.putJson(keyOf(record.id), record);
  return { ...record, token };
}

export async function listTokens(store: Store): Promise<Token[]> {
  const tokens = await pLimit(16).map(await store.listAll(TOKENS), ({ key }) => store.getJson<Token>(key));
  return tokens.filter((token) => token !== undefined).sort((one, other) => one.created.localeCompare(other.created));
}

/** Resolves once no API node takes the token any more. */
export async function revokeToken(store: Store, id: string): Promise<void> {
  if (!ID.test(id) || !(await store.stat(keyOf(id))))
    throw new QuaysideError('NotFound', 'There is no token with that id. GET /v1/tokens lists them.');
  await store.remove([keyOf(id)]);
  await outwaitLeases();
}

export const readToken = (store: Store, id: string): Promise<Token | undefined> => store.getJson<Token>(keyOf(id));
