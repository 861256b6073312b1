import type { Problem } from '../../domain/schemas/status.js';
import { systemProblem } from '../../domain/status/problems.js';
import type { Vault } from '../vault.js';
import { FIREHOSES, SOURCES, TOKENS } from '../vault/catalog.js';

const ADVICE: Record<string, (id: string) => string> = {
  [SOURCES]: () => '`quayside apply` stores it again, or with --prune removes it.',
  [FIREHOSES]: (id) => `PUT its configuration to /v1/configs/${id} again, or DELETE it.`,
  [TOKENS]: (id) => `DELETE /v1/tokens/${id}, and make a new token.`,
};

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
