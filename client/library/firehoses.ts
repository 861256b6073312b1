import type { Readable } from 'node:stream';
import type {
  CheckReport,
  FilePage,
  FileQuery,
  FileReport,
  FirehoseStatus,
  FlushReport,
  ListedFile,
  PreviewReport,
  ResendReport,
  RunReport,
} from '../../jobs/firehose/reports.js';
import type { FirehoseDocument } from '../../jobs/firehose/schema.js';
import type { Token, TokenRequest } from '../../jobs/firehose/tokens.js';
import { withQuery, JsonApi, type Wait } from './json-api.js';

/** A configuration as the API shows it: with its id, and `"*"` for each secret. */
export type StoredFirehose = FirehoseDocument & { id: string };

export interface FileChoice extends Pick<FileQuery, 'name' | 'search' | 'state'> {
  /** A time, or a duration such as `7d`. Files that still wait are always given. */
  since?: Date | string;
  /** How many of the newest files to give. All by default. */
  limit?: number;
}

const PAGE_FILES = 500;
/** A login alone may take two minutes, and as long again through a jump host. */
const LONGEST_CHECK_MS = 5 * 60_000;

export const firehosePath = (id: string, action = ''): string => `/v1/configs/${encodeURIComponent(id)}${action}`;

export class Firehoses {
  readonly #api: JsonApi;

  constructor(api: JsonApi) {
    this.#api = api;
  }

  create(document: FirehoseDocument): Promise<StoredFirehose> {
    return this.#api.call('POST', '/v1/configs', document);
  }

  list(): Promise<StoredFirehose[]> {
    return this.#api.call('GET', '/v1/configs');
  }

  get(id: string): Promise<StoredFirehose> {
    return this.#api.call('GET', firehosePath(id));
  }

  /** `"*"` keeps a stored secret, unless the target changes. */
  update(id: string, document: FirehoseDocument): Promise<StoredFirehose> {
    return this.#api.call('PUT', firehosePath(id), document);
  }

  /** Stops intake. What was accepted is still delivered. */
  async delete(id: string): Promise<void> {
    await this.#api.call('DELETE', firehosePath(id));
  }

  status(id: string): Promise<FirehoseStatus> {
    return this.#api.call('GET', firehosePath(id, '/status'));
  }

  /** Seals everything accepted so far, and waits for its delivery, by default for a minute. */
  flush(id: string, { waitMs = 60_000, signal }: Wait = {}): Promise<FlushReport> {
    return this.#api.postAndWait(firehosePath(id, '/flush'), { waitMs, signal });
  }

  /** Runs the firehose's query now, and waits for its delivery, by default for a minute. */
  run(id: string, { waitMs = 60_000, signal }: Wait = {}): Promise<RunReport> {
    return this.#api.postAndWait(firehosePath(id, '/run'), { waitMs, signal });
  }

  /** Writes the first `rows` of the next file, and sends nothing. `sample` is JSON or NDJSON to use in their place. */
  preview(id: string, { rows, sample }: { rows?: number; sample?: string } = {}): Promise<PreviewReport> {
    const api = new JsonApi(this.#api.caller, this.#api.timeoutMs + LONGEST_CHECK_MS);
    return api.call('POST', withQuery(firehosePath(id, '/preview'), { rows }), { sample });
  }

  /** Tries a login, a write, a rename and a delete on the partner's server, and the query if there is one. */
  check(id: string, options: { acceptHostKey?: boolean } = {}): Promise<CheckReport> {
    const path = withQuery(firehosePath(id, '/check'), { accept_host_key: options.acceptHostKey });
    return this.#api.caller.call('POST', path, { timeoutMs: this.#api.timeoutMs + LONGEST_CHECK_MS });
  }

  /** Resumes a parked firehose, and retries the files that were set aside. */
  retry(id: string, { skipMissing = false } = {}): Promise<{ files: number }> {
    return this.#api.call('POST', firehosePath(id, skipMissing ? '/retry?skip_missing=true' : '/retry'));
  }

  /** The files that are waiting, and those that were sent within the retention, newest first. */
  async *files(id: string, { limit = Infinity, ...choice }: FileChoice = {}): AsyncGenerator<ListedFile> {
    let before: number | undefined;
    let left = limit;
    do {
      const query = { ...choice, before, limit: Math.min(left, PAGE_FILES) };
      const page: FilePage = await this.#api.call('GET', withQuery(firehosePath(id, '/files'), query));
      yield* page.files;
      [before, left] = [page.before, left - page.files.length];
    } while (before !== undefined && left > 0);
  }

  /** The bytes that were sent, after gzip and PGP. `file` is a number, or a path or a name that only one file had. */
  download(id: string, file: number | string): Promise<Readable> {
    const { caller, timeoutMs } = this.#api;
    return caller.open('GET', withQuery(firehosePath(id, '/files/content'), { file }), { timeoutMs });
  }

  /** `file` is its number, its path or its name. Resolves to the copy. With `dryRun`, it makes none. */
  resend(id: string, file: number | string, { dryRun }: { dryRun?: boolean } = {}): Promise<ResendReport> {
    return this.#api.call('POST', firehosePath(id, '/resend'), { file, dry_run: dryRun });
  }

  /** Takes an unconfirmed or set-aside file off the status. */
  dismiss(id: string, file: number | string): Promise<FileReport> {
    return this.#api.call('POST', firehosePath(id, '/dismiss'), { file });
  }
}

/** Tokens that can read, operate, or send to the firehoses that they name. */
export class Tokens {
  readonly #api: JsonApi;

  constructor(api: JsonApi) {
    this.#api = api;
  }

  /** The `token` is shown this once. */
  create(request: TokenRequest): Promise<Token & { token: string }> {
    return this.#api.call('POST', '/v1/tokens', request);
  }

  list(): Promise<Token[]> {
    return this.#api.call('GET', '/v1/tokens');
  }

  async revoke(id: string): Promise<void> {
    await this.#api.call('DELETE', `/v1/tokens/${encodeURIComponent(id)}`);
  }
}
