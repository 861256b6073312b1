import { isFailure, QuaysideError } from '../../../domain/failures.js';
import { checkScheme, nameOfProxy, type Proxy } from '../../../platform/http/proxy.js';
import { CHECK_FIREWALL } from '../../../platform/partner-watch.js';
import { durationMs } from '../../../platform/schemas/duration.js';
import type { HostKey, SessionOptions } from '../../contracts/place.js';
import type { Connection } from '../schema.js';
import { algorithmsFor } from './algorithms.js';
import { routeOf } from './hop.js';
import { HostKeyCheck } from './host-key-check.js';
import type { HostKeyPins } from './host-key-pins.js';
import { SshLink } from './ssh-link.js';

export interface SftpOptions extends Omit<SessionOptions, 'store' | 'acceptHostKey'> {
  pins: HostKeyPins;
}

/** Makes the connections of one session. Keys are read, and pins looked up, once for them all. */
export class Dialer {
  private constructor(
    private readonly connection: Connection,
    private readonly proxy: Proxy | undefined,
    private readonly checks: HostKeyCheck[],
    private readonly options: SftpOptions,
  ) {}

  static async of(connection: Connection, options: SftpOptions): Promise<Dialer> {
    const { proxy, jump, server } = routeOf(connection);
    const hops = jump ? [jump, server] : [server];
    const checks = await Promise.all(
      hops.map((hop) => HostKeyCheck.of(hop, options.pins, connection.legacy_algorithms)),
    );
    return new Dialer(connection, proxy, checks, options);
  }

  /** The server's key, once a connection has been made. */
  get hostKey(): HostKey {
    return this.checks.at(-1)!.accepted!;
  }

  /** Resolves to a link that is logged in. When it rejects, its socket is closed. `signal` only stops the login. */
  async dial(signal: AbortSignal, onGreeting = (): void => {}): Promise<SshLink> {
    // This loop ends, because each retry drops one of the few host key types.
    for (;;) {
      try {
        return await this.dialOnce(signal, onGreeting);
      } catch (error) {
        if (this.checks.some((check) => check.takeRetry())) continue;
        // If the retry failed because the server has no other key type, report the mismatch of the first key.
        const mismatch = this.checks.find((check) => check.mismatch)?.mismatch;
        throw mismatch && isFailure(error, 'Unsupported') ? mismatch : error;
      }
    }
  }

  private async dialOnce(signal: AbortSignal, onGreeting: () => void): Promise<SshLink> {
    signal.throwIfAborted();
    const { login_timeout, legacy_algorithms } = this.connection;
    let { hop } = this.checks[0]!;
    const link = new SshLink(hop, this.proxy, onGreeting);
    const abort = (): void => link.destroy(signal.reason);
    const deadline = setTimeout(() => {
      const through = this.proxy ? `, through ${nameOfProxy(this.proxy)},` : '';
      const advice =
        this.proxy && this.proxy.kind !== 'http' && !link.socket.bytesRead
          ? `${checkScheme(this.proxy)}.`
          : CHECK_FIREWALL;
      const message = `${hop.address}${through} did not complete the login within ${login_timeout}. ${advice}`;
      link.destroy(new QuaysideError('NetworkError', message));
    }, durationMs.parse(login_timeout));
    signal.addEventListener('abort', abort);
    try {
      for (const check of this.checks) {
        hop = check.hop;
        await link.logIn({
          hop,
          algorithms: algorithmsFor(check.types, legacy_algorithms),
          checkKey: (key) => check.check(key),
          beforeLogin: () => check.pin(),
          trace: this.options.trace,
        });
        this.options.onProgress?.();
      }
      return link;
    } catch (error) {
      link.destroy(error);
      await link.closed;
      throw error;
    } finally {
      clearTimeout(deadline);
      signal.removeEventListener('abort', abort);
    }
  }
}
