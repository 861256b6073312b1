import type { Response } from 'undici';
import { QuaysideError } from '../../domain/failures.js';
import type { Table } from '../../formats/parquet/table.js';
import { MAX_FILES, type Listing, type Query } from './listing.js';
import { filesOf, readPage, type Page } from './read-reply.js';
import { ServerBusy, CAPABILITIES, withRetries, RequestRefused, ShareEndpoint } from './share-endpoint.js';

const FILES_PER_PAGE = 10_000;
const MOST_PAGES = 20_000;

/** The queries for one table of a Delta Sharing server. */
export class ShareClient extends ShareEndpoint {
  /** The table's current version. Undefined if the server does not report it. */
  version(): Promise<number | undefined> {
    return unlessUnsupported(
      withRetries(this.signal, async () => {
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
    const first = await ((query.version ?? query.startingVersion) === undefined ? request : unlessUnsupported(request));
    // An old server ignores what it does not know, and lists the table as it is now.
    if (!first || (query.startingVersion !== undefined && first.files.length > 0)) return undefined;
    if (query.version !== undefined && (first.version ?? query.version) !== query.version) return undefined;

    const pages = [first];
    const tokens = new Set<string>();
    let room = MAX_FILES;
    for (let page = first; page.nextPageToken; pages.push(page)) {
      if (pages.length === MOST_PAGES || tokens.has(page.nextPageToken)) {
        const sign = pages.length === MOST_PAGES ? `has ${MOST_PAGES} pages or more` : 'repeats a page token';
        throw new QuaysideError('Unsupported', `The listing of ${this.name} ${sign}. Tell the provider.`);
      }
      tokens.add(page.nextPageToken);
      room -= page.files.length + page.added.length;
      page = await this.page('query', { ...body, pageToken: page.nextPageToken }, room).catch((error: unknown) => {
        // Page tokens expire. The next attempt starts from the first page.
        throw error instanceof RequestRefused && error.status === 400 ? new ServerBusy(error.message) : error;
      });
    }
    return { query, version: first.version ?? query.version, ...filesOf(pages) };
  }

  private page(
    path: string,
    body: (Query & { pageToken?: string }) | undefined,
    mostFiles: number,
  ): Promise<Page & { version?: number }> {
    return withRetries(this.signal, async () => {
      const response = await this.request(path, body);
      const page = await readPage(this.name, this.linesOf(response), body ?? {}, mostFiles);
      const promisesEnd = /includeEndStreamAction=true/i.test(response.headers.get(CAPABILITIES) ?? '');
      if (page.tables.length === 0 || (promisesEnd && !page.hasEnd))
        throw new QuaysideError('NetworkError', `The reply about ${this.name} is cut short.`);
      return { ...page, version: versionIn(response) };
    });
  }
}

/** Servers differ in how they refuse what they do not offer. If the token is at fault, the next request shows it. */
const unlessUnsupported = <T>(request: Promise<T>): Promise<T | undefined> =>
  request.catch((error: unknown) => {
    if (error instanceof RequestRefused && error.status !== 401) return undefined;
    throw error;
  });

function versionIn({ headers }: Response): number | undefined {
  const version = headers.get('delta-table-version') ?? '';
  return /^\d+$/.test(version) ? Number(version) : undefined;
}
