import { ignoreRefusal, OPEN, type Attributes } from '../wire/protocol.js';
import type { SftpChannel } from '../wire/sftp-channel.js';
import type { ChannelPool } from './channel-pool.js';
import { MIB, type Tuning } from './tuning.js';

interface Stripe {
  channel: SftpChannel;
  handle: Buffer;
  inFlight: number;
}

/** A server usually takes 2 MiB per channel and round trip. More than this would only wait in our memory. */
const CHANNEL_WINDOW_BYTES = 3 * MIB;

const attributesOf = ({ channel, handle }: Stripe): Promise<Attributes | undefined> =>
  channel.stat(handle).catch(ignoreRefusal);

/** An open file: one handle, or one on each channel where striping is allowed. */
export class RemoteFile {
  private stripes: Stripe[] = [];
  /** Handles that were closed early, with their last attributes. */
  private readonly shed: { attributes: Promise<Attributes | undefined>; closed: Promise<void> }[] = [];
  private readonly tried = new Set<SftpChannel>();
  private readonly spreading: Promise<unknown>[] = [];
  private closing: Promise<void> | undefined;

  private constructor(
    private readonly pool: ChannelPool,
    readonly path: string,
    private readonly flags: number,
  ) {}

  static async open(pool: ChannelPool, path: string, flags: number): Promise<RemoteFile> {
    const file = new RemoteFile(pool, path, flags);
    const emptiest = pool.channels.reduce((a, b) => (b.handles < a.handles ? b : a), pool.main);
    await file.openOn(emptiest, flags);
    return file;
  }

  /** How many handles it has had. */
  get width(): number {
    return this.stripes.length + this.shed.length;
  }

  /** Opens the file, in the background, on the channels that do not have it yet. */
  spread(): void {
    if (!this.pool.tuning.striped) return;
    for (const channel of this.pool.channels)
      if (!this.tried.has(channel))
        this.spreading.push(this.openOn(channel, this.flags & (OPEN.read | OPEN.write)).catch(() => {}));
  }

  read(offset: number, length: number): Promise<Buffer | undefined> {
    return this.onLeastBusy(({ channel, handle }) => channel.read(handle, offset, length));
  }

  write(offset: number, data: Buffer): Promise<unknown> {
    return this.onLeastBusy(({ channel, handle }) => channel.write(handle, offset, data));
  }

  /** The attributes from each handle, because the file may have been replaced between two opens. Refusals are left out. */
  async attributes(): Promise<Attributes[]> {
    const answers = await Promise.all([
      ...this.stripes.map(attributesOf),
      ...this.shed.map(({ attributes }) => attributes),
    ]);
    return answers.filter((answer) => answer !== undefined);
  }

  /** May be called again, for the same outcome. */
  close(): Promise<void> {
    return (this.closing ??= this.closeStripes());
  }

  private async closeStripes(): Promise<void> {
    if (this.spreading.length > 0) await Promise.all(this.spreading);
    await Promise.all([
      ...this.stripes.map((stripe) => this.closeStripe(stripe)),
      ...this.shed.map(({ closed }) => closed),
    ]);
  }

  private closeStripe({ channel, handle }: Stripe): Promise<void> {
    return channel.close(handle).finally(() => this.leave(channel));
  }

  /** A large file must not keep a connection that another session is waiting for. Returns the stripes to go on with. */
  private closeRetiring(): Stripe[] {
    const staying = this.stripes.filter(({ channel }) => !channel.retiring);
    if (staying.length === 0 || staying.length === this.stripes.length) return this.stripes;
    for (const stripe of this.stripes.filter(({ channel, inFlight }) => channel.retiring && inFlight === 0)) {
      const attributes = attributesOf(stripe);
      const closed = attributes.then(() => this.closeStripe(stripe));
      closed.catch(() => {});
      this.shed.push({ attributes, closed });
      this.stripes = this.stripes.filter((other) => other !== stripe);
    }
    return staying;
  }

  private async openOn(channel: SftpChannel, flags: number): Promise<void> {
    this.tried.add(channel);
    channel.handles++;
    try {
      this.stripes.push({ channel, handle: await channel.open(this.path, flags), inFlight: 0 });
    } catch (error) {
      this.leave(channel);
      throw error;
    }
  }

  private leave(channel: SftpChannel): void {
    channel.handles--;
    this.pool.closeRetired();
  }

  private async onLeastBusy<T>(request: (stripe: Stripe) => Promise<T>): Promise<T> {
    const stripe = this.closeRetiring().reduce((a, b) => (b.inFlight < a.inFlight ? b : a));
    stripe.inFlight++;
    try {
      return await request(stripe);
    } finally {
      stripe.inFlight--;
    }
  }
}

/** Writes in ascending order without waiting for each reply, and closes the file. */
export async function writeFile(
  file: RemoteFile,
  { blockBytes, inOrder }: Tuning,
  content: Buffer | AsyncIterable<Buffer>,
  window: () => number,
): Promise<void> {
  const writes: { end: number; done: Promise<unknown> }[] = [];
  let [sent, confirmed] = [0, 0];
  for await (const chunk of Buffer.isBuffer(content) ? [content] : content) {
    for (let at = 0; at < chunk.length; at += blockBytes) {
      if (sent + chunk.length - at > CHANNEL_WINDOW_BYTES) file.spread();
      while (writes[0] && sent - confirmed >= Math.min(window(), CHANNEL_WINDOW_BYTES * file.width)) {
        await writes[0].done;
        confirmed = writes.shift()!.end;
      }
      const block = chunk.subarray(at, at + blockBytes);
      const done = file.write(sent, block);
      done.catch(() => {});
      writes.push({ end: (sent += block.length), done });
    }
  }
  const written = Promise.all(writes.map(({ done }) => done));
  if (!inOrder) await written;
  // Some servers report a full disk only on close.
  await Promise.all([written, file.close()]);
}
