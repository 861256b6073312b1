import type { IncomingHttpHeaders } from 'node:http';
import { unescape } from 'node:querystring';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { SaxesParser } from 'saxes';
import { QuaysideError } from '../../domain/failures.js';
import type { RemoteAttributes, RemoteEntry } from '../contracts/place.js';
import type { Requests } from './requests.js';

interface Page {
  /** Each is named by its key below the prefix. A folder has no final slash, and the prefix's own marker no name. */
  entries: RemoteEntry[];
  /** Asks for the next page. */
  token?: string;
}

interface Scope {
  delimiter?: string;
  unwantedFolderOf?: (path: string) => string | undefined;
}

type Parameters = Record<string, string | undefined>;

export const MARK_HEADER = 'x-amz-meta-quayside-delivery';
/** Ten million keys. A store may send pages with none, so this also ends a listing that never would. */
const MOST_PAGES = 10_000;
const MOST_ENTRIES = 2_000_000;
const MOST_RANGES = 4;
/** Each range may list two pages that the next one has too. */
const LEAST_KEYS_PER_RANGE = 4_000;
/** It sorts after every other character. */
const LAST_CHARACTER = '\u{10FFFF}';

/** Escapes all that a signature needs escaped, which is more than `encodeURIComponent` does. */
export const escaped = (text: string): string =>
  encodeURIComponent(text).replace(/[!'()*]/g, (sign) => `%${sign.charCodeAt(0).toString(16).toUpperCase()}`);

const tagOf = (etag: string | undefined): string | undefined => etag?.replace(/^W\/|"/g, '') || undefined;

/** A listing may give milliseconds, but a header never does. */
const wholeSeconds = (time = ''): number | undefined => Math.floor(Date.parse(time) / 1_000) * 1_000 || undefined;

export const attributesIn = (headers: IncomingHttpHeaders): RemoteAttributes => ({
  kind: 'file',
  size: Number(headers['content-range']?.split('/')[1] ?? headers['content-length']),
  modifiedMs: wholeSeconds(headers['last-modified']),
  tag: tagOf(headers.etag),
  ...(headers[MARK_HEADER] && { mark: String(headers[MARK_HEADER]) }),
});

async function fetchPage(requests: Requests, prefix: string, parameters: Parameters, once = false): Promise<string> {
  const query = Object.entries<string | undefined>({ 'list-type': '2', 'encoding-type': 'url', prefix, ...parameters })
    .flatMap(([name, value]) => (value === undefined ? [] : `${name}=${escaped(value)}`))
    .join('&');
  return requests.read(await requests[once ? 'sendOnce' : 'send']({ method: 'GET', query }));
}

/** Whether any key has the prefix. With `once`, a failed request is not repeated. */
export async function hasKeys(requests: Requests, prefix: string, { once = false } = {}): Promise<boolean> {
  return parsePage(requests, await fetchPage(requests, prefix, { 'max-keys': '1' }, once), prefix).entries.length > 0;
}

/** Resolves to `undefined` if no key has the prefix. */
export async function listFolder(
  requests: Requests,
  prefix: string,
  knownNames?: string[],
): Promise<RemoteEntry[] | undefined> {
  const entries: RemoteEntry[] = [];
  for await (const page of listInRanges(requests, prefix, { delimiter: '/' }, knownNames))
    for (const entry of page) if (entries.push(entry) > MOST_ENTRIES) throw tooLong(requests, prefix);
  return entries.length > 0 ? entries.filter(({ name, kind }) => name !== '' || kind === 'file') : undefined;
}

/**
 * A page costs a round trip, so a long listing is split at known names, and its ranges are read side by side. A range ends
 * only where it meets the first entry of a later one. So nothing is missed, however the store sorts, and whatever has
 * become of the known names.
 */
export async function* listInRanges(
  requests: Requests,
  prefix: string,
  scope: Scope,
  knownNames: string[] = [],
): AsyncGenerator<RemoteEntry[]> {
  const count = Math.min(MOST_RANGES, Math.floor(knownNames.length / LEAST_KEYS_PER_RANGE));
  if (count < 2) return yield* listPages(requests, prefix, scope);
  const sorted = knownNames.toSorted();
  const ranges = await Promise.all(
    Array.from({ length: count }, async (_, index) => {
      const startAfter = index > 0 ? prefix + sorted[Math.floor((index * sorted.length) / count)] : undefined;
      const pages = listPages(requests, prefix, scope, startAfter);
      // Not every store can start in the middle. The range before this one then goes further.
      const first = await nextOf(pages).catch((error: unknown) => (index > 0 ? undefined : Promise.reject(error)));
      return { pages, first: first ?? [] };
    }),
  );
  const idOf = ({ kind, name }: RemoteEntry) => (kind === 'file' ? name : `${name}/`);
  const found = new Map<string, RemoteEntry>();
  await Promise.all(
    ranges.map(async ({ pages, first }, index) => {
      const ends = new Set(ranges.slice(index + 1).flatMap((later) => later.first.slice(0, 1).map(idOf)));
      for (let page: RemoteEntry[] | undefined = first; page; page = await nextOf(pages)) {
        for (const entry of page) found.set(idOf(entry), entry);
        if (found.size > MOST_ENTRIES) throw tooLong(requests, prefix);
        if (page.some((entry) => ends.has(idOf(entry)))) break;
      }
    }),
  );
  yield [...found.values()];
}

const nextOf = async (pages: AsyncGenerator<RemoteEntry[]>) => (await pages.next()).value as RemoteEntry[] | undefined;

/** Pages come one after another, so the next is asked for before this one is parsed. */
async function* listPages(
  requests: Requests,
  prefix: string,
  { delimiter, unwantedFolderOf }: Scope,
  startAfter?: string,
): AsyncGenerator<RemoteEntry[]> {
  function ask(from: Parameters): Promise<string> {
    const asking = fetchPage(requests, prefix, { delimiter, ...from });
    asking.catch(() => {});
    return asking;
  }
  let coming = ask({ 'start-after': startAfter });
  let leaptOver: string | undefined;
  for (let pages = 1; pages <= MOST_PAGES; pages++) {
    const xml = await coming;
    const earlyToken = /<NextContinuationToken>([^<&]+)</.exec(xml)?.[1];
    if (earlyToken) coming = ask({ 'continuation-token': earlyToken });
    // Lets that request leave.
    await nextTurn();
    const { entries, token } = parsePage(requests, xml, prefix);
    if (token === undefined) return yield entries;
    const unwanted = unwantedFolderOf?.(entries.at(-1)?.name ?? '');
    if (unwanted !== undefined && unwanted !== leaptOver)
      coming = ask({ 'start-after': `${prefix}${unwanted}/${LAST_CHARACTER}` });
    else if (token !== earlyToken) coming = ask({ 'continuation-token': token });
    leaptOver = unwanted;
    yield entries;
  }
  throw tooLong(requests, prefix);
}

const tooLong = ({ address }: Requests, prefix: string): QuaysideError =>
  new QuaysideError(
    'BadConfiguration',
    `${address}/${prefix} has too many objects to list. Narrow the source with directory or exclude.`,
  );

/** minio-js's own parser is several times slower, and reads the key `007` as 7. */
function parsePage(requests: Requests, xml: string, prefix: string): Page {
  const items: Parameters[] = [];
  const result: Parameters = {};
  let [fields, text, depth, root] = [result, '', 0, ''];
  const parser = new SaxesParser({ position: false });
  parser.on('opentag', ({ name }) => {
    if (++depth === 1) root = name;
    if (name === 'Contents' || name === 'CommonPrefixes') items.push((fields = {}));
    text = '';
  });
  parser.on('text', (piece) => (text += piece));
  parser.on('closetag', ({ name }) => {
    if (name === 'Contents' || name === 'CommonPrefixes') fields = result;
    else fields[name] = text;
    depth--;
  });
  try {
    parser.write(xml).close();
  } catch {
    throw requests.notS3();
  }
  const { IsTruncated: isTruncated, NextContinuationToken: token, EncodingType: encoding } = result;
  if (root !== 'ListBucketResult' || (isTruncated === 'true' && !token)) throw requests.notS3();
  const entries = items.flatMap(({ Key, Prefix, Size, LastModified, ETag }): RemoteEntry | [] => {
    const given = Key ?? Prefix ?? '';
    const key = encoding === 'url' ? unescape(given.replaceAll('+', ' ')) : given;
    if (!key.startsWith(prefix)) return [];
    const [name, size] = [key.slice(prefix.length), Number(Size ?? 0)];
    return key.endsWith('/') && size === 0
      ? { name: name.slice(0, -1), kind: 'directory', size: undefined, modifiedMs: undefined }
      : { name, kind: 'file', size, modifiedMs: wholeSeconds(LastModified), tag: tagOf(ETag) };
  });
  return { entries, token: isTruncated === 'true' ? token : undefined };
}
