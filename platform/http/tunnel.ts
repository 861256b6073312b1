import { once } from 'node:events';
import { request, type IncomingMessage } from 'node:http';
import { connect, isIP, type Socket } from 'node:net';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { connect as connectSecurely } from 'node:tls';
import { trustedAuthorities, untrustedCertificate } from '../authorities.js';
import {
  forbiddenBy,
  hostAndPort,
  loginRefusedBy,
  nameOfProxy,
  noAnswerFrom,
  notUnderstoodBy,
  refusalBy,
  unreachableFrom,
  type Address,
  type Proxy,
} from './proxy.js';

export const CONNECT_LIMIT_MS = 30_000;
/** A proxy answers the start of TLS or SOCKS5 by itself, so this does not include the way to the target. */
const FIRST_ANSWER_MS = 10_000;

/** Starts TLS with the server at `address`, on a new connection or inside `socket`. */
export const startTls = (address: Address, socket?: Socket): Socket =>
  connectSecurely({
    ...address,
    socket,
    servername: isIP(address.host) ? undefined : address.host,
    secureContext: trustedAuthorities(),
  });

/** Pass it to `openTunnel` at once. */
export function dialProxy({ kind, host, port }: Proxy): Socket {
  const socket = kind === 'https' ? startTls({ host, port }) : connect({ host, port });
  // A reset may come between two users of the socket. The next one finds it closed.
  return socket.setNoDelay(true).on('error', () => {});
}

/** Resolves to a tunnel to `target`, for a client that speaks first. Without `target`, to a connection to the proxy. */
export async function connectThrough(
  proxy: Proxy,
  target: Address | undefined,
  { limitMs = CONNECT_LIMIT_MS, signal }: { limitMs?: number; signal?: AbortSignal },
): Promise<Socket> {
  signal?.throwIfAborted();
  const socket = dialProxy(proxy);
  const deadline = setTimeout(() => socket.destroy(new Error(`silent for ${limitMs / 1000} s`)), limitMs);
  const abort = () => socket.destroy(new Error('cancelled'));
  signal?.addEventListener('abort', abort);
  try {
    await (target ? openTunnel(socket, proxy, target) : reach(socket, proxy));
    return socket.resume();
  } catch (error) {
    socket.destroy();
    signal?.throwIfAborted();
    throw error;
  } finally {
    clearTimeout(deadline);
    signal?.removeEventListener('abort', abort);
  }
}

/**
 * Has the proxy connect `socket` to `target`, whose name the proxy looks up. The socket is then paused, and holds whatever
 * the target has already said. To give up, destroy it with an error.
 */
export async function openTunnel(socket: Socket, proxy: Proxy, target: Address): Promise<void> {
  await reach(socket, proxy);
  const greeting = await (proxy.kind === 'socks5' ? askSocks : askHttp)(socket, proxy, target);
  socket.pause().unshift(greeting);
}

async function reach(socket: Socket, proxy: Proxy): Promise<void> {
  await once(socket, 'connect').catch((error: NodeJS.ErrnoException) => {
    throw noAnswerFrom(proxy, error.code ?? error.message);
  });
  if (proxy.kind !== 'https') return;
  expectAnswer(socket, 'secureConnect');
  await once(socket, 'secureConnect').catch((error: NodeJS.ErrnoException) => {
    throw untrustedCertificate(error, nameOfProxy(proxy)) ?? notUnderstoodBy(proxy, error.code ?? error.message);
  });
}

function expectAnswer(socket: Socket, event: 'secureConnect' | 'data'): void {
  const deadline = setTimeout(
    () => socket.destroy(new Error(`silent for ${FIRST_ANSWER_MS / 1000} s`)),
    FIRST_ANSWER_MS,
  );
  for (const name of [event, 'close']) socket.once(name, () => clearTimeout(deadline));
}

async function askHttp(socket: Socket, proxy: Proxy, target: Address): Promise<Buffer> {
  const path = hostAndPort(target);
  const headers = { host: path, connection: 'keep-alive', 'user-agent': 'Quayside', ...proxy.headers };
  const asking = request({ method: 'CONNECT', path, headers, createConnection: () => socket }).end();
  const [{ statusCode = 0 }, , greeting] = (await once(asking, 'connect').catch((error: Error) => {
    // A proxy is also silent while it waits for the target.
    throw ('code' in error ? notUnderstoodBy : noAnswerFrom)(proxy, error.message);
  })) as [IncomingMessage, Socket, Buffer];
  if (statusCode >= 300) throw refusalBy(proxy, target, statusCode);
  return greeting;
}

async function askSocks(socket: Socket, proxy: Proxy, destination: Address): Promise<Buffer> {
  const { SocksClient } = await import('socks');
  if (socket.destroyed) throw noAnswerFrom(proxy, 'it closed the connection');
  const { host, port, username: userId, password } = proxy;
  expectAnswer(socket, 'data');
  await SocksClient.createConnection({
    command: 'connect',
    proxy: { type: 5, host, port, userId, password },
    destination,
    existing_socket: socket,
  }).catch(({ message }: Error) => {
    // The library's error is left behind, because it holds the password.
    if (/authentication/i.test(message)) throw loginRefusedBy(proxy);
    const answer = /rejected connection - (\w+)/.exec(message)?.[1];
    if (!answer) throw (/timed out/.test(message) ? noAnswerFrom : notUnderstoodBy)(proxy, message);
    throw (answer === 'NotAllowed' ? forbiddenBy : unreachableFrom)(proxy, destination, `SOCKS5 ${answer}`);
  });
  // In the next turn, the library emits what came behind the proxy's reply, whether or not anybody listens.
  const early: Buffer[] = [];
  const keep = (data: Buffer) => early.push(data);
  socket.on('data', keep);
  await nextTurn();
  socket.off('data', keep);
  return Buffer.concat(early);
}
