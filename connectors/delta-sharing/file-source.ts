import { createWriteStream } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { failureOf, isTransient, QuaysideError, type FailureType } from '../../domain/failures.js';
import type { LocalFile } from '../../formats/parquet/rows-sql.js';
import { withHttpDownload } from '../../platform/http/download.js';
import type { Query, SharedFile } from './listing.js';
import type { Poll } from './poll.js';
import { withRetries } from './share-endpoint.js';

const FRESH_MS = 30_000;
const OF_EVERY_FILE: FailureType[] = ['ProxyRefused', 'CertificateNotTrusted', 'BadConfiguration'];

interface Urls {
  files: Map<string, SharedFile>;
  listedMs: number;
  /** False until one URL of a fresh listing has worked. If fresh URLs are refused, listing again would not help. */
  mayHaveExpired: boolean;
}

/** One file could not be downloaded. The other files may still work. */
export class DownloadFailed extends QuaysideError {}

/** The files that one query lists. It asks again when their URLs expire. */
export class FileSource {
  private urls: Promise<Urls>;

  constructor(
    private readonly poll: Poll,
    private readonly query: Query,
  ) {
    this.urls = this.list(true);
  }

  async find(id: string): Promise<SharedFile> {
    return (await this.urls).files.get(id) ?? this.forceSnapshot();
  }

  async download(id: string, path: string): Promise<LocalFile> {
    for (let attempt = 1; ; attempt++) {
      const used = this.urls;
      const [urls, file] = await Promise.all([used, this.find(id)]);
      try {
        await withRetries(this.poll.signal, () => this.save(file, path));
        urls.mayHaveExpired = true;
        return { ...file, path };
      } catch (error) {
        this.poll.signal.throwIfAborted();
        // An error of the local disk, or of the way to the storage, is not a failure of this file.
        if (!(error instanceof QuaysideError) || OF_EVERY_FILE.includes(error.type)) throw error;
        const failure = failureOf(error);
        if (isTransient(failure)) throw new DownloadFailed(failure.type, failure.message);
        const isStale = urls.mayHaveExpired || Date.now() - urls.listedMs > FRESH_MS;
        if (attempt === 3 || !isStale) throw new DownloadFailed('FileRefused', failure.message);
        if (this.urls === used) this.urls = this.list(false);
      }
    }
  }

  private async save({ url, size }: SharedFile, path: string): Promise<void> {
    const { client, downloads: dispatcher, signal } = this.poll;
    const protocol = URL.parse(url)?.protocol;
    if (protocol !== 'https:' && (protocol !== 'http:' || client.isEncrypted))
      throw new QuaysideError('Unsupported', "The file's URL is not HTTPS.");
    await withHttpDownload({ url, headers: {}, conditions: {}, signal, dispatcher }, (_, body) =>
      pipeline(exactly(size, body), createWriteStream(path, { highWaterMark: 1 << 20 })),
    );
  }

  private async list(mayHaveExpired: boolean): Promise<Urls> {
    const listedMs = Date.now();
    const { files } = (await this.poll.client.list(this.query)) ?? (await this.forceSnapshot());
    return { files: new Map(files.map((file) => [file.id, file])), listedMs, mayHaveExpired };
  }

  /** Makes the next poll compare a full snapshot, to find the files that now hold the rows. */
  private async forceSnapshot(): Promise<never> {
    await this.poll.journal.append(() => ({ type: 'lost-track' }));
    throw new QuaysideError('FileNotSteady', `${this.poll.client.name} changed while its files were being read.`);
  }
}

async function* exactly(size: number, body: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let received = 0;
  for await (const chunk of body) {
    if ((received += chunk.length) > size) break;
    yield chunk;
  }
  if (received !== size)
    throw new QuaysideError('NetworkError', `The downloaded file does not have the ${size} bytes listed.`);
}
