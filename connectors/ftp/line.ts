import type { ConnectionOptions } from 'node:tls';
import { parseEpsvResponse, parsePasvResponse } from 'basic-ftp/dist/transfer.js';
import { isFailure, QuaysideError } from '../../domain/failures.js';
import { readablePath } from '../../domain/remote-paths.js';
import { isDone, isUnknownCommand, quote, refusal, TurnedAway, type Control, type Reply } from './control.js';
import { DataConnection } from './data-connection.js';
import { isLimit, type Server } from './login.js';

/** A server keeps a passive port open only for a while. */
const PORT_KEEPS_MS = 2_000;
const PORT_TRIES = 4;

export interface Transfer {
  command: string;
  /** For messages, such as `read /out/a.csv`. */
  action: string;
  /** Where to start in the file. `move` learns whether the server agreed. */
  offset?: number;
  /** Commands whose replies are wanted once the transfer is over. */
  after?: string[];
  /** Asks for the next transfer's port along with those. */
  isFollowed?: boolean;
  watchesEnd?: boolean;
  /** Reads or writes. `started` resolves when the server has accepted the command. */
  move: (data: DataConnection, state: { started: Promise<void>; offset: number }) => Promise<void>;
}

export interface Transferred {
  /** A refusal if the server did not start the transfer, and otherwise its confirmation. */
  reply: Reply;
  data: DataConnection;
  after: Reply[];
}

/**
 * One login, which carries one transfer at a time. A file costs it five round trips or more: the port, TCP, TLS, the
 * bytes, and the confirmation. So the checks of one file and the port of the next are asked for together.
 */
export class Line {
  private nextPort: { reply: Promise<Reply>; askedMs: number } | undefined;

  constructor(
    readonly control: Control,
    readonly server: Server,
    private readonly tls: ConnectionOptions | undefined,
  ) {}

  /** vsftpd reads no command during a transfer. Other servers would answer out of turn, or refuse. */
  get queuesBehindTransfers(): boolean {
    return this.server.software === 'vsftpd' && this.control.sendsAhead;
  }

  ask(commands: string[]): Promise<Reply[]> {
    return Promise.all(commands.map((command) => this.control.request(command)));
  }

  /** Asks for a passive port, for the next transfer. */
  preparePort(): void {
    this.nextPort ??= { reply: this.askPort(), askedMs: Date.now() };
  }

  async transfer(transfer: Transfer): Promise<Transferred> {
    const { control } = this;
    const port = await this.takePort();
    const isResumed = transfer.offset && (await control.request(`REST ${transfer.offset}`)).code === 350;
    const data = new DataConnection(control, port);
    try {
      await data.open(this.tls, transfer.watchesEnd);
      return await this.run(transfer, data, isResumed ? transfer.offset! : 0);
    } finally {
      data.close();
    }
  }

  private async run(transfer: Transfer, data: DataConnection, offset: number): Promise<Transferred> {
    const { control } = this;
    const askAfter = () => {
      const replies = (transfer.after ?? []).map((command) => control.request(command));
      if (transfer.isFollowed && control.sendsAhead) this.preparePort();
      return replies;
    };
    let isStarted = false;
    let replied!: Promise<Reply>;
    const started = new Promise<void>((resolve, reject) => {
      replied = control.request(transfer.command, () => {
        isStarted = true;
        resolve();
      });
      // An error is costly to make, and most transfers need none.
      replied.then((reply) => {
        if (isStarted && isDone(reply)) return;
        const stop = this.failureOf(transfer, reply);
        reject(stop);
        if (!isDone(reply)) data.destroy(stop);
      }, reject);
    });
    started.catch(() => {});
    const askedAhead = this.queuesBehindTransfers ? askAfter() : undefined;

    const failure = await transfer.move(data, { started, offset }).catch((error: unknown) => {
      data.destroy(error);
      control.data = 'none';
      return error;
    });
    // The server's reply says more than a broken data connection does, and keeps the later replies in step.
    const reply = await replied;
    if (failure && !isFailure(failure, 'NetworkError') && !isFailure(failure, 'FileRefused')) throw failure;
    if (!isDone(reply)) {
      const error = this.failureOf(transfer, reply);
      // A reply may repeat the file's name, which can hold any words.
      const words = { ...reply, message: reply.message.replace(transfer.command.replace(/^\S+ ?/, ''), '') };
      if (!isStarted && reply.code < 500 && isLimit(words)) throw new TurnedAway(control.address, reply);
      if (isStarted || [425, 426, 521, 522].includes(reply.code)) throw error;
      await Promise.all(askedAhead ?? []);
      return { reply, data, after: [] };
    }
    if (failure) throw failure;
    return { reply, data, after: await Promise.all(askedAhead ?? askAfter()) };
  }

  /** For a final reply that came before all was moved. */
  private failureOf({ action }: Transfer, reply: Reply): QuaysideError {
    const { address } = this.control;
    if ([521, 522].includes(reply.code) && /reuse|resum|prot/i.test(reply.message))
      return new QuaysideError('Unsupported', `${address} refused the TLS of a data connection: ${quote(reply)}.`);
    // A full disk, or a file that cannot be read.
    if ((reply.code >= 550 || [451, 452].includes(reply.code)) && !/connection|network|socket/i.test(reply.message))
      return refusal(action, reply);
    return new QuaysideError('NetworkError', `${address} could not ${readablePath(action)}: ${quote(reply)}.`);
  }

  private askPort(): Promise<Reply> {
    return this.control.request(this.server.needsPasv ? 'PASV' : 'EPSV');
  }

  private async takePort(): Promise<number> {
    const { nextPort, server, control } = this;
    this.nextPort = undefined;
    let reply = await (nextPort && Date.now() - nextPort.askedMs < PORT_KEEPS_MS ? nextPort.reply : this.askPort());
    if (reply.code >= 500) {
      server.needsPasv = true;
      reply = await this.askPort();
    }
    // Two of ProFTPD's logins may choose the same port at once. The one that loses gets another if it asks again.
    for (let tries = 1; reply.code === 425 && tries < PORT_TRIES; tries++) reply = await this.askPort();
    const port = portIn(reply);
    if (port) return port;
    const type = isUnknownCommand(reply) || reply.code === 550 ? 'Unsupported' : 'NetworkError';
    throw new QuaysideError(
      type,
      `${control.address} gave no passive port: ${quote(reply)}. Quayside needs passive mode.`,
    );
  }
}

function portIn({ code, message }: Reply): number | undefined {
  try {
    const port = code === 229 ? parseEpsvResponse(message) : code === 227 ? parsePasvResponse(message).port : 0;
    return port > 0 && port <= 65_535 ? port : undefined;
  } catch {
    return undefined;
  }
}
