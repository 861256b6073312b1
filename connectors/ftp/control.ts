import { once } from 'node:events';
import type { Socket } from 'node:net';
import { connect as connectTls, type ConnectionOptions } from 'node:tls';
import { FTPContext, FTPError, type FTPResponse } from 'basic-ftp';
import { QuaysideError } from '../../domain/failures.js';
import { redact } from '../../domain/redaction.js';
import { readablePath } from '../../domain/remote-paths.js';
import { CHECK_FIREWALL } from '../../platform/partner-watch.js';
import { bytesOfName, nameOfBytes } from '../raw-names.js';
import { StallWatch } from '../stall-watch.js';
import { certificateFailure } from './tls.js';

export type Reply = FTPResponse;

const LONGEST_LINE = 8_192;
const LONGEST_QUOTE = 300;
/** What the releases of OpenSSL make of plain text. */
const NOT_TLS = /^ERR_SSL_(WRONG_VERSION_NUMBER|PACKET_LENGTH_TOO_LONG)$/;
/** Waiting commands leave in one TLS record. ProFTPD overlooks the rest of a record that it did not read in one go. */
const RECORD_BYTES = 1_000;
/** A firewall forgets a connection that is silent while a long transfer runs. */
const KEEP_ALIVE_MS = 30_000;

export const isDone = ({ code }: Reply): boolean => code >= 200 && code < 300;
export const isUnknownCommand = ({ code }: Reply): boolean => [500, 501, 502, 504].includes(code);

/** The server's own words, for a message. */
export const quote = ({ message }: Reply): string =>
  JSON.stringify(readablePath(redact(message).replace(/\s+/g, ' ').trim().slice(0, LONGEST_QUOTE)));

export const refusal = (action: string, reply: Reply): QuaysideError =>
  new QuaysideError('FileRefused', `The server refused to ${readablePath(action)}: ${quote(reply)}.`);

const speaksSsh = (address: string): QuaysideError =>
  new QuaysideError(
    'BadConfiguration',
    `${address} greets as an SSH server, not as an FTP server. Use sftp in place of ftp, or check the port.`,
  );

/** The server will not serve this connection now. Another one, or a later one, may be served. */
export class TurnedAway extends QuaysideError {
  constructor(
    address: string,
    readonly reply: Reply,
  ) {
    super('NetworkError', `${address} turned the connection away: ${quote(reply)}.`);
  }
}

/** Latin-1 carries every byte of a name. */
class LineContext extends FTPContext {
  unfinishedLine = '';
  /** The start of all that the server has said. */
  private opening = '';

  constructor(
    private readonly onSsh: () => void,
    private readonly trace?: (line: string) => void,
  ) {
    super(0, 'latin1');
  }

  override log(message: string): void {
    this.trace?.(redact(message.trimEnd()));
  }

  /** basic-ftp would take the start of a line for a whole reply, and refuses a chunk that holds many replies. */
  protected override _onControlSocketData(chunk: string): void {
    if (this.opening.length < 4 && (this.opening += chunk).startsWith('SSH-')) return this.onSsh();
    const lines = (this.unfinishedLine + chunk).split('\n');
    this.unfinishedLine = lines.pop()!;
    for (const line of lines) super._onControlSocketData(`${line}\n`);
    if (this.unfinishedLine.length > LONGEST_LINE) this.closeWithError(new Error('a reply does not end'));
  }
}

interface Request {
  command: string | undefined;
  onStart?: () => void;
  resolve: (reply: Reply) => void;
  reject: (error: unknown) => void;
}

/** A control connection. Commands may be sent ahead, and the replies are matched to them in order. */
export class Control {
  /** Whether a command may be sent before the last one is answered. */
  sendsAhead = false;
  /** RFC 959 has the byte 255 doubled, as Telnet does. */
  speaksTelnet = true;
  /** The state of the data connection. A server is not stalled while it waits for Quayside. */
  data: 'none' | 'awaited' | 'held up' = 'none';
  private readonly ftp: LineContext;
  private readonly life = new AbortController();
  private readonly stalls: StallWatch;
  private readonly sent: Request[] = [];
  private readonly unsent: Request[] = [];
  private isFlushing = false;
  private isSecure = false;

  constructor(
    readonly address: string,
    stallMs: number,
    private readonly onHeard: () => void,
    trace?: (line: string) => void,
  ) {
    this.stalls = new StallWatch(address, stallMs);
    this.ftp = new LineContext(() => this.end(speaksSsh(address)), trace);
    // One task that never ends takes every reply, because basic-ftp allows one task at a time.
    void this.ftp.handle(undefined, (reply) => this.receive(reply));
  }

  /** Aborted, with the reason, once the connection is closed. */
  get ended(): AbortSignal {
    return this.life.signal;
  }

  get socket(): Socket {
    return this.ftp.socket;
  }

  /** The newest TLS session. Servers want a data connection to resume it, as proof that it is the same client. */
  get tlsSession(): Buffer | undefined {
    return this.ftp.tlsSessionStore;
  }

  set tlsSession(session: Buffer) {
    this.ftp.tlsSessionStore = session;
  }

  async connect(host: string, port: number): Promise<void> {
    this.ended.throwIfAborted();
    await this.event(this.socket.connect({ host, port }), 'connect');
    this.socket.setNoDelay(true).setKeepAlive(true, KEEP_ALIVE_MS);
  }

  /** Resolves once the certificate is checked. Nothing that came in plain text counts after that. */
  async secure(options: ConnectionOptions): Promise<void> {
    this.ftp.unfinishedLine = '';
    this.ftp.socket = connectTls({ ...options, socket: this.socket });
    this.socket.setKeepAlive(true, KEEP_ALIVE_MS);
    await this.event(this.socket, 'secureConnect');
    this.isSecure = true;
  }

  /** From now on, the connection ends if the server is silent for too long. */
  watchForStalls(): void {
    const isWaiting = () => (this.data === 'none' ? this.sent.length > 0 : this.data === 'awaited');
    this.ended.addEventListener(
      'abort',
      this.stalls.watch(isWaiting, (error) => this.end(error)),
    );
  }

  heard(): void {
    this.stalls.heard();
    this.onHeard();
  }

  /**
   * Resolves to the final reply, even if that is a refusal. `onStart` is called for a reply that announces a transfer.
   * Without a command, it waits for the greeting.
   */
  request(command?: string, onStart?: () => void): Promise<Reply> {
    const reply = new Promise<Reply>((resolve, reject) => {
      this.ended.throwIfAborted();
      this.unsent.push({ command, onStart, resolve, reject });
      this.sendWaiting();
    });
    // A command that was sent ahead may fail before anybody waits for it.
    reply.catch(() => {});
    return reply;
  }

  /** Closes the connection, and fails every request with `reason`. */
  end(reason: unknown): void {
    if (this.ended.aborted) return;
    this.life.abort(reason);
    this.ftp.close();
    for (const { reject } of [...this.sent.splice(0), ...this.unsent.splice(0)]) reject(reason);
  }

  private sendWaiting(): void {
    while (this.unsent[0] && !this.isFlushing && (this.sendsAhead || this.sent.length === 0)) {
      const request = this.unsent.shift()!;
      if (request.command !== undefined) {
        const bytes = bytesOfName(request.command).toString('latin1');
        this.ftp.send(this.speaksTelnet ? bytes.replaceAll('\xff', '\xff\xff') : bytes);
      }
      this.sent.push(request);
      if (this.socket.writableLength > RECORD_BYTES) this.flush();
    }
  }

  private flush(): void {
    this.isFlushing = true;
    this.socket.write('', () => {
      this.isFlushing = false;
      this.sendWaiting();
    });
  }

  private receive(received: Error | FTPResponse): void {
    if (received instanceof Error && !(received instanceof FTPError)) return this.end(this.explain(received));
    const reply = { code: received.code, message: nameOfBytes(Buffer.from(received.message, 'latin1')) };
    const request = this.sent[0];
    this.heard();
    if (reply.code === 421) return this.end(new TurnedAway(this.address, reply));
    if (!request) return this.end(new QuaysideError('NetworkError', `${this.address} said ${quote(reply)} unasked.`));
    if (reply.code < 200) return request.onStart?.();
    this.sent.shift()!.resolve(reply);
    this.sendWaiting();
  }

  private async event(socket: Socket, name: string): Promise<void> {
    // Every error of the socket ends the connection, with a better reason.
    await once(socket, name, { signal: this.ended }).catch(() => {});
    this.ended.throwIfAborted();
  }

  private explain(error: NodeJS.ErrnoException): QuaysideError {
    const { address } = this;
    error.message = error.message.replace(' (control socket)', '').replace(/\.$/, '');
    if (NOT_TLS.test(error.code ?? '')) return this.explainPlainText();
    if (/^ERR_SSL_.*(VERSION|PROTOCOL|HANDSHAKE_FAILURE|KEY_TOO_SMALL)/.test(error.code ?? '') && !this.tlsSession) {
      const advice = 'Check port and tls. The server must offer TLS 1.2 or later.';
      return new QuaysideError('Unsupported', `${address} does not speak TLS as expected (${error.code}). ${advice}`);
    }
    const cause = error.message || error.code;
    const message = /^(connect|getaddrinfo)|^$/.test(error.syscall ?? error.message)
      ? `Cannot connect to ${address}: ${cause}. ${CHECK_FIREWALL}`
      : `The connection to ${address} was lost: ${cause}.`;
    return certificateFailure(error, address) ?? new QuaysideError('NetworkError', message);
  }

  /** vsftpd writes a fatal error past its own TLS. OpenSSL has consumed that text, so it cannot be quoted. */
  private explainPlainText(): QuaysideError {
    const { address } = this;
    if (!this.isSecure)
      return new QuaysideError(
        'BadConfiguration',
        `${address} does not start with TLS. Check port and tls: most servers need tls: explicit.`,
      );
    if (!this.sent[0]?.command?.startsWith('PASS '))
      return new QuaysideError('NetworkError', `The connection to ${address} was lost: the server broke off TLS.`);
    return new QuaysideError(
      'Unsupported',
      `${address} broke off TLS after the password. vsftpd does that when it cannot start the session ("500 OOPS"). ` +
        "Ask the partner to check that the account's top folder exists, and is read-only or has allow_writeable_chroot=YES.",
    );
  }
}
