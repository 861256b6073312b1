import { failureOf, isFailure } from '../../../domain/failures.js';
import { PartnerWatch } from '../../../platform/partner-watch.js';
import { durationMs } from '../../../platform/schemas/duration.js';
import {
  ConnectionSlots,
  isKeptToOneConnection,
  keepToOneConnection,
  noLongerNeeded,
  type Slot,
} from '../../connection-slots.js';
import { StallWatch } from '../../stall-watch.js';
import type { Dialer, SftpOptions } from '../login/dialer.js';
import type { SshLink } from '../login/ssh-link.js';
import { addressOf, type Connection } from '../schema.js';
import { SftpChannel } from '../wire/sftp-channel.js';
import { softwareOf } from '../wire/ssh2-internals.js';
import { tuningFor, type Tuning } from './tuning.js';

interface PooledConnection {
  link: SshLink;
  stalls: StallWatch;
  channels: SftpChannel[];
  /** Counts the refused ones too, so that none is asked for again. */
  channelsAsked: number;
  /** Takes no new files, and closes after its last one. */
  retiring: boolean;
}

/** A session's connections and their channels. It starts with one of each, and makes do with what the server allows. */
export class ChannelPool {
  /** The channels that take new files. */
  channels: SftpChannel[] = [];
  /** The first channel, which lasts as long as the session. */
  main!: SftpChannel;
  tuning!: Tuning;
  readonly address: string;
  /** Called when a channel is added. */
  onGrowth = (): void => {};
  private readonly lines: PooledConnection[] = [];
  private readonly untilClosed: Promise<unknown>[] = [];
  private readonly partner: PartnerWatch;
  private readonly account: string;
  private wanted = { connections: 1, channels: 1 };
  private connectionsAsked = 1;
  private further: 'untried' | 'trying' | 'allowed' | 'refused' = 'untried';

  /** Aborting `life` closes everything, and the pool aborts it when it fails. */
  constructor(
    private readonly connection: Connection,
    private readonly dialer: Dialer,
    private readonly options: SftpOptions,
    private readonly life: AbortController,
  ) {
    this.address = addressOf(connection);
    this.partner = PartnerWatch.of(this.address);
    this.account = `${connection.username}@${this.address}`;
    if (isKeptToOneConnection(this.account)) this.further = 'refused';
    life.signal.addEventListener('abort', () => this.lines.forEach(({ link }) => link.end(life.signal.reason)));
  }

  async start(): Promise<void> {
    const { connection, options, life } = this;
    const slots = ConnectionSlots.of(this.address);
    const slot = await slots.takeFirst(connection.max_connections, life.signal, options.onProgress);
    const line = await this.partner.watch(life.signal, (onGreeting) =>
      this.addConnection(slot, life.signal, onGreeting),
    );
    this.main = await this.addChannel(line);
    const { extensions, roundTripMs } = this.main;
    const server = { software: softwareOf(line.link.client), extensions, roundTripMs };
    this.tuning = tuningFor(connection, server, options.afterStall ?? false);
  }

  /** Opens, in the background, up to so many connections with so many channels each. */
  grow(wanted: { connections?: number; channels?: number }): void {
    if (this.life.signal.aborted) return;
    const { connections, channelsPerConnection } = this.tuning;
    this.wanted = {
      connections: Math.min(connections, Math.max(this.wanted.connections, wanted.connections ?? 1)),
      channels: Math.min(channelsPerConnection, Math.max(this.wanted.channels, wanted.channels ?? 1)),
    };
    for (const line of this.lines)
      while (!line.retiring && line.channelsAsked < this.wanted.channels) this.addChannel(line).catch(() => {});
    // The second connection goes alone: several refused logins at once could lock the account.
    while (this.connectionsAsked < this.wanted.connections && ['untried', 'allowed'].includes(this.further))
      if (!this.addExtraConnection()) break;
  }

  /** To be called when a handle is closed. */
  closeRetired(): void {
    for (const { link, channels, retiring } of this.lines)
      if (retiring && channels.every(({ handles }) => handles === 0)) link.end(noLongerNeeded());
  }

  /** Once `life` is aborted, resolves when every socket is closed. */
  async closed(): Promise<void> {
    await Promise.all(this.untilClosed);
  }

  private addExtraConnection(): boolean {
    const dialing = new AbortController();
    const stopDialing = (): void => dialing.abort(noLongerNeeded());
    let line: PooledConnection | undefined;
    const slot = ConnectionSlots.of(this.address).takeExtra(this.connection.max_connections, () => {
      stopDialing();
      if (line) this.retire(line);
    });
    if (!slot) return false;
    this.life.signal.addEventListener('abort', stopDialing);
    this.connectionsAsked++;
    if (this.further === 'untried') this.further = 'trying';
    this.addConnection(slot, dialing.signal)
      .then(async (added) => {
        await this.addChannel((line = added));
        if (this.further === 'trying') this.further = 'allowed';
        this.grow({});
      })
      .catch((error: unknown) => {
        this.further = 'refused';
        if (isFailure(error, 'AuthenticationFailed')) keepToOneConnection(this.account);
        if (line) this.retire(line);
        this.options.trace?.(`Going on without a further connection: ${String(error)}`);
      });
    return true;
  }

  private async addConnection(slot: Slot, signal: AbortSignal, onGreeting?: () => void): Promise<PooledConnection> {
    const dialed = this.dialer.dial(signal, onGreeting);
    const gone = dialed.then((link) => link.closed).catch(() => {});
    this.untilClosed.push(gone.then(() => slot.release()));
    const link = await dialed;
    if (signal.aborted) link.end(signal.reason);
    const stalls = new StallWatch(this.address, durationMs.parse(this.connection.stall_timeout));
    const line = { link, stalls, channels: [], channelsAsked: 0, retiring: false };
    this.lines.push(line);
    return line;
  }

  private async addChannel(line: PooledConnection): Promise<SftpChannel> {
    line.channelsAsked++;
    const channel = await SftpChannel.open(line.link.client, line.link.ended, {
      address: this.address,
      stalls: line.stalls,
      socket: line.link.socket,
      onProgress: () => {
        // The replies that start a channel belong to the login.
        if (line.channels.length > 0) this.partner.heard();
        this.options.onProgress?.();
      },
      trace: this.options.trace,
    });
    line.channels.push(channel);
    if (!line.retiring) this.channels.push(channel);
    channel.onFailure((error, busy) => this.lose(channel, error, busy));
    this.onGrowth();
    return channel;
  }

  private lose(channel: SftpChannel, error: unknown, busy: boolean): void {
    this.channels = this.channels.filter((other) => other !== channel);
    if (this.life.signal.aborted || (channel !== this.main && !busy && channel.handles === 0)) return;
    // Some servers let a further connection in and then cut it, or the first. The next attempt must not repeat that.
    if (this.lines.length > 1) keepToOneConnection(this.account);
    if (isFailure(error, 'Stalled')) {
      this.partner.stalled(failureOf(error).message);
      for (const { link } of this.lines) link.destroy(error);
    }
    this.life.abort(error);
  }

  private retire(line: PooledConnection): void {
    line.retiring = true;
    for (const channel of line.channels) channel.retiring = true;
    this.channels = this.channels.filter(({ retiring }) => !retiring);
    this.closeRetired();
  }
}
