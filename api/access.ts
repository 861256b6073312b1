import { hash, timingSafeEqual } from 'node:crypto';
import type { FastifyRequest } from 'fastify';
import { tokenFinder } from '../adapters/firehose/tokens.js';
import type { StoreServices } from '../adapters/services.js';
import type { Token } from '../domain/schemas/firehose-reports.js';
import { HttpError } from './errors.js';

/** Makes a function that tells who sent a request, and throws 401 for a stranger. */
export function identifier({ settings, store }: StoreServices): (request: FastifyRequest) => Promise<Token | 'admin'> {
  const adminDigest = hash('sha256', settings.adminToken, 'buffer');
  const findToken = tokenFinder(store);
  return async ({ headers: { authorization } }) => {
    if (!authorization) throw new HttpError(401, 'The Authorization header is missing. Put the access token in it.');
    const token = authorization.replace(/^Bearer +/i, '');
    if (timingSafeEqual(hash('sha256', token, 'buffer'), adminDigest)) return 'admin';
    const found = await findToken(token);
    if (!found) throw new HttpError(401, 'The token in the Authorization header is wrong, or has been revoked.');
    return found;
  };
}

/** An `onRequest` hook that lets only the administrator pass. */
export function adminGuard(services: StoreServices): (request: FastifyRequest) => Promise<void> {
  const identify = identifier(services);
  return async (request) => {
    if ((await identify(request)) !== 'admin')
      throw new HttpError(403, "This token can only send messages. Use the administrator's token.");
  };
}
