import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { QuaysideError } from '../../domain/failures.js';
import { untrustedCertificate } from '../../platform/authorities.js';
import { AccessTokens } from '../../platform/http/oauth2.js';
import { addressIn, ForbiddenByProxy, forwardsRequests, proxyFor } from '../../platform/http/proxy.js';
import { connectThrough, startTls } from '../../platform/http/tunnel.js';
import type { HttpSettings } from './schema.js';

const CONNECT_TIMEOUT_MS = 10_000;

/** No request is sent to the API: any of them, even a GET, might change something. */
export async function checkHosts({ create, update, delete: remove, oauth2 }: HttpSettings): Promise<string> {
  const origins = new Set([create, update, remove].flatMap((request) => (request ? new URL(request.url).origin : [])));
  let isReached = true;
  for (const origin of origins) if (!(await tryConnection(new URL(origin)))) isReached = false;
  if (oauth2) await new AccessTokens(oauth2, new AbortController().signal, 'load.http.oauth2').current();
  const connection = isReached ? 'takes a connection' : 'was not tried: the proxy answers, but opens no tunnel to it';
  return oauth2 ? `${connection}, and the token server gives a token` : connection;
}

/** Resolves to false if only a request could tell whether the proxy reaches the host. */
async function tryConnection(url: URL): Promise<boolean> {
  const [address, proxy] = [addressIn(url), proxyFor(url)];
  let socket: Socket | undefined;
  const wait = (opened: Socket, event: string) => {
    const giveUp = () => opened.destroy(new Error(`no answer in ${CONNECT_TIMEOUT_MS / 1000} s`));
    return once((socket = opened.setTimeout(CONNECT_TIMEOUT_MS, giveUp)), event);
  };
  try {
    if (proxy) socket = await connectThrough(proxy, address, { limitMs: CONNECT_TIMEOUT_MS });
    if (url.protocol === 'https:') await wait(startTls(address, socket), 'secureConnect');
    else if (!proxy) await wait(connect(address), 'connect');
    return true;
  } catch (error) {
    if (error instanceof ForbiddenByProxy && forwardsRequests(proxy!, url)) return false;
    if (error instanceof QuaysideError) throw error;
    // A name with several addresses fails with a code alone.
    const cause = (error as Error).message || (error as NodeJS.ErrnoException).code;
    throw (
      untrustedCertificate(error, url.host) ??
      new QuaysideError('NetworkError', `Cannot connect to ${url.host}: ${cause}.${proxy ? '' : ' Check load.http.'}`)
    );
  } finally {
    socket?.destroy();
  }
}
