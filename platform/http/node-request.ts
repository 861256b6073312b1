import http from 'node:http';
import https from 'node:https';
import type { Duplex } from 'node:stream';
import { trustedAuthorities, untrustedCertificate } from '../authorities.js';
import { LARGE_READS } from './large-reads.js';
import { addressIn, forwardsRequests, proxysOwnReply, type Proxy } from './proxy.js';
import { connectThrough, startTls } from './tunnel.js';

/** Node hands a request's options to the agent, except for `signal`. */
interface RoutedOptions extends http.RequestOptions {
  route?: { proxy: Proxy; url: URL; signal: AbortSignal | undefined };
}

type Connect = (options: RoutedOptions, done: (error: unknown, socket?: Duplex) => void) => Duplex | void;

const IDLE_MS = 15_000;

/** An agent for `nodeRequest` that keeps its connections, direct or through a proxy. */
export function nodeAgent(isSecure: boolean): http.Agent {
  const agent = new (isSecure ? https : http).Agent({ keepAlive: true, timeout: IDLE_MS, ...LARGE_READS });
  const connectDirectly = (agent as http.Agent & { createConnection: Connect }).createConnection.bind(agent) as Connect;
  const createConnection: Connect = (options, done) => {
    if (!options.route) return connectDirectly(options, done);
    const { proxy, url, signal } = options.route;
    return void connectThrough(proxy, url, { signal })
      .then((socket) => (isSecure ? startTls(addressIn(url), socket) : socket))
      .then((socket) => done(null, socket.setTimeout(IDLE_MS)), done);
  };
  return Object.assign(agent, { createConnection });
}

const SHARED_AGENTS = { http: nodeAgent(false), https: nodeAgent(true) };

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
  const isForwarded = forwardsRequests(proxy, url);
  const path = options.path ?? url.pathname + url.search;
  const all = {
    agent: SHARED_AGENTS[isSecure ? 'https' : 'http'],
    ...options,
    ...addressIn(url),
    path,
    ...(isSecure && { secureContext: trustedAuthorities() }),
    ...(proxy && { route: { proxy, url, signal: options.signal } }),
    ...(isForwarded && { path: url.origin + path, headers: Object.assign({}, options.headers, proxy.headers) }),
  };
  const outgoing = (isSecure ? https : http).request(all, (response) => {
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
