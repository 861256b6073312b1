import { connect, type Socket } from 'node:net';
import { Duplex } from 'node:stream';
import { setImmediate } from 'node:timers/promises';
import { connect as connectTls, TLSSocket, type ConnectionOptions } from 'node:tls';
import { failureOf, QuaysideError } from '../../domain/failures.js';
import type { DownloadSink } from '../contracts/place.js';
import type { Control } from './control.js';
import { certificateFailure } from './tls.js';

/** Reading pauses while this much waits for the sink. */
const READ_AHEAD_BYTES = 2 << 20;
/** Each piece that leaves counts as progress, so it must be small enough for a slow link. */
const PIECE_BYTES = 128 << 10;

/** The connection that carries one file or listing. */
export class DataConnection {
  /** How many bytes it has carried. */
  length = 0;
  /** Whether the server ended it with TLS's closing alert, which a cut cannot imitate. Needs `watchesEnd`. */
  isEndProven = false;
  private socket: Socket;
  private stage: 'connected' | 'secured' | undefined;
  private isCut = false;
  private failure: unknown;
  private onChange = (): void => {};
  private readonly endWithControl = (): void => this.destroy(this.control.ended.reason);

  /** It goes to the address of the control connection, whichever address the server named. */
  constructor(
    private readonly control: Control,
    private readonly port: number,
  ) {
    control.ended.throwIfAborted();
    this.socket = this.watch(connect({ host: control.socket.remoteAddress, port, noDelay: true }));
    control.ended.addEventListener('abort', this.endWithControl);
    control.data = 'awaited';
  }

  /** Does not wait for the TLS handshake, because most servers answer that only after the transfer's command. */
  async open(tls: ConnectionOptions | undefined, watchesEnd = false): Promise<void> {
    const { control } = this;
    this.socket.once('connect', () => this.reach('connected'));
    await this.until(() => this.stage === 'connected');
    if (!tls) return;
    const carrier = watchesEnd ? this.carrierOf(this.socket) : this.socket;
    this.socket = this.watch(connectTls({ ...tls, socket: carrier, session: control.tlsSession }))
      // TLS 1.3 may accept a ticket only once.
      .on('session', (session: Buffer) => (control.tlsSession = session))
      .once('secureConnect', () => this.reach('secured'));
  }

  /** Says at once that Quayside will send nothing, for a server that waits for that. Only TLS 1.3 allows it. */
  closeEarly(): void {
    const { socket } = this;
    if (socket instanceof TLSSocket)
      socket.once('secureConnect', () => socket.getProtocol() === 'TLSv1.3' && socket.end());
  }

  /** Resolves at the end of the stream. What arrives while the sink is busy goes to it in one call. */
  async read(sink: DownloadSink): Promise<void> {
    const { socket, control } = this;
    let chunks: Buffer[] = [];
    let [given, isEnded] = [0, false];
    socket.on('data', (chunk: Buffer) => {
      chunks.push(chunk);
      if ((this.length += chunk.length) - given >= READ_AHEAD_BYTES) socket.pause();
      this.onChange();
    });
    socket.once('end', () => {
      [isEnded, this.isEndProven] = [true, this.stage === 'secured' && !this.isCut];
      this.onChange();
    });
    for (;;) {
      await this.until(() => chunks.length > 0 || isEnded);
      if (chunks.length === 0) return;
      const batch = chunks;
      [chunks, given] = [[], this.length];
      socket.resume();
      control.heard();
      control.data = 'held up';
      await sink(batch);
      control.data = 'awaited';
    }
  }

  /** Sends nothing before the certificate is checked. */
  async write(content: Buffer | AsyncIterable<Buffer>): Promise<void> {
    const { socket, control } = this;
    await this.until(() => this.stage === 'secured' || !(socket instanceof TLSSocket));
    // A socket that is closed with unread bytes is reset, and the server may then lose the end of the file.
    socket.resume();
    control.data = 'held up';
    for await (const chunk of Buffer.isBuffer(content) ? [content] : content) {
      control.data = 'awaited';
      for (let at = 0; at < chunk.length; at += PIECE_BYTES) {
        const piece = chunk.subarray(at, at + PIECE_BYTES);
        socket.write(piece, (error) => {
          if (error) return this.destroy(this.explain(error));
          this.length += piece.length;
          this.onChange();
        });
        const end = this.length + piece.length;
        await this.until(() => this.length === end);
        control.heard();
      }
      control.data = 'held up';
    }
    control.data = 'awaited';
    // While the handshake's last bytes are on their way, Node would close TCP without the closing alert of TLS.
    if (this.length === 0) await setImmediate().then(() => new Promise((resolve) => socket.write('', resolve)));
    socket.end();
  }

  /** What still reads or writes fails with `reason`. */
  destroy(reason: unknown): void {
    this.failure ??= reason;
    this.socket.destroy();
    this.onChange();
  }

  /** To be called once, when nothing reads or writes any more. */
  close(): void {
    this.socket.destroy();
    this.control.ended.removeEventListener('abort', this.endWithControl);
    this.control.data = 'none';
  }

  private reach(stage: 'connected' | 'secured'): void {
    this.stage = stage;
    this.onChange();
  }

  private async until(isReady: () => boolean): Promise<void> {
    while (!isReady()) {
      if (this.failure) throw this.failure;
      await new Promise<void>((resolve) => (this.onChange = resolve));
    }
  }

  private watch<Kind extends Socket>(socket: Kind): Kind {
    return socket.on('error', (error) => {
      const untrusted = certificateFailure(error, `a data connection to ${this.control.address}`);
      if (untrusted) this.control.end(untrusted);
      else this.destroy(this.explain(error));
    });
  }

  /** Node reports TLS's closing alert and a bare end of TCP alike. Only what stands between the two can tell them apart. */
  private carrierOf(tcp: Socket): Duplex {
    const carrier = new Duplex({
      allowHalfOpen: false,
      read() {},
      write: (chunk: Buffer, _, done) => (tcp.writable ? tcp.write(chunk, () => done()) : done()),
      final: (done) => tcp.end(() => done()),
      destroy(error, done) {
        tcp.destroy();
        done(error);
      },
    });
    tcp.on('data', (chunk) => carrier.push(chunk));
    // By the next turn of the event loop, TLS has read all that came before.
    tcp.once(
      'end',
      () =>
        void setImmediate().then(() => {
          this.isCut = true;
          carrier.push(null);
        }),
    );
    return carrier;
  }

  private explain(error: NodeJS.ErrnoException): QuaysideError {
    const { address } = this.control;
    const message =
      error.syscall === 'connect'
        ? `Cannot open a data connection to port ${this.port} of ${address}: ${error.code}. The firewalls on both sides must allow the server's passive ports.`
        : `A data connection to ${address} was lost: ${failureOf(error).message.trim()}.`;
    return new QuaysideError('NetworkError', message);
  }
}
