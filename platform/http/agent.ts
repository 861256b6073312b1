import { Agent, buildConnector, Pool, type Dispatcher } from 'undici';
import { trustedAuthorities, untrustedCertificate } from '../authorities.js';
import { addressIn, forwardsRequests, proxyFor, proxysOwnReply, type Proxy } from './proxy.js';
import { CONNECT_LIMIT_MS, connectThrough } from './tunnel.js';

/**
 * Connects through the proxy, if one applies, and trusts the private authority. `replyMs` is the longest wait for a reply's
 * headers, and `bodyMs` for each piece of its body. The caller destroys it.
 */
export function httpAgent({
  replyMs,
  bodyMs = replyMs,
  connectMs = CONNECT_LIMIT_MS,
}: {
  replyMs: number;
  bodyMs?: number;
  connectMs?: number;
}): Dispatcher {
  // undici's own proxy agents word a proxy's refusal as a cancelled request, and tunnel plain HTTP, which proxies forbid.
  const factory = (origin: string | URL): Dispatcher => {
    const url = new URL(origin);
    const proxy = proxyFor(url);
    const connect = connectorFor(url, proxy, connectMs);
    const pool = new Pool(origin, { headersTimeout: replyMs, bodyTimeout: bodyMs, connect });
    return proxy && forwardsRequests(proxy, url) ? pool.compose(forwardingBy(proxy, url)) : pool;
  };
  return new Agent({ factory });
}

function connectorFor(url: URL, proxy: Proxy | undefined, limitMs: number): buildConnector.connector {
  const isSecure = url.protocol === 'https:';
  const connect = buildConnector({ timeout: limitMs, ...(isSecure && { secureContext: trustedAuthorities() }) });
  const connectAndExplain: buildConnector.connector = (options, done) =>
    connect(options, (error, socket) =>
      error ? done(untrustedCertificate(error, url.host) ?? error, null) : done(null, socket),
    );
  if (!proxy) return connectAndExplain;
  return (options, done) =>
    void connectThrough(proxy, forwardsRequests(proxy, url) ? undefined : addressIn(url), { limitMs })
      .then((httpSocket) => (isSecure ? connectAndExplain({ ...options, httpSocket }, done) : done(null, httpSocket)))
      .catch((error: Error) => done(error, null));
}

/** Addresses each request to the proxy, and turns a reply that the proxy made up into an error. */
function forwardingBy(proxy: Proxy, url: URL): Dispatcher.DispatcherComposeInterceptor {
  return (dispatch) => (request, handler) =>
    dispatch(
      { ...request, path: url.origin + request.path, headers: Object.assign({}, request.headers, proxy.headers) },
      {
        onRequestStart: (...args) => handler.onRequestStart?.(...args),
        onResponseStart(controller, status, headers, text) {
          const refusal = proxysOwnReply(proxy, url, status, headers);
          if (refusal) controller.abort(refusal);
          else handler.onResponseStart?.(controller, status, headers, text);
        },
        onResponseData: (...args) => handler.onResponseData?.(...args),
        onResponseEnd: (...args) => handler.onResponseEnd?.(...args),
        onResponseError: (...args) => handler.onResponseError?.(...args),
      },
    );
}
