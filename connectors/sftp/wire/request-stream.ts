import type { Writable } from 'node:stream';
import type { ClientChannel } from 'ssh2';
import { QuaysideError } from '../../../domain/failures.js';
import { Decoder, encode, type Field } from './encoding.js';
import { Refusal, REPLY, REQUEST, STATUS } from './protocol.js';
import { borrowBuffer, giveBack, ReplySplitter } from './reply-splitter.js';
import type { StallWatch } from '../../stall-watch.js';

const BATCH_BYTES = 32 * 1024;
const VERSION = 3;

export interface StreamSettings {
  address: string;
  stalls: StallWatch;
  /** The connection's socket. It is corked while a batch of requests is written. */
  socket: Writable;
  onProgress?: () => void;
  trace?: (line: string) => void;
}

/** `busy` tells whether any request was waiting. */
export type FailureListener = (error: unknown, busy: boolean) => void;

interface Waiting {
  expected: number;
  resolve: (body: Buffer | undefined) => void;
  reject: (error: unknown) => void;
}

/**
 * Matches SFTP requests with their replies on one channel. It replaces ssh2's own SFTP client, which allocates for
 * each reply and spends an SSH packet and a system call on each request.
 */
export class RequestStream {
  private readonly waiting = new Map<number, Waiting>();
  private readonly stopWatching: () => void;
  private batch: Buffer[] = [];
  private batchBytes = 0;
  private lastId = VERSION;
  private failure: { error: unknown } | undefined;
  private failureListener: FailureListener | undefined;

  constructor(
    private readonly channel: ClientChannel,
    private readonly settings: StreamSettings,
  ) {
    const splitter = new ReplySplitter((type, id, body) => this.settle(type, id, body));
    let complaint = '';
    channel.stderr.on('data', (text: Buffer) => (complaint = (complaint + text.toString()).slice(-300)));
    channel.on('error', (error: Error) => this.fail(closedBy(settings.address, error.message)));
    channel.on('close', () => this.fail(closedBy(settings.address, complaint.trim())));
    channel.on('data', (data: Buffer) => {
      if (this.failure) return;
      settings.stalls.heard();
      try {
        splitter.push(data);
        settings.onProgress?.();
      } catch (error) {
        this.fail(error);
      }
    });
    this.stopWatching = settings.stalls.watch(
      () => this.waiting.size > 0,
      (error) => this.fail(error),
    );
  }

  /** Agrees on the version, and resolves to the names of the server's extensions. */
  async greet(): Promise<Set<string>> {
    const reply = new Decoder((await this.send(REQUEST.init, VERSION, [], REPLY.version))!);
    const extensions = new Set<string>();
    for (; !reply.finished; reply.bytes()) extensions.add(reply.text());
    return extensions;
  }

  /** Resolves to the body of the `expected` reply, or to `undefined` at the end of a file or listing. */
  request(type: number, fields: Field[], expected: number): Promise<Buffer | undefined> {
    this.lastId = this.lastId === 0x7fffffff ? VERSION + 1 : this.lastId + 1;
    return this.send(type, this.lastId, fields, expected);
  }

  onFailure(listener: FailureListener): void {
    this.failureListener = listener;
    if (this.failure) listener(this.failure.error, false);
  }

  /** Sends what is batched, closes the channel, and rejects all requests, now and later, with `error`. */
  fail(error: unknown): void {
    if (this.failure) return;
    this.flush();
    this.failure = { error };
    this.stopWatching();
    const abandoned = [...this.waiting.values()];
    this.waiting.clear();
    for (const { reject } of abandoned) reject(error);
    this.whileOpen(() => this.channel.close());
    this.failureListener?.(error, abandoned.length > 0);
  }

  private send(type: number, id: number, fields: Field[], expected: number): Promise<Buffer | undefined> {
    if (this.failure) return Promise.reject(this.failure.error);
    const packet = encode([id, ...fields], 5, borrowBuffer);
    packet.writeUInt32BE(packet.length - 4);
    packet[4] = type;
    this.settings.trace?.(`SFTP request ${id}: ${describe(type, fields)}`);
    const reply = new Promise<Buffer | undefined>((resolve, reject) => {
      this.waiting.set(id, { expected, resolve, reject });
    });
    this.batch.push(packet);
    this.batchBytes += packet.length;
    if (this.batchBytes >= BATCH_BYTES) this.flush();
    else if (this.batch.length === 1) setImmediate(() => this.flush());
    return reply;
  }

  private flush(): void {
    if (this.batch.length === 0 || this.failure) return;
    const packets = this.batch;
    const bytes = packets.length === 1 ? packets[0] : Buffer.concat(packets);
    this.batch = [];
    this.batchBytes = 0;
    // ssh2 would spend a system call on each 32 KiB.
    this.settings.socket.cork();
    this.whileOpen(() => this.channel.write(bytes, () => packets.forEach(giveBack)));
    this.settings.socket.uncork();
  }

  private whileOpen(write: () => void): void {
    try {
      write();
    } catch {
      // ssh2 throws once its socket has ended. The connection reports that itself.
    }
  }

  private settle(type: number, id: number, body: Buffer): void {
    if (type === REPLY.version) id = VERSION;
    const waiting = this.waiting.get(id);
    const status = type === REPLY.status ? decodeStatus(body) : undefined;
    this.settings.trace?.(`SFTP reply ${id}: ${status ? `status ${status.code} ${status.text}` : nameIn(REPLY, type)}`);
    if (!waiting || (status ? status.code === STATUS.ok && type !== waiting.expected : type !== waiting.expected))
      throw new QuaysideError('NetworkError', `${this.settings.address} sent an SFTP reply that matches no request.`);
    this.waiting.delete(id);
    const mayEnd = waiting.expected === REPLY.data || waiting.expected === REPLY.name;
    if (!status || status.code === STATUS.ok) waiting.resolve(body);
    else if (status.code === STATUS.eof && mayEnd) waiting.resolve(undefined);
    else waiting.reject(new Refusal(status.code, status.text));
  }
}

function decodeStatus(body: Buffer): { code: number; text: string } {
  const reply = new Decoder(body);
  return { code: reply.uint32(), text: reply.finished ? '' : reply.text().slice(0, 300) };
}

const nameIn = (numbers: Record<string, number>, type: number): string =>
  Object.keys(numbers).find((name) => numbers[name] === type) ?? `type ${type}`;

const describe = (type: number, fields: Field[]): string =>
  [
    nameIn(REQUEST, type),
    ...fields.map((field) => {
      if (Buffer.isBuffer(field)) return `<${field.length} bytes>`;
      return typeof field === 'string' ? JSON.stringify(field) : field;
    }),
  ].join(' ');

function closedBy(address: string, complaint: string): QuaysideError {
  // With PAM, OpenSSH accepts an expired password and then refuses to start anything.
  if (/password.*(expired|change)/is.test(complaint))
    return new QuaysideError('AuthenticationFailed', `The password on ${address} has expired. Set a new one there.`);
  return new QuaysideError('NetworkError', `${address} closed the SFTP channel${complaint && `: ${complaint}`}.`);
}
