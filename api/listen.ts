import type { FastifyInstance } from 'fastify';
import type { Settings } from '../adapters/settings.js';
import { failureOf, QuaysideError } from '../domain/failures.js';

/** Resolves to the URL. `variable` is the setting that the address came from. */
export function listen(app: FastifyInstance, { host, port }: Settings['listen'], variable: string): Promise<string> {
  return app.listen({ host, port, backlog: 4_096 }).catch((error: unknown) => {
    const cause = failureOf(error).message;
    throw new QuaysideError('BadConfiguration', `Cannot listen on ${host}:${port}: ${cause}. Set ${variable}.`);
  });
}
