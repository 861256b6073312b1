import type { Client } from '@temporalio/client';
import type {
  FastifyBaseLogger,
  FastifyInstance,
  FastifyReply,
  RawReplyDefaultExpression,
  RawRequestDefaultExpression,
  RawServerDefault,
} from 'fastify';
import type { ZodTypeProvider } from 'fastify-type-provider-zod';
import { failureOf } from '../domain/failures.js';
import type { Services } from '../platform/services.js';
import { HttpError } from './errors.js';

/** The routes' zod schemas validate the request, type the handler, and generate the OpenAPI document. */
export type App = FastifyInstance<
  RawServerDefault,
  RawRequestDefaultExpression,
  RawReplyDefaultExpression,
  FastifyBaseLogger,
  ZodTypeProvider
>;

export interface ApiContext extends Services {
  /** For a request that may take long: aborted when its client leaves, or the server stops. */
  signalFor(reply: FastifyReply): AbortSignal;
}

/** Adds a group of routes, in a scope of its own. */
export type Routes = (app: App, context: ApiContext) => void | Promise<void>;

const ANSWER_LIMIT_MS = 3_000;

/** Fails fast if Temporal is down. Otherwise its client would retry, and keep the request waiting. */
export async function needTemporal({ connection, options: { namespace } }: Client): Promise<void> {
  await connection
    .withDeadline(Date.now() + ANSWER_LIMIT_MS, () => connection.workflowService.describeNamespace({ namespace }))
    .catch((error: unknown) => {
      throw new HttpError(503, `Temporal does not answer, so nothing was done: ${failureOf(error).message}`);
    });
}
