import { Agent, fetch, type Response } from 'undici';
import { MAX_FILES, type Listing, type Query } from '../../domain/delta-sharing/listing.js';
import { nameOfTable, type Table } from '../../domain/delta-sharing/table.js';
import { failureOf, QuaysideError } from '../../domain/failures.js';
import { hideSecret } from '../../domain/redaction.js';
import { retryAfterMs } from '../../domain/retry-after.js';
import { parseProfile, type DeltaSharingSettings, type Profile } from '../../domain/schemas/delta-sharing.js';
import { Busy, patiently } from './patiently.js';
import { filesOf, readPage, type Page } from './read-reply.js';

const CAPABILITIES = 'delta-sharing-capabilities';
const FILES_PER_PAGE = 10_000;
const MOST_PAGES = 20_000;
/** The schema of a wide table is one line. */
const LONGEST_LINE = 32_000_000;

/** The server understood the request, and said no. */
class Refused extends QuaysideError {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super([401, 403].includes(status) ? 'AuthenticationFailed' : status === 404 ? 'NotFound' : 'Unsupported', message);
  }
}

/** Servers differ in how they refuse what they do not offer. If the token is at fault, the next request shows it. */
const unlessNotOffered = <T>(request: Promise<T>): Promise<T | undefined> =>
  request.catch((error: unknown) => {
    if (error instanceof Refused && error.status !== 401) return undefined;
    throw error;
  });

/** One table of a Delta Sharing server. The token goes to the profile's endpoint, and follows no redirect. */
export class ShareClient {
  readonly name: string;
  private readonly profile: Profile;
  private readonly url: string;
  private readonly dispatcher = new Agent({ connectTimeout: 30_000, headersTimeout: 320_000, bodyTimeout: 120_000 });

  constructor(
    settings: DeltaSharingSettings,
    private readonly signal: AbortSignal,
  ) {
    this.name = nameOfTable(settings);
    this.profile = parseProfile(settings.config).data!;
    hideSecret(this.profile.bearerToken);
    const [share, schema, table] = [settings.share, settings.schema, settings.table].map(encodeURIComponent);
    this.url = `${this.profile.endpoint.replace(/\/+$/, '')}/shares/${share}/schemas/${schema}/tables/${table}`;
  }

  get isEncrypted(): boolean {
    return new URL(this.url).protocol === 'https:';
  }

  /** Absent if the server does not tell. */
  version(): Promise<number | undefined> {
    return unlessNotOffered(
      patiently(this.signal, async () => {
        const response = await this.request('version');
        await response.body?.cancel();
        return versionIn(response);
      }),
    );
  }

  async metadata(): Promise<Table> {
    return filesOf([await this.page('metadata', undefined, 0)]).table;
  }

  /** Absent if `query` names a version, and the server does not share that history. */
  async list(query: Query): Promise<Listing | undefined> {
    const body = { ...query, maxFiles: FILES_PER_PAGE };
    const request = this.page('query', body, MAX_FILES);
    const first = await ((query.version ?? query.startingVersion) === undefined ? request : unlessNotOffered(request));
    // An old server ignores what it does not know, and lists the table as it is now.
    if (!first || (query.startingVersion !== undefined && first.files.length > 0)) return undefined;
    if (query.version !== undefined && (first.version ?? query.version) !== query.version) return undefined;

    const pages = [first];
    let room = MAX_FILES;
    for (let page = first; page.nextPageToken; pages.push(page)) {
      if (pages.length === MOST_PAGES) throw new QuaysideError('Unsupported', `The pages of ${this.name} never end.`);
      room -= page.files.length + page.added.length;
      page = await this.page('query', { ...body, pageToken: page.nextPageToken }, room).catch((error: unknown) => {
        // Page tokens expire. The next attempt starts from the first page.
        throw error instanceof Refused && error.status === 400 ? new Busy(error.message) : error;
      });
    }
    return { query, version: first.version ?? query.version, ...filesOf(pages) };
  }

  close(): Promise<void> {
    return this.dispatcher.destroy();
  }

  private page(path: string, body: object | undefined, mostFiles: number): Promise<Page & { version?: number }> {
    return patiently(this.signal, async () => {
      const response = await this.request(path, body);
      const page = await readPage(this.name, this.linesOf(response), mostFiles);
      const promisesEnd = /includeEndStreamAction=true/i.test(response.headers.get(CAPABILITIES) ?? '');
      if (page.tables.length === 0 || (promisesEnd && !page.hasEnd))
        throw new QuaysideError('NetworkError', `The reply about ${this.name} is cut short.`);
      return { ...page, version: versionIn(response) };
    });
  }

  private async request(path: string, body?: object): Promise<Response> {
    const { signal, dispatcher } = this;
    const headers = {
      authorization: `Bearer ${this.profile.bearerToken}`,
      'user-agent': 'Quayside',
      [CAPABILITIES]: 'responseformat=parquet;includeendstreamaction=true',
      ...(body && { 'content-type': 'application/json; charset=utf-8' }),
    };
    const content = { method: body ? 'POST' : 'GET', body: JSON.stringify(body) };
    const response = await fetch(`${this.url}/${path}`, {
      ...content,
      headers,
      redirect: 'manual',
      signal,
      dispatcher,
    }).catch((error: unknown) => Promise.reject(this.networkError(error)));
    if (response.status !== 200) throw await this.refusal(response);
    return response;
  }

  private async refusal(response: Response): Promise<QuaysideError> {
    const { status, headers } = response;
    let text = '';
    for await (const line of this.linesOf(response)) if ((text += line).length > 10_000) break;
    const said = /"message"\s*:\s*"((?:[^"\\]|\\.)+)/.exec(text.replaceAll(this.profile.bearerToken, '***'))?.[1];
    const message = `${new URL(this.url).host} answered HTTP ${status} for ${this.name}${said ? ` ("${said.slice(0, 500)}")` : ''}.`;
    if (status >= 500 || status === 408 || status === 429)
      return new Busy(message, retryAfterMs(headers.get('retry-after')));
    return new Refused(status, `${message} ${this.adviceFor(status)}`);
  }

  private adviceFor(status: number): string {
    const { expirationTime } = this.profile;
    if (status === 404) return 'Check share, schema and table.';
    if (status < 400) return 'Redirects are not followed: check the endpoint in config.';
    if (status !== 401 && status !== 403) return 'Quayside reads tables that are shared as plain parquet files.';
    const cause = Date.parse(expirationTime ?? '') < Date.now() ? `expired at ${expirationTime}` : 'was refused';
    return `The bearer token ${cause}. PUT a new profile as input.delta_sharing.config.`;
  }

  private async *linesOf({ body }: Response): AsyncGenerator<string> {
    let rest = '';
    try {
      for await (const text of body?.pipeThrough(new TextDecoderStream()) ?? []) {
        const [first, ...others] = text.split('\n');
        const lines = [rest + first, ...others];
        rest = lines.pop()!;
        if (rest.length > LONGEST_LINE) throw new Error(`a line is longer than ${LONGEST_LINE} characters`);
        yield* lines;
      }
    } catch (error) {
      throw this.networkError(error);
    }
    yield rest;
  }

  private networkError(error: unknown): QuaysideError {
    return new QuaysideError('NetworkError', `${new URL(this.url).host}: ${failureOf(error).message}`);
  }
}

function versionIn({ headers }: Response): number | undefined {
  const version = headers.get('delta-table-version') ?? '';
  return /^\d+$/.test(version) ? Number(version) : undefined;
}
