import { once } from 'node:events';
import { createServer, type AddressInfo, type Socket } from 'node:net';
import ssh2, { type Algorithms, type AuthContext, type AuthenticationType, type Connection, type Prompt } from 'ssh2';
import { hostKeyOf } from '../../connectors/sftp/login/known-hosts.js';
import { LOOPBACK } from '../../worker/local/ports.js';
import { serveFiles } from './fault-files.js';
import { FaultScript, type Faults } from './faults.js';
import { generateHostKey } from './host-key.js';
import { scratchFolder } from './scratch.js';
import type { SftpServer } from './sftp-server.js';

export interface FaultServerOptions {
  username?: string;
  password?: string;
  folder?: string;
  port?: number;
  faults?: Faults;
  /** The steps of a login, in order, each with the methods that pass it. A password by default. */
  login?: AuthenticationType[][];
  /** The public key line that `publickey` accepts. */
  authorizedKey?: string;
  /** The rounds of a keyboard-interactive login. One of the first round's answers must be the password. */
  prompts?: Prompt[][];
  algorithms?: Algorithms;
}

/** An SFTP server in this process, over a real folder, that goes wrong as `faults` says. */
export async function startFaultServer(options: FaultServerOptions = {}): Promise<FaultServer> {
  const server = new FaultServer(options);
  await server.start();
  return server;
}

export class FaultServer extends FaultScript implements SftpServer {
  readonly folder: string;
  readonly directory = '/';
  readonly username: string;
  /** The one that it accepts. `connection` follows it. */
  password: string;
  port: number;
  private hostKey = generateHostKey().text;
  private loggedIn = 0;
  private readonly sockets = new Set<Socket>();
  private readonly listener = createServer({ noDelay: true }, (socket) => this.accept(socket));

  constructor(private readonly options: FaultServerOptions) {
    super(options.faults ?? {});
    this.folder = options.folder ?? scratchFolder('partner');
    this.username = options.username ?? 'partner';
    this.password = options.password ?? crypto.randomUUID();
    this.port = options.port ?? 0;
  }

  get connection(): { host: string; port: number; username: string; password: string } {
    return { host: LOOPBACK, port: this.port, username: this.username, password: this.password };
  }

  get fingerprint(): string {
    return hostKeyOf((ssh2.utils.parseKey(this.hostKey) as ssh2.ParsedKey).getPublicSSH()).fingerprint;
  }

  swapHostKey(): void {
    this.hostKey = generateHostKey().text;
  }

  /** After `stop`, listens again on the same port. */
  async start(): Promise<void> {
    await once(this.listener.listen(this.port, LOOPBACK), 'listening');
    this.port = (this.listener.address() as AddressInfo).port;
  }

  /** Cuts every connection. New ones are refused. */
  readonly stop = async (): Promise<void> => {
    for (const socket of this.sockets) socket.destroy();
    await new Promise((resolve) => this.listener.close(resolve));
  };

  private accept(socket: Socket): void {
    const { counts } = this;
    counts.connections++;
    socket.on('error', () => {});
    const crowded = this.sockets.size >= (this.faults.maxConnections ?? Infinity);
    if (this.strikesNext('dropConnections') || this.strikes('maxConnections', crowded))
      return void socket.resetAndDestroy();
    counts.openSockets = this.sockets.add(socket).size;
    counts.mostOpenSockets = Math.max(counts.mostOpenSockets, counts.openSockets);
    const forget = (): void => {
      this.sockets.delete(socket);
      counts.openSockets = this.sockets.size;
    };
    // The client may be back as soon as it has our goodbye, which is before `close`.
    socket.on('finish', forget).on('close', forget);
    if (this.strikesNext('silentConnections')) return void socket.resume();
    const config = { hostKeys: [this.hostKey], algorithms: this.options.algorithms };
    new ssh2.Server(config, (client) => this.serve(client, socket)).injectSocket(socket);
  }

  private serve(client: Connection, socket: Socket): void {
    const steps = [...(this.options.login ?? [['password']])];
    let channels = 0;
    client.on('error', () => {});
    client.on('authentication', (context) =>
      this.judge(context, steps[0]!, socket, (passed) => {
        if (passed) steps.shift();
        if (steps[0]) context.reject(steps[0], passed);
        else context.accept();
      }),
    );
    client.on('ready', () => {
      this.loggedIn++;
      client.once('close', () => this.loggedIn--);
    });
    client.on('session', (accept, reject) => {
      if (this.strikes('maxChannels', channels >= (this.faults.maxChannels ?? Infinity))) return reject();
      channels++;
      this.counts.channels++;
      const session = accept().on('close', () => channels--);
      if (this.strikes('loginScript')) session.on('subsystem', (start) => start().write(this.faults.loginScript));
      else if (this.strikes('expiredAfterLogin'))
        session.on('subsystem', (start) => {
          const channel = start();
          channel.stderr.write('WARNING: Your password has expired.\n', () => channel.end());
        });
      else session.on('sftp', (start) => serveFiles(start(), this.folder, this, () => socket.destroySoon()));
    });
  }

  private judge(
    context: AuthContext,
    methods: AuthenticationType[],
    socket: Socket,
    verdict: (passed: boolean) => void,
  ): void {
    if (context.method === 'password') this.counts.logins++;
    if (!methods.includes(context.method)) return verdict(false);
    const isRight = (password: string): boolean =>
      context.username === this.username &&
      password === this.password &&
      !this.strikes('maxLogins', this.loggedIn >= (this.faults.maxLogins ?? Infinity));
    if (context.method === 'password') {
      if (this.strikes('hangUpOnPassword')) socket.end();
      else if (this.strikes('expiredPassword'))
        context.requestChange('Your password has expired', () => verdict(false));
      else verdict(isRight(context.password));
    } else if (context.method === 'keyboard-interactive') {
      const [first = [], ...later] = this.options.prompts ?? [[{ prompt: 'Password: ', echo: false }]];
      const goOn = (passed: boolean): void =>
        later[0] ? context.prompt(later.shift()!, () => goOn(passed)) : verdict(passed);
      context.prompt(first, (answers) => {
        if (!Array.isArray(answers)) return;
        this.counts.logins++;
        goOn(answers.some(isRight));
      });
    } else if (context.method === 'publickey') {
      const key = ssh2.utils.parseKey(this.options.authorizedKey ?? '');
      if (key instanceof Error || !key.getPublicSSH().equals(context.key.data)) verdict(false);
      else if (context.signature) verdict(key.verify(context.blob!, context.signature, context.hashAlgo));
      else context.accept();
    }
  }
}
