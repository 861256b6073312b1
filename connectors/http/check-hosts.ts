import { once } from 'node:events';
import { connect, isIP } from 'node:net';
import { connect as connectSecurely } from 'node:tls';
import { allOf } from '../../domain/concurrency.js';
import { QuaysideError } from '../../domain/failures.js';
import type { HttpSettings } from './schema.js';

const CONNECT_TIMEOUT_MS = 10_000;

/** No request is sent: any of them, even a GET, might change something. */
export async function checkHosts({ create, update, delete: remove }: HttpSettings): Promise<string> {
  const origins = new Set([create, update, remove].flatMap((request) => (request ? new URL(request.url).origin : [])));
  await allOf([...origins].map((origin) => tryConnection(new URL(origin))));
  return 'takes a connection';
}

async function tryConnection(url: URL): Promise<void> {
  const isSecure = url.protocol === 'https:';
  const host = url.hostname.replace(/^\[|\]$/g, '');
  const address = { host, port: Number(url.port || (isSecure ? 443 : 80)) };
  const socket = isSecure
    ? connectSecurely({ ...address, servername: isIP(host) ? undefined : host })
    : connect(address);
  socket.setTimeout(CONNECT_TIMEOUT_MS, () => socket.destroy(new Error(`no answer in ${CONNECT_TIMEOUT_MS / 1000} s`)));
  try {
    await once(socket, isSecure ? 'secureConnect' : 'connect');
  } catch (error) {
    // A name with several addresses fails with a code alone.
    const cause = (error as Error).message || (error as NodeJS.ErrnoException).code;
    throw new QuaysideError('NetworkError', `Cannot connect to ${url.host}: ${cause}. Check load.http.`);
  } finally {
    socket.destroy();
  }
}
