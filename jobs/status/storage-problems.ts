import { redact } from '../../domain/redaction.js';
import type { Store } from '../../platform/store/store.js';
import { FIREHOSES, RECEIVERS, SOURCES, TOKENS } from '../../platform/vault/catalog.js';
import type { Vault } from '../../platform/vault/vault.js';
import { isDeclaredId } from '../firehose/declaration.js';
import { systemProblem } from './problems.js';
import type { Problem } from './schema.js';

const APPLY_AGAIN = '`quayside apply` stores it again, or with --prune removes it.';
const ADVICE: Record<string, (id: string) => string> = {
  [SOURCES]: () => APPLY_AGAIN,
  [FIREHOSES]: (id) =>
    isDeclaredId(id) ? APPLY_AGAIN : `PUT its configuration to /v1/configs/${id} again, or DELETE it.`,
  [RECEIVERS]: () => '`quayside apply` stores it again, or with --prune removes it.',
  [TOKENS]: (id) => `DELETE /v1/tokens/${id}, and make a new token.`,
};

/** A bucket that refuses writes cannot record that problem, so each read of the status tests for it. */
export async function storeProblems(store: Store): Promise<Problem[]> {
  const failure = await store.writeFailure();
  if (!failure) return [];
  const outlook = "Nothing is accepted, pulled or delivered. Check the bucket's free space, quota and permissions.";
  return systemProblem('store_unwritable', `${redact(failure).replace(/\.?$/, '.')} ${outlook}`);
}

/** One for each source, firehose and token that cannot be read. Nothing else in the status shows those. */
export async function vaultProblems(vault: Vault): Promise<Problem[]> {
  const problems = Object.entries(ADVICE).map(async ([prefix, adviceFor]) =>
    (await vault.unreadable(prefix)).flatMap(({ documentName: subject, reason }) => {
      const message = `${subject} cannot be read: ${reason}. ${adviceFor(subject.slice(prefix.length))}`;
      return systemProblem('config_unreadable', message).map((problem) => ({ ...problem, subject }));
    }),
  );
  return (await Promise.all(problems)).flat();
}
