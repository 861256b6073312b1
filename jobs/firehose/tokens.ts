import { hash, randomBytes } from 'node:crypto';
import pLimit from 'p-limit';
import { z } from 'zod';
import { failureOf, QuaysideError } from '../../domain/failures.js';
import type { StoreServices } from '../../platform/services.js';
import { TOKENS } from '../../platform/vault/catalog.js';
import type { Vault } from '../../platform/vault/vault.js';
import { findFirehose } from './firehoses.js';
import { waitForLeasesToExpire } from './lease.js';

// The bucket holds only the digests of tokens, so a token is shown once.

const name = z.string().min(1).max(200).optional().describe('Says who holds it. The event log shows it.');
const role = z.enum(['send', 'read', 'operate']);
const firehoses = z.array(z.string()).max(1_000).describe('The ids of the firehoses that it may send to.');

export const tokenRequestSchema = z
  .strictObject({ name, role: role.optional().describe('`send` by default.'), firehoses: firehoses.min(1).optional() })
  .superRefine(({ role = 'send', firehoses }, context) => {
    if ((role === 'send') === Boolean(firehoses)) return;
    const message = firehoses
      ? `a token with the role ${role} cannot send. Make a separate token for sending`
      : 'name the firehoses that the token may send to, or give it the role read or operate';
    context.addIssue({ code: 'custom', path: ['firehoses'], message });
  });

export const tokenSchema = z.object({ id: z.string(), name, role, firehoses, created: z.iso.datetime() });

export type TokenRequest = z.input<typeof tokenRequestSchema>;
export type Token = z.output<typeof tokenSchema>;

/** Release 0.1.0 had only tokens that send, and stored no role. */
const tokenOf = (stored: Omit<Token, 'role'> & Partial<Token>): Token => ({ ...stored, role: stored.role ?? 'send' });

export const idOfToken = (token: string): string => hash('sha256', token).slice(0, 32);

export async function createToken(
  { vault }: StoreServices,
  { name, role = 'send', firehoses = [] }: TokenRequest,
): Promise<Token & { token: string }> {
  await pLimit(16).map(firehoses, async (id) => {
    const firehose = await findFirehose(vault, id);
    if (!firehose || firehose.deletedMs)
      throw new QuaysideError('BadConfiguration', `firehoses: there is no firehose with the id "${id.slice(0, 60)}".`);
  });
  const token = `qs_${randomBytes(24).toString('hex')}`;
  const record: Token = { id: idOfToken(token), name, role, firehoses, created: new Date().toISOString() };
  await vault.put(TOKENS + record.id, record);
  return { ...record, token };
}

export async function listTokens(vault: Vault): Promise<Token[]> {
  return (await vault.list<Token>(TOKENS)).map(tokenOf).sort((one, other) => one.created.localeCompare(other.created));
}

/** Resolves once no API node takes the token any more. */
export async function revokeToken(vault: Vault, id: string): Promise<void> {
  await vault.update(TOKENS + id, (stored) => {
    if (!stored)
      throw new QuaysideError('NotFound', 'There is no token with that id. `quayside token list` lists them.');
    return { [TOKENS + id]: undefined };
  });
  await waitForLeasesToExpire();
}

export const readToken = (vault: Vault, id: string): Promise<Token | undefined> =>
  vault.get<Token>(TOKENS + id).then(
    (stored) => stored && tokenOf(stored),
    (error: unknown) => {
      // This is a server error. The producer must keep its messages and try again.
      throw new QuaysideError('StoreUnavailable', failureOf(error).message);
    },
  );
