import type { Client, ClientChannel } from 'ssh2';
import { QuaysideError } from '../../../domain/failures.js';
import { Decoder, pathField, type Field } from './encoding.js';
import { decodeAttributes, NO_ATTRIBUTES, REPLY, REQUEST, type Attributes } from './protocol.js';
import { RequestStream, type FailureListener, type StreamSettings } from './request-stream.js';
import { widenWindow } from './ssh2-internals.js';

export const POSIX_RENAME = 'posix-rename@openssh.com';

export interface ListedName extends Attributes {
  name: string;
  isLink?: true;
}

const KIND_BY_LETTER: Record<string, Attributes['kind']> = { '-': 'file', d: 'directory', l: 'link' };

/** SFTP's requests, one method each. They reject with a `Refusal` when the server says no. */
export class SftpChannel {
  /** Handles that are open or being opened. */
  handles = 0;
  /** Another session needs this connection's slot, so the connection closes with its last handle. */
  retiring = false;

  private constructor(
    private readonly stream: RequestStream,
    readonly extensions: Set<string>,
    readonly roundTripMs: number,
  ) {}

  /** `closed` aborts when the connection ends, and fails the channel with its reason. */
  static async open(client: Client, closed: AbortSignal, settings: StreamSettings): Promise<SftpChannel> {
    const channel = await startSubsystem(client, closed, settings);
    const stream = new RequestStream(channel, settings);
    if (closed.aborted) stream.fail(closed.reason);
    else closed.addEventListener('abort', () => stream.fail(closed.reason));
    const started = performance.now();
    return new SftpChannel(stream, await stream.greet(), performance.now() - started);
  }

  onFailure(listener: FailureListener): void {
    this.stream.onFailure(listener);
  }

  async open(path: string, flags: number): Promise<Buffer> {
    return (await this.ask(REQUEST.open, [pathField(path), flags, NO_ATTRIBUTES], REPLY.handle)).bytes();
  }

  async openDirectory(path: string): Promise<Buffer> {
    return (await this.ask(REQUEST.opendir, [pathField(path)], REPLY.handle)).bytes();
  }

  /** Resolves to at most `length` bytes, which may go to `giveBack` after use, or to `undefined` at the file's end. */
  async read(handle: Buffer, offset: number, length: number): Promise<Buffer | undefined> {
    const body = await this.stream.request(REQUEST.read, [handle, BigInt(offset), length], REPLY.data);
    const data = body && new Decoder(body).bytes();
    if (data && data.length > length)
      throw new QuaysideError('NetworkError', 'The server answered a read with more bytes than were asked for.');
    return data?.length ? data : undefined;
  }

  /** Resolves to `undefined` after the last name. */
  async readDirectory(handle: Buffer): Promise<ListedName[] | undefined> {
    const body = await this.stream.request(REQUEST.readdir, [handle], REPLY.name);
    if (!body) return undefined;
    const reply = new Decoder(body);
    const names: ListedName[] = [];
    for (let count = reply.uint32(); count > 0; count--) {
      const name = reply.name();
      const longForm = reply.bytes();
      const { kind, size, modifiedMs } = decodeAttributes(reply);
      names.push({ name, kind: kind ?? kindInLongForm(longForm.toString()), size, modifiedMs });
    }
    return names.length > 0 ? names : undefined;
  }

  async stat(target: string | Buffer): Promise<Attributes> {
    const [type, field] = typeof target === 'string' ? [REQUEST.stat, pathField(target)] : [REQUEST.fstat, target];
    return decodeAttributes(await this.ask(type, [field], REPLY.attributes));
  }

  async realPath(path: string): Promise<string | undefined> {
    const body = await this.stream.request(REQUEST.realpath, [pathField(path)], REPLY.name);
    const reply = body && new Decoder(body);
    return reply?.uint32() ? reply.name() : undefined;
  }

  /** `data` is copied before this returns. */
  write(handle: Buffer, offset: number, data: Buffer): Promise<void> {
    return this.tell(REQUEST.write, [handle, BigInt(offset), data]);
  }

  close(handle: Buffer): Promise<void> {
    return this.tell(REQUEST.close, [handle]);
  }

  remove(path: string): Promise<void> {
    return this.tell(REQUEST.remove, [pathField(path)]);
  }

  makeDirectory(path: string): Promise<void> {
    return this.tell(REQUEST.mkdir, [pathField(path), NO_ATTRIBUTES]);
  }

  rename(from: string, to: string): Promise<void> {
    return this.tell(REQUEST.rename, [pathField(from), pathField(to)]);
  }

  renameOver(from: string, to: string): Promise<void> {
    return this.tell(REQUEST.extended, [POSIX_RENAME, pathField(from), pathField(to)]);
  }

  private async tell(type: number, fields: Field[]): Promise<void> {
    await this.stream.request(type, fields, REPLY.status);
  }

  private async ask(type: number, fields: Field[], expected: number): Promise<Decoder> {
    return new Decoder((await this.stream.request(type, fields, expected))!);
  }
}

const kindInLongForm = (line: string): Attributes['kind'] =>
  /^.[-rwxsStT]{9}[\s.+@]/.test(line) ? KIND_BY_LETTER[line[0]!] : undefined;

function startSubsystem(client: Client, closed: AbortSignal, settings: StreamSettings): Promise<ClientChannel> {
  let stopWatching: () => void;
  return new Promise<ClientChannel>((resolve, reject) => {
    const refused = (error: unknown): void =>
      reject(
        closed.aborted
          ? closed.reason
          : new QuaysideError('NetworkError', `${settings.address} did not start SFTP: ${(error as Error).message}.`),
      );
    stopWatching = settings.stalls.watch(() => true, reject);
    try {
      client.subsys('sftp', (error, channel) => {
        if (error) return refused(error);
        widenWindow(client, channel);
        resolve(channel);
      });
    } catch (error) {
      refused(error);
    }
  }).finally(() => stopWatching());
}
