import http from 'node:http';
import type { Duplex } from 'node:stream';
import { trustedAuthorities, untrustedCertificate } from '../authorities.js';
import { LARGE_READS } from './large-reads.js';
import { addressIn, forwardsRequests, proxysOwnReply, type Proxy } from './proxy.js';

/** Node hands a request's options to the agent, except for `signal`. So that travels in here. */
interface Route {
  proxy: Proxy;
  url: URL;
  signal: AbortSignal | undefined;
}

type Connect = (options: { route?: Route }, done: (error: unknown, socket?: Duplex) => void) => Duplex | void;

const IDLE_MS = 15_000;
const sharedAgents = new Map<boolean, http.Agent>();

/** Most commands call only a local API, and should not wait for TLS to load. */
const protocolOf = (isSecure: boolean) => (isSecure ? process.getBuiltinModule('node:https') : http);

/** An agent for `nodeRequest` that keeps its connections, direct or through a proxy. */
export function nodeAgent(isSecure: boolean): http.Agent {
  const agent = new (protocolOf(isSecure).Agent)({ keepAlive: true, timeout: IDLE_MS, ...LARGE_READS });
  const connectDirectly = (agent as http.Agent & { createConnection: Connect }).createConnection.bind(agent) as Connect;
  const createConnection: Connect = (options, done) => {
    if (!options.route) return connectDirectly(options, done);
    return void connectByProxy(options.route).then((socket) => done(null, socket), done);
  };
  return Object.assign(agent, { createConnection });
}

async function connectByProxy({ proxy, url, signal }: Route): Promise<Duplex> {
  const { connectThrough, startTls } = await import('./tunnel.js');
  const socket = await connectThrough(proxy, forwardsRequests(proxy, url) ? undefined : addressIn(url), { signal });
  return (url.protocol === 'https:' ? startTls(addressIn(url), socket) : socket).setTimeout(IDLE_MS);
}

/**
 * Node's own `request`, for those who cannot use undici: through `proxy` if there is one, and with the private authority.
 * `options.agent` is a `nodeAgent`. Take the reply from `onResponse`, which never gets a proxy's refusal.
 */
export function nodeRequest(
  url: URL,
  proxy: Proxy | undefined,
  options: http.RequestOptions,
  onResponse?: (response: http.IncomingMessage) => void,
): http.ClientRequest {
  const isSecure = url.protocol === 'https:';
  const isForwarded = proxy && forwardsRequests(proxy, url);
  if (!sharedAgents.has(isSecure)) sharedAgents.set(isSecure, nodeAgent(isSecure));
  const path = options.path ?? url.pathname + url.search;
  const all = {
    agent: sharedAgents.get(isSecure),
    ...options,
    ...addressIn(url),
    path,
    ...(isSecure && { secureContext: trustedAuthorities() }),
    ...(proxy && { route: { proxy, url, signal: options.signal } }),
    ...(isForwarded && { path: url.origin + path, headers: Object.assign({}, options.headers, proxy.headers) }),
  };
  const outgoing = protocolOf(isSecure).request(all, (response) => {
    const refusal = isForwarded && proxysOwnReply(proxy, url, response.statusCode!, response.headers);
    if (refusal) outgoing.destroy(refusal);
    else onResponse?.(response);
  });
  return outgoing;
}

/** Resolves to the reply, unread. It fails if the connection is silent for `options.timeout` before the reply begins. */
export function nodeResponse(
  url: URL,
  proxy: Proxy | undefined,
  options: http.RequestOptions,
  body?: Uint8Array | string,
): Promise<http.IncomingMessage> {
  return new Promise((resolve, reject) => {
    const { timeout = 0 } = options;
    const giveUp = () => outgoing.destroy(new Error(`silent for ${timeout / 1000} s`));
    const outgoing = nodeRequest(url, proxy, { ...options, timeout }, (response) => {
      outgoing.off('timeout', giveUp);
      resolve(response);
    });
    if (timeout > 0) outgoing.once('timeout', giveUp);
    outgoing.on('error', (error) => reject(untrustedCertificate(error, url.host) ?? error)).end(body);
  });
}
