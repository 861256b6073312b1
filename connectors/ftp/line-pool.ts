import { setTimeout as sleep } from 'node:timers/promises';
import type { ConnectionOptions } from 'node:tls';
import { failureOf, isFailure } from '../../domain/failures.js';
import { PartnerWatch } from '../../platform/partner-watch.js';
import { durationMs } from '../../platform/schemas/duration.js';
import {
  ConnectionSlots,
  isKeptToOneConnection,
  keepToOneConnection,
  noLongerNeeded,
  type Slot,
} from '../connection-slots.js';
import type { SessionOptions } from '../contracts/place.js';
import { Control, TurnedAway, type Reply } from './control.js';
import { Line } from './line.js';
import { identifyServer, logIn, prepareTransfers, type Server } from './login.js';
import { addressOf, type Connection } from './schema.js';
import { tlsOptionsOf } from './tls.js';

/** How many commands one connection is sent at once. */
export const BATCH = 1_000;
/** A login takes about as long as this many small transfers. */
export const TURNS_PER_LOGIN = 3;
const FIRST_WAIT_MS = 100;
const MOST_WAITS = 10;

interface Job {
  /** Settles the caller's promise if the work succeeds. */
  work: (line: Line) => Promise<void>;
  reject: (error: unknown) => void;
  /** How many commands it sends, if it needs the connection for nothing else. */
  commands?: number;
  /** How often the server has turned it away on the last connection. */
  waits: number;
}

/** A session's logins, and the work that waits for them. It starts with one, and makes do with what the server allows. */
export class LinePool {
  readonly address: string;
  server!: Server;
  private readonly account: string;
  private readonly partner: PartnerWatch;
  private readonly slots: ConnectionSlots;
  private readonly tls: ConnectionOptions | undefined;
  private readonly isCareful: boolean;
  /** Those that are logging in too. */
  private readonly controls = new Set<Control>();
  private readonly retiring = new WeakSet<Control>();
  private idle: Line[] = [];
  private readonly questions: Job[] = [];
  private readonly urgent: Job[] = [];
  private readonly turns: Job[] = [];
  private isStarting = false;
  private mayGrow: boolean;
  private secondLogin: Promise<void> | undefined;
  private wanted = 1;

  /** Aborting `life` closes everything, and the pool aborts it when it fails. */
  constructor(
    private readonly connection: Connection,
    private readonly options: SessionOptions,
    private readonly life: AbortController,
  ) {
    this.address = addressOf(connection);
    this.account = `${connection.username}@${this.address}`;
    this.partner = PartnerWatch.of(this.address);
    this.slots = ConnectionSlots.of(this.address);
    this.tls = tlsOptionsOf(connection);
    this.isCareful = connection.transfer === 'cautious' || Boolean(options.afterStall);
    this.mayGrow = !this.isCareful && !isKeptToOneConnection(this.account);
    life.signal.addEventListener('abort', () => {
      for (const control of this.controls) control.end(life.signal.reason);
      for (const jobs of [this.questions, this.urgent, this.turns])
        for (const { reject } of jobs.splice(0)) reject(life.signal.reason);
    });
  }

  get hasWaitingTurns(): boolean {
    return this.turns.length > 0;
  }

  /** Logs in. If the server is full, this waits for another of this process's connections, and tries again for a while. */
  async start(): Promise<void> {
    const { connection, options, slots } = this;
    const { signal } = this.life;
    const longestWaitMs = durationMs.parse(connection.login_timeout) / 16;
    this.isStarting = true;
    for (let waitMs = 0, limit = connection.max_connections; ; waitMs = 2 * waitMs || FIRST_WAIT_MS) {
      const slot = await slots.takeFirst(limit, signal, options.onProgress);
      // The server takes a moment to notice that the slot's last connection is gone. `addLine` reports an abort.
      if (waitMs > 0) await sleep(waitMs, undefined, { signal }).catch(() => {});
      try {
        await this.partner.watch(signal, (onGreeting) => this.addLine(this.newControl(slot, onGreeting)));
        break;
      } catch (error) {
        if (!(error instanceof TurnedAway) || waitMs > longestWaitMs) throw error;
        limit = slots.inUse || limit;
      }
    }
    this.isStarting = false;
    this.dispatch();
  }

  /** Opens, in the background, up to so many connections. */
  grow(connections: number): void {
    this.wanted = Math.min(this.connection.max_connections, Math.max(this.wanted, connections));
    if (this.life.signal.aborted || this.isStarting) return;
    while (this.mayGrow && this.controls.size < this.wanted) if (!this.addFurtherLine()) break;
  }

  /** Sends commands that need no data connection, in one go with those of other callers. */
  ask(commands: string[]): Promise<Reply[]> {
    return this.enqueue(this.questions, (line) => line.ask(commands), commands.length);
  }

  /** Gives `work` a connection to itself. It runs again on another, if the server turns it away for having too many. */
  run<T>(work: (line: Line) => Promise<T>, { isUrgent = false } = {}): Promise<T> {
    return this.enqueue(isUrgent ? this.urgent : this.turns, work);
  }

  private enqueue<T>(jobs: Job[], work: (line: Line) => Promise<T>, commands?: number): Promise<T> {
    return new Promise((resolve, reject) => {
      this.life.signal.throwIfAborted();
      // The callers of this turn of the event loop get into one batch.
      if (jobs.push({ work: (line) => work(line).then(resolve), reject, commands, waits: 0 }) === 1)
        setImmediate(() => this.dispatch());
    });
  }

  private dispatch(): void {
    if (this.life.signal.aborted) return;
    const { questions, urgent, turns } = this;
    const waiting = () => questions.length + urgent.length + turns.length;
    while (this.idle[0] && waiting() > 0) void this.serve(this.idle.pop()!, this.nextJobs());
    if (waiting() === 0 || this.isStarting) return;
    // A server closes a connection that was idle for long.
    if (this.controls.size === 0) this.start().catch((error: unknown) => this.life.abort(error));
    else this.grow(Math.ceil((urgent.length + turns.length) / TURNS_PER_LOGIN));
  }

  private nextJobs(): Job[] {
    const { questions } = this;
    let count = 0;
    for (let commands = 0; questions[count] && commands < BATCH; count++) commands += questions[count]!.commands!;
    return count > 0 ? questions.splice(0, count) : [(this.urgent.shift() ?? this.turns.shift())!];
  }

  private async serve(line: Line, jobs: Job[]): Promise<void> {
    await Promise.all(jobs.map((job) => job.work(line).catch((error: unknown) => this.fail(job, line, error))));
    this.release(line);
  }

  private async fail(job: Job, { control }: Line, error: unknown): Promise<void> {
    const hasOthers = this.controls.size > (control.ended.aborted ? 0 : 1);
    // A refusal leaves the connection open, and shows that nothing was moved.
    if (error instanceof TurnedAway && !control.ended.aborted && (hasOthers || ++job.waits <= MOST_WAITS)) {
      this.mayGrow = false;
      this.turns.unshift(job);
      return hasOthers ? control.end(error) : sleep(job.waits * FIRST_WAIT_MS);
    }
    job.reject(error);
    if (this.life.signal.aborted || !(control.ended.aborted || isFailure(error, 'NetworkError'))) return;
    // Some servers let a further connection in and then cut it, or the first. The next attempt must not repeat that.
    if (control.ended.aborted && hasOthers) keepToOneConnection(this.account);
    if (isFailure(error, 'Stalled')) this.partner.stalled(failureOf(error).message);
    this.life.abort(error);
  }

  private release(line: Line): void {
    if (this.retiring.has(line.control)) line.control.end(noLongerNeeded());
    if (!line.control.ended.aborted) this.idle.push(line);
    this.dispatch();
  }

  private addFurtherLine(): boolean {
    let isLoggedIn = false;
    const slot = this.slots.takeExtra(this.connection.max_connections, () => {
      this.retiring.add(control);
      if (!isLoggedIn || this.idle.some((line) => line.control === control)) control.end(noLongerNeeded());
    });
    if (!slot) return false;
    const control = this.newControl(slot);
    // The second password goes alone: several refused logins at once could lock the account.
    const inTurn = (sendPassword: () => Promise<void>) =>
      this.secondLogin?.then(sendPassword) ?? (this.secondLogin = sendPassword());
    this.addLine(control, inTurn, () => (isLoggedIn = true)).catch((error: unknown) => {
      this.mayGrow = false;
      if (isFailure(error, 'AuthenticationFailed')) keepToOneConnection(this.account);
      this.options.trace?.(`Going on without a further connection: ${String(error)}`);
      this.dispatch();
    });
    return true;
  }

  private newControl(slot: Slot, onGreeting?: () => void): Control {
    const { connection, options } = this;
    const onHeard = (): void => {
      onGreeting?.();
      // The replies of a login do not show that a stalled server has recovered.
      if (!this.isStarting) this.partner.heard();
      options.onProgress?.();
    };
    const control = new Control(this.address, durationMs.parse(connection.stall_timeout), onHeard, options.trace);
    this.controls.add(control);
    control.ended.addEventListener('abort', () => {
      this.controls.delete(control);
      this.idle = this.idle.filter((line) => line.control !== control);
      slot.release();
    });
    if (this.life.signal.aborted) control.end(this.life.signal.reason);
    return control;
  }

  private async addLine(
    control: Control,
    inTurn?: Parameters<typeof logIn>[3],
    onLoggedIn?: () => void,
  ): Promise<void> {
    const { connection, tls } = this;
    try {
      const greeting = await logIn(control, connection, tls, inTurn);
      control.sendsAhead = !this.isCareful;
      control.watchForStalls();
      [, this.server] = await Promise.all([
        prepareTransfers(control, connection),
        this.server ? Promise.resolve(this.server) : identifyServer(control, greeting),
      ]);
    } catch (error) {
      control.end(error);
      throw error;
    }
    control.speaksTelnet = this.server.software !== 'vsftpd';
    onLoggedIn?.();
    this.release(new Line(control, this.server, tls));
  }
}
