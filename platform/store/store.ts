import { createWriteStream } from 'node:fs';
import { stat as statFile } from 'node:fs/promises';
import type { IncomingHttpHeaders } from 'node:http';
import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { QuaysideError } from '../../domain/failures.js';
import { release } from '../../formats/release.js';
import { fileBytes } from '../file-ranges.js';
import type { StoreSettings } from '../settings.js';
import { bytesOf, type BucketRequests, type Patience } from './bucket-requests.js';
import { s3CodeOf, s3Error } from './minio-client.js';
import { PART_BYTES } from './multipart.js';
import { uploadStream, type ByteSource } from './upload-stream.js';

/** Any text; names are lower case. */
export type Metadata = Record<string, string>;

const METADATA_PREFIX = 'x-amz-meta-';

export type { ByteSource, Patience };

export interface StoredObject {
  key: string;
  size: number;
  /** By the store's clock. */
  modifiedMs: number;
}

interface Range {
  start: number;
  end: number;
}

interface ListOptions {
  startAfter?: string;
  /** Fewer than the most, where the reader expects to stop early. */
  pageSize?: number;
}

/** The most that S3 lists or deletes in one request. */
const KEYS_PER_REQUEST = 1000;
/**
 * For a first page, MinIO reads only about a page from each drive, and shows what most of them agree on. A drive that was
 * away still holds deleted objects, and may use up its page on those. The listing then has holes, or ends early, for as long
 * as the drives are not healed. This tag, from MinIO's own page tokens, has it read the drives to the end.
 */
const READ_DRIVES_WHOLE = '[minio_cache:v2,return:]';
const WRITE_AHEAD_BYTES = 2 << 20;
/** For some 15 s after its start, a node of distributed MinIO may deny or not list objects that the others hold. */
export const LOOK_AGAIN_AFTER_MS = [100, 400, 1_500, 3_000, 5_000, 10_000];

/**
 * The bucket. Every method fails with `StoreUnavailable` (try again) or `StoreRefused` (it will not work), unless the proxy,
 * a certificate or the role is what was refused.
 */
export class Store {
  readonly settings: StoreSettings;

  constructor(private readonly requests: BucketRequests) {
    this.settings = requests.settings;
  }

  /** The same bucket, with other retry settings. */
  with(patience: Patience): Store {
    return new Store(this.requests.with(patience));
  }

  /** Why the bucket takes no writes, if it does not. It knows from the last half minute's writes, or else tries one. */
  writeFailure(): Promise<string | undefined> {
    return this.requests.health.failure((key, body, signal) => this.with({ signal }).put(key, body));
  }

  get(key: string): Promise<Buffer | undefined> {
    return this.read(key, bytesOf);
  }

  getJson<T>(key: string): Promise<T | undefined> {
    return this.read(key, async (body) => JSON.parse((await bytesOf(body)).toString()) as T);
  }

  /** Resolves to whether the object exists. */
  async getFile(key: string, path: string): Promise<boolean> {
    return (await this.read(key, (body) => saveBody(body, path).then(() => true))) ?? false;
  }

  /**
   * A broken stream is not retried, and a reader that pauses for a minute loses the connection. A caller that asks for
   * a range knows that the object exists, so a "not found" is retried for a while.
   */
  async openStream(key: string, range?: Range): Promise<Readable | undefined> {
    let body = await this.open(key, range);
    for (const waitMs of range ? LOOK_AGAIN_AFTER_MS : []) {
      body ??= await sleep(waitMs, undefined, { signal: this.requests.patience.signal }).then(() =>
        this.open(key, range),
      );
    }
    return body;
  }

  async *readRange(key: string, start: number, end: number): AsyncGenerator<Buffer> {
    const body = await this.openStream(key, { start, end });
    if (!body) throw new QuaysideError('StoreRefused', `${key} was removed while it was being read.`);
    yield* body;
  }

  async stat(key: string): Promise<(StoredObject & { metadata: Metadata }) | undefined> {
    const response = await this.requests.retrying(key, () => this.requests.find('HEAD', key));
    if (!response) return undefined;
    const { headers } = response.resume();
    const modifiedMs = Date.parse(headers['last-modified'] ?? '');
    return { key, size: Number(headers['content-length']), modifiedMs, metadata: metadataIn(headers) };
  }

  async put(key: string, body: Buffer | string, metadata?: Metadata): Promise<void> {
    const headers = headersFor(key, metadata);
    await this.requests.retrying(key, () => this.requests.upload(key, body, headers));
  }

  putJson(key: string, value: unknown): Promise<void> {
    return this.put(key, JSON.stringify(value));
  }

  /**
   * Writes only if the key is free. Resolves to whether the object now holds `body`, since a conflict may be our own
   * retried write: writers that must be told apart put something unique in it.
   */
  create(key: string, body: Buffer | string, metadata?: Metadata): Promise<boolean> {
    const headers = { ...headersFor(key, metadata), 'if-none-match': '*' };
    return this.requests.retrying(key, async () => {
      try {
        await this.requests.upload(key, body, headers);
        return true;
      } catch (error) {
        if (s3CodeOf(error) !== 'PreconditionFailed') throw error;
        const stored = await this.get(key);
        if (!stored) throw new Error('the store says that the object exists, but cannot find it');
        return stored.equals(Buffer.from(body));
      }
    });
  }

  async putFile(key: string, path: string, metadata?: Metadata): Promise<void> {
    const { size } = await statFile(path);
    await this.putStream(key, size, fileBytes(path), metadata);
  }

  /** Takes any size in flat memory. The object appears only after the last byte; if `source` throws, it never does. */
  putStream(key: string, size: number, source: ByteSource, metadata?: Metadata): Promise<void> {
    if (size === 0) return this.put(key, '', metadata);
    return uploadStream(this.requests, { key, size, headers: headersFor(key, metadata) }, source);
  }

  /** Copies the bytes and the metadata. Resolves to whether `from` exists. */
  async copy(from: string, to: string): Promise<boolean> {
    const original = await this.stat(from);
    if (!original) return false;
    if (original.size > PART_BYTES) {
      await this.putStream(to, original.size, (start, end) => this.readRange(from, start, end), original.metadata);
      return true;
    }
    const headers = {
      'x-amz-copy-source': `/${this.settings.bucket}/${from.split('/').map(encodeURIComponent).join('/')}`,
    };
    await this.requests.retrying(to, async () => {
      // A copy that fails late still answers 200.
      const reply = await text(await this.requests.send('PUT', to, { headers }));
      if (!reply.includes('CopyObjectResult')) throw new Error('the copy did not finish');
    });
    return true;
  }

  /** Every object under `prefix`, in key order, a page at a time. */
  async *list(prefix: string, options: ListOptions = {}): AsyncGenerator<StoredObject> {
    for await (const item of this.pages(prefix, '', options)) {
      if (item.name !== undefined) yield { key: item.name, size: item.size, modifiedMs: item.lastModified.getTime() };
    }
  }

  async listAll(prefix: string, { startAfter, limit }: { startAfter?: string; limit?: number } = {}) {
    const objects: StoredObject[] = [];
    for await (const object of this.list(prefix, { startAfter, pageSize: limit }))
      if (objects.push(object) === limit) break;
    return objects;
  }

  /** The names of the folders directly under `prefix`, which ends in a slash. */
  async folders(prefix: string): Promise<string[]> {
    const names: string[] = [];
    for await (const item of this.pages(prefix, '/')) if (item.prefix) names.push(item.prefix.slice(prefix.length, -1));
    return names;
  }

  /** A key that is already gone is no error. */
  async remove(keys: string[]): Promise<void> {
    for (let start = 0; start < keys.length; start += KEYS_PER_REQUEST) {
      const batch = keys.slice(start, start + KEYS_PER_REQUEST);
      await this.requests.retrying(batch[0] ?? '', async () => {
        const [failed] = await this.requests.client.removeObjects(this.settings.bucket, batch);
        if (failed) throw s3Error((failed as { Code?: string }).Code ?? 'InternalError', 'it cannot be deleted');
      });
    }
  }

  private async *pages(prefix: string, delimiter: string, options: ListOptions = {}) {
    const { pageSize = KEYS_PER_REQUEST } = options;
    let { startAfter = '' } = options;
    // Any other prefix is the start of one name, and may be the whole of it.
    const isFolder = prefix === '' || prefix.endsWith('/');
    if (isFolder && (await this.requests.hasManyDrives()))
      startAfter = (startAfter > prefix ? startAfter : prefix) + READ_DRIVES_WHOLE;
    let token = '';
    do {
      const page = await this.requests.retrying(prefix, () =>
        this.requests.client.listObjectsV2Query(this.settings.bucket, prefix, token, delimiter, pageSize, startAfter),
      );
      yield* page.objects;
      token = page.isTruncated ? String(page.nextContinuationToken) : '';
    } while (token);
  }

  private open(key: string, range?: Range): Promise<Readable | undefined> {
    const headers = range && { range: `bytes=${range.start}-${range.end - 1}` };
    return this.requests.retrying(key, () => this.requests.find('GET', key, headers));
  }

  private read<T>(key: string, consume: (body: Readable) => Promise<T>): Promise<T | undefined> {
    return this.requests.retrying(key, async () => {
      const body = await this.requests.find('GET', key);
      return body && consume(body);
    });
  }
}

/** Each chunk is freed once it is written. Otherwise every 64 MB of them would cost a full garbage collection. */
function saveBody(body: Readable, path: string): Promise<void> {
  const file = createWriteStream(path, { highWaterMark: WRITE_AHEAD_BYTES });
  const write = file.write.bind(file);
  return pipeline(body, Object.assign(file, { write: (chunk: Buffer) => write(chunk, () => release([chunk])) }));
}

export function headersFor(key: string, metadata: Metadata = {}): Record<string, string> {
  const headers: Record<string, string> = {
    'content-type': key.endsWith('.json') ? 'application/json' : 'application/octet-stream',
  };
  for (const [name, value] of Object.entries(metadata)) headers[METADATA_PREFIX + name] = encodeURIComponent(value);
  return headers;
}

function metadataIn(headers: IncomingHttpHeaders): Metadata {
  return Object.fromEntries(
    Object.entries(headers)
      .filter(([name]) => name.startsWith(METADATA_PREFIX))
      .map(([name, value]) => [name.slice(METADATA_PREFIX.length), decodeURIComponent(String(value))]),
  );
}
