import type { IncomingMessage } from 'node:http';
import type { LimitFunction } from 'p-limit';
import { QuaysideError } from '../../domain/failures.js';
import type { DownloadSink, RemoteAttributes } from '../contracts/place.js';
import { attributesIn } from './listing.js';
import { hasCode, isMissing, type Requests } from './requests.js';

interface Range {
  start: number;
  end: number;
}

const RANGE_BYTES = 8 << 20;

export const ifMatch = ({ tag }: RemoteAttributes): string | undefined => tag && `"${tag}"`;

/**
 * Downloads objects, each request pinned to the listed version. One connection to Amazon carries about 100 MB/s, so a
 * large object is read in ranges. The range that is due goes straight to the sink, and those ahead of it wait in memory.
 */
export class ObjectReader {
  /** Chunks that waited in memory would outlive the cheap garbage collections, so they are copied into these. */
  private readonly spareBuffers: Buffer[] = [];

  constructor(
    private readonly requests: Requests,
    private readonly inTurn: LimitFunction,
    /** How many more ranges the session may hold in memory, for all its objects together. */
    private spareRanges: number,
  ) {}

  async read(key: string, listed: RemoteAttributes, sink: DownloadSink, fromOffset: number): Promise<number> {
    const { size = 0 } = listed;
    if (fromOffset >= size && size > 0) (await this.open(key, listed, { method: 'HEAD' })).resume();
    else if (fromOffset === 0 && size <= RANGE_BYTES) await this.stream(key, listed, sink);
    else await this.requests.scoped((signal) => this.readRanges(key, listed, sink, fromOffset, signal));
    return size;
  }

  private async readRanges(
    key: string,
    listed: RemoteAttributes,
    sink: DownloadSink,
    fromOffset: number,
    signal: AbortSignal,
  ): Promise<void> {
    const { size = 0 } = listed;
    const ahead: Promise<Buffer>[] = [];
    let position = fromOffset;
    const nextRange = (): Range => ({ start: position, end: (position = Math.min(size, position + RANGE_BYTES)) });
    const readAhead = (): void => {
      for (; position < size && this.spareRanges > 0; this.spareRanges--) {
        const reading = this.hold(key, listed, nextRange(), signal);
        reading.catch(() => {});
        ahead.push(reading);
      }
    };
    try {
      while (position < size || ahead[0]) {
        const due = ahead[0]
          ? ahead[0].then((held) => this.hand(held, sink))
          : this.stream(key, listed, sink, nextRange(), signal);
        const wasAhead = ahead.length > 0;
        readAhead();
        await due;
        if (wasAhead) this.spareRanges += ahead.splice(0, 1).length;
      }
    } finally {
      this.spareRanges += ahead.length;
    }
  }

  private async hold(key: string, listed: RemoteAttributes, range: Range, signal: AbortSignal): Promise<Buffer> {
    const buffer = this.spareBuffers.pop() ?? Buffer.allocUnsafeSlow(RANGE_BYTES);
    let length = 0;
    const copy: DownloadSink = (chunks) => chunks.forEach((chunk) => (length += chunk.copy(buffer, length)));
    await this.stream(key, listed, copy, range, signal);
    return buffer.subarray(0, length);
  }

  private async hand(held: Buffer, sink: DownloadSink): Promise<void> {
    await sink([held]);
    this.spareBuffers.push(Buffer.from(held.buffer));
  }

  private stream(
    key: string,
    listed: RemoteAttributes,
    sink: DownloadSink,
    range?: Range,
    signal?: AbortSignal,
  ): Promise<void> {
    const { requests } = this;
    return this.inTurn(async () => {
      const reply = await this.open(key, listed, { method: 'GET', range, signal });
      let left = range ? range.end - range.start : (listed.size ?? 0);
      for await (const chunk of chunksOf(requests, reply, key)) {
        if ((left -= chunk.length) < 0) break;
        await sink([chunk]);
      }
      if (left !== 0) throw new QuaysideError('NetworkError', `${requests.address} sent the wrong length for ${key}.`);
    });
  }

  /** The reply is checked too, because a store may ignore the condition. */
  private async open(
    key: string,
    listed: RemoteAttributes,
    { method, range, signal }: { method: 'GET' | 'HEAD'; range?: Range; signal?: AbortSignal },
  ): Promise<IncomingMessage> {
    const { requests } = this;
    const replaced = () => new QuaysideError('FileNotSteady', `${key} was replaced while it was being read.`);
    const span = range && `${range.start}-${range.end - 1}`;
    const headers = { 'if-match': ifMatch(listed), range: span && `bytes=${span}` };
    const reply = await requests.send({ method, key, headers, signal }).catch((error: unknown) => {
      if (isMissing(error)) throw new QuaysideError('FileNotSteady', `${key} was removed before it could be read.`);
      throw hasCode(error, 'PreconditionFailed', 'InvalidRange') ? replaced() : requests.explain(error, `read ${key}`);
    });
    const { size, tag = listed.tag } = attributesIn(reply.headers);
    // A reply in chunks has no length, and `stream` counts its bytes.
    const isSame = (Number.isNaN(size) || size === listed.size) && tag === (listed.tag ?? tag);
    if (isSame && (!span || reply.headers['content-range']?.startsWith(`bytes ${span}/`))) return reply;
    reply.destroy();
    throw isSame ? new QuaysideError('FileRefused', `${requests.address} cannot send a part of ${key}.`) : replaced();
  }
}

/** Explains the reply's errors, and leaves those of the sink as they are. */
async function* chunksOf(requests: Requests, reply: IncomingMessage, key: string): AsyncGenerator<Buffer> {
  try {
    for await (const chunk of reply as AsyncIterable<Buffer>) {
      requests.heard();
      yield chunk;
    }
  } catch (error) {
    throw requests.explain(error, `read ${key}`);
  }
}
