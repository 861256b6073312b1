import { setMaxListeners } from 'node:events';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import type { Client } from 'ssh2';
import { QuaysideError } from '../../../domain/failures.js';
import type { Proxy } from '../../../platform/http/proxy.js';
import { dialProxy, openTunnel } from '../../../platform/http/tunnel.js';
import { connectRingSocket } from '../wire/ring-socket.js';
import { widenWindow } from '../wire/ssh2-internals.js';
import { startHandshake, type Handshake } from './handshake.js';
import type { Hop } from './hop.js';

const GOODBYE_MS = 1_000;

type Login = Pick<Handshake, 'hop' | 'algorithms' | 'checkKey' | 'beforeLogin' | 'trace'>;

/** One TCP connection and the SSH sessions inside it: the server's, within the jump host's if there is one. */
export class SshLink {
  /** Resolves once the socket is closed. */
  readonly closed: Promise<void>;
  readonly socket: Socket;
  private readonly clients: Client[] = [];
  private readonly life = new AbortController();

  /** `onGreeting` is called when the first host, not the proxy, shows a sign of life. */
  constructor(
    { host, port }: Hop,
    private readonly proxy: Proxy | undefined,
    private readonly onGreeting: () => void,
  ) {
    setMaxListeners(0, this.ended);
    this.socket = proxy ? dialProxy(proxy) : connectRingSocket(host, port);
    this.closed = new Promise((resolve) => this.socket.once('close', () => resolve()));
  }

  /** Aborts, with the cause, when the link can no longer be used. */
  get ended(): AbortSignal {
    return this.life.signal;
  }

  /** The innermost client that is logged in. */
  get client(): Client {
    return this.clients.at(-1)!;
  }

  /** The first call logs in to the host at the other end of the socket, and the next one goes on from there. */
  async logIn(login: Login): Promise<void> {
    const isFirst = this.clients.length === 0;
    if (isFirst && this.proxy) await this.passProxy(this.proxy, login.hop);
    if (isFirst) this.socket.once('data', this.onGreeting);
    const socket = isFirst ? this.socket : await this.tunnelTo(login.hop);
    const client = startHandshake({ ...login, socket, onFailure: (error) => this.destroy(error) });
    await this.unlessEnded<void>((resolve) => client.once('ready', resolve));
    this.clients.push(client);
  }

  /** Says goodbye and waits for the server to hang up, so that it no longer counts this connection when we do not. */
  end(reason: unknown): void {
    if (this.ended.aborted) return;
    if (this.clients.length === 0) return this.destroy(reason);
    this.life.abort(reason);
    for (const client of this.clients.toReversed()) client.end();
    const patience = setTimeout(() => this.socket.destroy(), GOODBYE_MS);
    void this.closed.then(() => clearTimeout(patience));
  }

  destroy(reason: unknown): void {
    this.life.abort(reason);
    this.socket.destroy();
  }

  private passProxy(proxy: Proxy, { host, port, address }: Hop): Promise<void> {
    const fail = (error: Error) =>
      this.destroy(
        error instanceof QuaysideError
          ? error
          : new QuaysideError('NetworkError', `Cannot reach ${address}: ${error.message}.`),
      );
    return this.unlessEnded((resolve) => void openTunnel(this.socket, proxy, { host, port }).then(resolve, fail));
  }

  private tunnelTo({ host, port, address }: Hop): Promise<Duplex> {
    const jump = this.client;
    return this.unlessEnded((resolve) => {
      jump.forwardOut('127.0.0.1', 0, host, port, (error, tunnel) => {
        if (error) {
          const advice = 'Check the address as the jump host sees it, and that the jump host allows forwarding.';
          return this.destroy(
            new QuaysideError('NetworkError', `Cannot reach ${address}: ${error.message}. ${advice}`),
          );
        }
        widenWindow(jump, tunnel);
        resolve(tunnel);
      });
    });
  }

  private unlessEnded<T>(start: (resolve: (value: T) => void) => void): Promise<T> {
    return new Promise((resolve, reject) => {
      this.ended.throwIfAborted();
      this.ended.addEventListener('abort', () => reject(this.ended.reason));
      start(resolve);
    });
  }
}
