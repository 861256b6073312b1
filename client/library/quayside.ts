import type { Readable } from 'node:stream';
import type { Dismissal, RunReport, SourceFiles, Version } from '../../api/replies.js';
import type { RetryPolicy } from '../../domain/backoff.js';
import type { QuaysideEvent } from '../../domain/events.js';
import type { ResultKind } from '../../domain/layout.js';
import { wholeLines } from '../../formats/file-chunks.js';
import { itemOn } from '../../formats/records/json-array.js';
import type { Changes, Diff, DiffChoice, PageChoice } from '../../jobs/past/change-reports.js';
import type { ForgetReport } from '../../jobs/past/forget-reports.js';
import type { RecordLife } from '../../jobs/past/record-reports.js';
import type { ReceivedFiles } from '../../jobs/past/version-reports.js';
import type { Status } from '../../jobs/status/schema.js';
import { ApiCaller, type ApiAddress } from './api-caller.js';
import { eventsFrom, type EventChoice } from './events.js';
import { parseExactly } from './exact-json.js';
import { Firehoses, Tokens } from './firehoses.js';
import { JsonApi, withQuery, type Wait } from './json-api.js';
import { recordPath, type KeyValues } from './record-life.js';
import { postWithRetries, type SendOptions } from './send.js';

export interface QuaysideOptions extends ApiAddress {
  /** How long the API may be silent, beyond a wait that was asked for. 60 s by default. */
  timeoutMs?: number;
  /** For sending. By default 6 attempts, with waits from 0.5 s to 8 s. */
  retry?: Partial<RetryPolicy>;
}

export interface VersionChoice<Stage> {
  /** `json` by default. */
  stage?: Stage;
  /** The version that was current at this time. The newest by default. */
  at?: Date | string;
  /** The timestamp of a version. You get that version, or `NotFound`. */
  version?: Date | string;
}

const LINES_AT_ONCE_BYTES = 1 << 16;

/** A client of the HTTP API. It holds no connection open that would keep a process from ending. */
export class Quayside {
  readonly firehoses: Firehoses;
  readonly tokens: Tokens;
  readonly #api: JsonApi;
  readonly #retry: QuaysideOptions['retry'];

  constructor({ timeoutMs = 60_000, retry, ...address }: QuaysideOptions = {}) {
    this.#api = new JsonApi(new ApiCaller(address), timeoutMs);
    this.#retry = retry;
    this.firehoses = new Firehoses(this.#api);
    this.tokens = new Tokens(this.#api);
  }

  /** Resolves to the number of messages, once they are in the bucket. */
  send(firehoses: string | string[], messages: object | object[], options: SendOptions = {}): Promise<number> {
    return this.sendFile(firehoses, JSON.stringify(messages), { ...options, contentType: 'application/json' });
  }

  /** JSON and NDJSON are taken as messages, with their digits as written. Any other type is delivered as it is. */
  sendFile(
    firehoses: string | string[],
    body: Uint8Array | string,
    options: SendOptions & { contentType: string },
  ): Promise<number> {
    const { caller, timeoutMs } = this.#api;
    return postWithRetries(caller, [firehoses].flat().join(','), { ...options, body, timeoutMs, retry: this.#retry });
  }

  status(): Promise<Status> {
    return this.#api.call('GET', '/v1/status');
  }

  /** The newest events of the log, or all since a time, oldest first. */
  events(choice: EventChoice = {}): AsyncGenerator<QuaysideEvent> {
    return eventsFrom((query) => this.#api.call('GET', withQuery('/v1/events', query)), choice);
  }

  /** Starts a pull, or joins the one that is running. A failed run resolves to a report too, and does not throw. */
  run(source: string, wait: Wait = {}): Promise<RunReport> {
    return this.#api.postAndWait(sourcePath(source, 'run'), wait);
  }

  /** Resolves to whether a pull was cancelled. */
  async cancel(source: string): Promise<boolean> {
    return (await this.#api.call<{ cancelled: boolean }>('POST', sourcePath(source, 'cancel'))).cancelled;
  }

  async pause(source: string): Promise<void> {
    await this.#api.call('POST', sourcePath(source, 'pause'));
  }

  async resume(source: string): Promise<void> {
    await this.#api.call('POST', sourcePath(source, 'resume'));
  }

  files(source: string): Promise<SourceFiles> {
    return this.#api.call('GET', sourcePath(source, 'files'));
  }

  /** Every version of every file of a source, newest first, a page at a time. `after` is the `next` of the page before. */
  received(source: string, search: { name?: string; limit?: number; after?: string } = {}): Promise<ReceivedFiles> {
    return this.#api.call('GET', withQuery(sourcePath(source, 'received'), search));
  }

  /** The newest `limit` versions (100 by default, 1,000 at most) from `at` or before, oldest first. */
  history(feed: string, options: { limit?: number; at?: Date | string } = {}): Promise<Version[]> {
    return this.#api.call('GET', withQuery('/v1/history', { feed, ...options }));
  }

  /** A page of one version's created, updated and deleted records and errors. `records` gives them all. */
  changes(feed: string, at: Date | string, page: PageChoice = {}): Promise<Changes> {
    return this.#api.call('GET', withQuery('/v1/history/changes', { feed, at, ...page }));
  }

  /** A page of the changes between two versions. By default, what a held version would do. */
  diff(feed: string, choice: DiffChoice & PageChoice = {}): Promise<Diff> {
    return this.#api.call('GET', withQuery('/v1/history/diff', { feed, ...choice }));
  }

  /** All those changes, as one JSON object with the arrays `created`, `updated` and `deleted`. */
  downloadDiff(feed: string, choice: DiffChoice = {}): Promise<Readable> {
    const { caller, timeoutMs } = this.#api;
    return caller.open('GET', withQuery('/v1/history/diff/content', { feed, ...choice }), { timeoutMs });
  }

  /** Each version that created, changed or deleted one record, oldest first. `limit` keeps only the newest changes. */
  recordLife(feed: string, key: KeyValues, options: { limit?: number } = {}): Promise<RecordLife> {
    return this.#api.call('GET', recordPath(feed, key, options));
  }

  /** One stage of a version, byte for byte. */
  download(feed: string, choice: VersionChoice<'raw' | 'json' | ResultKind> = {}): Promise<Readable> {
    const { caller, timeoutMs } = this.#api;
    return caller.open('GET', withQuery('/v1/history/content', { feed, ...choice }), { timeoutMs });
  }

  /** A version's records, or the entries of a result file, one at a time and in constant memory. */
  async *records<Entry = Record<string, unknown>>(
    feed: string,
    choice: VersionChoice<'json' | ResultKind> = {},
  ): AsyncGenerator<Entry> {
    for await (const lines of wholeLines(await this.download(feed, choice), LINES_AT_ONCE_BYTES)) {
      for (const line of lines.toString().split('\n')) {
        const item = itemOn(line);
        if (item) yield parseExactly(item) as Entry;
      }
    }
  }

  /**
   * Processes a stored raw version again. Resolves to the new version's time, before it is loaded. With `forward`, it
   * only forwards the file, and resolves to the stored version's time.
   */
  async replay(
    feed: string,
    options: {
      at?: Date | string;
      rollBack?: boolean;
      allowDeletions?: boolean;
      reload?: boolean;
      all?: boolean;
      forward?: boolean;
    } = {},
  ): Promise<string> {
    const body = {
      feed,
      at: options.at,
      roll_back: options.rollBack,
      allow_deletions: options.allowDeletions,
      reload: options.reload,
      all: options.all,
      forward: options.forward,
    };
    return (await this.#api.call<{ version: string }>('POST', '/v1/history/replay', body)).version;
  }

  /** Continues without the data that the feed has not loaded, including the records that its target refused. */
  dismiss(feed: string): Promise<Dismissal> {
    return this.#api.call('POST', '/v1/history/dismiss', { feed });
  }

  /** Removes a feed's versions from before a time, except those that it still needs. With `expected`, only if there are that many. */
  forget(feed: string, options: { before: Date | string; dryRun?: boolean; expected?: number }): Promise<ForgetReport> {
    const { before, dryRun, expected } = options;
    return this.#api.call('POST', '/v1/history/forget', { feed, before, dry_run: dryRun, expected });
  }
}

const sourcePath = (source: string, action: string): string => `/v1/sources/${encodeURIComponent(source)}/${action}`;
