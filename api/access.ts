import { timingSafeEqual } from 'node:crypto';
import type { Socket } from 'node:net';
import type { FastifyRequest } from 'fastify';
import { leased } from '../jobs/firehose/lease.js';
import type { Token } from '../jobs/firehose/reports.js';
import { idOfToken, readToken } from '../jobs/firehose/tokens.js';
import type { StoreServices } from '../platform/services.js';
import { HttpError } from './errors.js';

/** Returns a function that identifies the sender of a request. It throws 401 if the token is missing or unknown. */
export function identifier({ settings, vault }: StoreServices): (request: FastifyRequest) => Promise<Token | 'admin'> {
  const adminId = Buffer.from(idOfToken(settings.adminToken));
  const findToken = leased((id) => readToken(vault, id));
  // Cached for each connection, because hashing the token would take 5% of each request's time.
  const lastSeen = new WeakMap<Socket, { authorization: string; id: string; isAdmin: boolean }>();
  return async ({ headers: { authorization }, socket }) => {
    if (!authorization) throw new HttpError(401, 'The Authorization header is missing. Put the access token in it.');
    let seen = lastSeen.get(socket);
    if (!seen || !isSame(seen.authorization, authorization)) {
      const id = idOfToken(authorization.replace(/^Bearer +/i, ''));
      lastSeen.set(socket, (seen = { authorization, id, isAdmin: timingSafeEqual(Buffer.from(id), adminId) }));
    }
    const sender = seen.isAdmin ? 'admin' : await findToken(seen.id);
    if (!sender) throw new HttpError(401, 'The token in the Authorization header is wrong, or has been revoked.');
    return sender;
  };
}

/** Compares in constant time, because different clients share a connection behind a proxy. */
function isSame(known: string, given: string): boolean {
  let difference = known.length ^ given.length;
  for (let at = 0; at < given.length; at++) difference |= known.charCodeAt(at) ^ given.charCodeAt(at);
  return difference === 0;
}

/** An `onRequest` hook that lets only the administrator pass. */
export function adminGuard(services: StoreServices): (request: FastifyRequest) => Promise<void> {
  const identify = identifier(services);
  return async (request) => {
    if ((await identify(request)) !== 'admin')
      throw new HttpError(403, "This token can only send messages. Use the administrator's token.");
  };
}
