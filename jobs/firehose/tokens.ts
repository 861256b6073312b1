import { hash, randomBytes } from 'node:crypto';
import pLimit from 'p-limit';
import { failureOf, QuaysideError } from '../../domain/failures.js';
import type { StoreServices } from '../../platform/services.js';
import { TOKENS } from '../../platform/vault/catalog.js';
import type { Vault } from '../../platform/vault/vault.js';
import { findFirehose } from './firehoses.js';
import { waitForLeasesToExpire } from './lease.js';
import type { Token } from './reports.js';

/** Send-only tokens. The bucket holds their digests, so a token is shown once. */

export const idOfToken = (token: string): string => hash('sha256', token).slice(0, 32);

export async function createToken(
  { vault }: StoreServices,
  { name, firehoses }: Pick<Token, 'name' | 'firehoses'>,
): Promise<Token & { token: string }> {
  await pLimit(16).map(firehoses, async (id) => {
    const firehose = await findFirehose(vault, id);
    if (!firehose || firehose.deletedMs)
      throw new QuaysideError('BadConfiguration', `firehoses: there is no firehose with the id "${id.slice(0, 60)}".`);
  });
  const token = `qs_${randomBytes(24).toString('hex')}`;
  const record: Token = { id: idOfToken(token), name, firehoses, created: new Date().toISOString() };
  await vault.put(TOKENS + record.id, record);
  return { ...record, token };
}

export async function listTokens(vault: Vault): Promise<Token[]> {
  return (await vault.list<Token>(TOKENS)).sort((one, other) => one.created.localeCompare(other.created));
}

/** Resolves once no API node takes the token any more. */
export async function revokeToken(vault: Vault, id: string): Promise<void> {
  await vault.update(TOKENS + id, (stored) => {
    if (!stored) throw new QuaysideError('NotFound', 'There is no token with that id. GET /v1/tokens lists them.');
    return { [TOKENS + id]: undefined };
  });
  await waitForLeasesToExpire();
}

export const readToken = (vault: Vault, id: string): Promise<Token | undefined> =>
  vault.get<Token>(TOKENS + id).catch((error: unknown) => {
    // This is a server error. The producer must keep its messages and try again.
    throw new QuaysideError('StoreUnavailable', failureOf(error).message);
  });
