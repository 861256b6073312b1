import type {
  FastifyBaseLogger,
  FastifyInstance,
  FastifyReply,
  RawReplyDefaultExpression,
  RawRequestDefaultExpression,
  RawServerDefault,
} from 'fastify';
import type { ZodTypeProvider } from 'fastify-type-provider-zod';
import type { Services } from '../adapters/services.js';

/** Its routes' schemas are zod's. They check the request, type the handler, and make the OpenAPI document. */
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
