import type { Token, TokenRequest } from '../jobs/firehose/tokens.js';
import { Quayside } from './library/quayside.js';
import { printNotice, printResult, table, type JsonOption } from './output.js';
import { userName } from './user.js';

type Tokens = Pick<Quayside['tokens'], 'create' | 'list' | 'revoke'>;

/** Through the API in QUAYSIDE_URL, or else in the bucket, so that no API needs to run. */
async function withTokens<T>(work: (tokens: Tokens) => Promise<T>): Promise<T> {
  if (process.env.QUAYSIDE_URL) return work(new Quayside({ user: userName() }).tokens);
  const [{ withStore }, { parseDocument }, stored] = await Promise.all([
    import('./with-services.js'),
    import('../platform/schemas/parse-document.js'),
    import('../jobs/firehose/tokens.js'),
  ]);
  return withStore((services) =>
    work({
      create: (request) => stored.createToken(services, parseDocument(stored.tokenRequestSchema, request)),
      list: () => stored.listTokens(services.vault),
      revoke: (id) => stored.revokeToken(services.vault, id),
    }),
  );
}

export async function createToken({
  name,
  role,
  firehose,
  json,
}: JsonOption & TokenRequest & { firehose?: string[] }): Promise<void> {
  const created = await withTokens((tokens) => tokens.create({ name, role, firehoses: firehose }));
  if (!json) printNotice([`Created the token with the id ${created.id}. Save it now: it is not shown again.`]);
  printResult({ json }, created, ({ token }) => [token]);
}

export async function listTokens(options: JsonOption): Promise<void> {
  const rowOf = ({ id, name, role, firehoses, created }: Token) => [id, name, role, created, firehoses.join(', ')];
  printResult(options, await withTokens((tokens) => tokens.list()), (tokens) =>
    table(['ID', 'NAME', 'ROLE', 'CREATED', 'FIREHOSES'], tokens.map(rowOf)),
  );
}

export async function revokeToken(id: string, options: JsonOption): Promise<void> {
  await withTokens((tokens) => tokens.revoke(id));
  printResult(options, { id, revoked: true }, () => [`Revoked the token ${id}.`]);
}
