import { timingSafeEqual } from 'node:crypto';
import type { Socket } from 'node:net';
import { unescape } from 'node:querystring';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { allows, type Role } from '../domain/roles.js';
import { actingAs } from '../jobs/events/record-events.js';
import { leased } from '../jobs/firehose/lease.js';
import { idOfToken, readToken } from '../jobs/firehose/tokens.js';
import type { StoreServices } from '../platform/services.js';
import { HttpError } from './errors.js';

type Needed = Exclude<Role, 'send'>;

declare module 'fastify' {
  interface FastifyContextConfig {
    /** The least role that may call the route. Without it, only the administrator may. */
    needs?: Needed | 'nothing' | 'its own check';
  }
}

export interface Caller {
  role: Role;
  /** The administrator's token has no id and no name. */
  id?: string;
  name?: string;
  /** Those that a `send` token may send to. */
  firehoses: string[];
}

const ADMINISTRATOR: Caller = { role: 'admin', firehoses: [] };
const callers = new WeakMap<FastifyRequest, Caller>();

export const idInHeader = (authorization: string): string => idOfToken(authorization.replace(/^Bearer +/i, ''));

/** Returns a function that identifies the sender of a request. It throws 401 if the token is missing or unknown. */
export function identifier({ settings, vault }: StoreServices): (request: FastifyRequest) => Promise<Caller> {
  const adminId = Buffer.from(idOfToken(settings.adminToken));
  const findToken = leased((id) => readToken(vault, id));
  // Cached for each connection, because hashing the token would take 5% of each request's time.
  const lastSeen = new WeakMap<Socket, { authorization: string; id: string; isAdmin: boolean }>();
  return async ({ headers: { authorization }, socket }) => {
    if (!authorization) throw new HttpError(401, 'The Authorization header is missing. Put the access token in it.');
    let seen = lastSeen.get(socket);
    if (!seen || !isSame(seen.authorization, authorization)) {
      const id = idInHeader(authorization);
      lastSeen.set(socket, (seen = { authorization, id, isAdmin: timingSafeEqual(Buffer.from(id), adminId) }));
    }
    const sender = seen.isAdmin ? ADMINISTRATOR : await findToken(seen.id);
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

/** Call it before adding routes. It puts each behind the role that its `config.needs` names. */
export function guardRoutes(app: FastifyInstance, services: StoreServices): void {
  const identify = identifier(services);
  app.addHook('onRoute', (route) => {
    const { needs = 'admin' } = route.config ?? {};
    if (needs === 'nothing' || needs === 'its own check') return;
    async function guard(request: FastifyRequest): Promise<void> {
      const caller = await identify(request);
      requireRole(caller, needs as Needed);
      callers.set(request, caller);
    }
    route.onRequest = [guard, ...[route.onRequest ?? []].flat()];
  });
}

/** Who sent a request to a route that needs a role. */
export const callerOf = (request: FastifyRequest): Caller => callers.get(request)!;

/** The services through which a request makes changes, so that their events name its sender. */
export function actingFor<Given extends StoreServices>({ request }: FastifyReply, services: Given): Given {
  const { id, name = id } = callerOf(request);
  if (name) return actingAs(services, `token:${name}`);
  // A command says who typed it. Only the administrator is believed, who could write anything into the bucket anyway.
  const user = unescape(String(request.headers['quayside-user'] ?? '')).slice(0, 200);
  return actingAs(services, user ? `user:${user}` : 'admin');
}

export function requireRole({ role }: Caller, needed: Needed): void {
  if (allows(role, needed)) return;
  const has = role === 'send' ? 'can only send messages' : `has the role ${role}`;
  const other = needed === 'admin' ? '' : `a token with the role ${needed}, or `;
  throw new HttpError(403, `This token ${has}. Use ${other}the administrator's token.`);
}
