import type { Client } from '@temporalio/client';
import { failureOf } from '../../domain/failures.js';
import { HttpError } from '../errors.js';

const ANSWER_LIMIT_MS = 3_000;

/** Left to itself, the client would keep a request waiting while it tries again and again. */
export async function needTemporal({ connection, options: { namespace } }: Client): Promise<void> {
  await connection
    .withDeadline(Date.now() + ANSWER_LIMIT_MS, () => connection.workflowService.describeNamespace({ namespace }))
    .catch((error: unknown) => {
      throw new HttpError(503, `Temporal does not answer, so nothing was done: ${failureOf(error).message}`);
    });
}
