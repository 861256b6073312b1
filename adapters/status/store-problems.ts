import { redact } from '../../domain/redaction.js';
import type { Problem } from '../../domain/schemas/status.js';
import { systemProblem } from '../../domain/status/problems.js';
import type { Store } from '../store/store.js';

/** No problem can be noted in a bucket that takes no writes, so whoever reads the status finds this one out. */
export async function storeProblems(store: Store): Promise<Problem[]> {
  const failure = await store.writeFailure();
  if (!failure) return [];
  const outlook = "Nothing is accepted, pulled or delivered. Check the bucket's free space, quota and permissions.";
  return systemProblem('store_unwritable', `${redact(failure).replace(/\.?$/, '.')} ${outlook}`);
}
