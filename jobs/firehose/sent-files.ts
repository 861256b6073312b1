import pLimit from 'p-limit';
import { matchesPattern } from '../../domain/events.js';
import { QuaysideError } from '../../domain/failures.js';
import { globMatcher } from '../../domain/globs.js';
import { groupBy } from '../../domain/grouping.js';
import { timestampOf } from '../../domain/layout.js';
import { foldName, quoted } from '../../domain/text.js';
import type { StoreServices } from '../../platform/services.js';
import type { Store } from '../../platform/store/store.js';
import { parseSince } from '../history/parse-time.js';
import { keyOfContent, readWhole } from './blobs.js';
import { fileEntries, filesOf, type FileEntry } from './file-index.js';
import { readFirehose } from './firehoses.js';
import { nameIn } from './keys.js';
import type { OutboxFile, SettledFile } from './outbox-file.js';
import type { FilePage, FileQuery, FileReport } from './reports.js';
import { retentionMsOf } from './schema.js';
import { reportOf, reportOfWaiting } from './status.js';

// Lists what a firehose has sent or is about to send, and finds one file by its number, its path or its name.

const LOOKS_AT_ONCE = 16;
const MOST_FILES_NAMED = 10;
/** Each one multiplies the time that a glob may take on one name. */
const MOST_WILDCARDS = 5;

/** One page of the files that are waiting or held, or were settled within the retention. */
export async function listFiles(
  { store, vault }: StoreServices,
  id: string,
  query: FileQuery & { limit: number },
  signal?: AbortSignal,
): Promise<FilePage> {
  const { before, limit } = query;
  const { config } = await readFirehose(vault, id, { evenDeleted: true });
  const keepFromMs = Date.now() - retentionMsOf(config);
  const sinceMs = query.since === undefined ? 0 : parseSince(query.since);
  const isKept = ({ state, settledMs }: FileEntry) =>
    settledMs >= keepFromMs || state === 'set_aside' || state === 'unconfirmed';
  const isWanted = filterOf(query);
  // Receipts hold only files that are done with.
  const isInLedger = query.state !== undefined && query.state !== 'delivered' && query.state !== 'dismissed';
  const fromMs = isInLedger ? Infinity : Math.max(sinceMs, keepFromMs);
  const found: FileEntry[] = [];
  for await (const entries of fileEntries(store, id, { before, fromMs })) {
    signal?.throwIfAborted();
    for (const entry of entries) if (entry.settledMs >= sinceMs && isKept(entry) && isWanted(entry)) found.push(entry);
    if (found.length > limit) break;
  }

  const page = found.slice(0, limit);
  const files = await filesOf(store, page);
  const keys = new Set([...files.values()].map(({ content }) => keyOfContent(id, content)));
  const stored = new Set(await pLimit(LOOKS_AT_ONCE).map(keys, async (key) => (await store.stat(key))?.key));
  return {
    files: page.flatMap((entry) => {
      const file = files.get(entry.number);
      return file ? { ...reportOn(entry, file), available: stored.has(keyOfContent(id, file.content)) } : [];
    }),
    before: found.length > limit ? page.at(-1)!.number : undefined,
  };
}

function filterOf({ name, search = '', state }: FileQuery): (entry: FileEntry) => boolean {
  const fitsName = name === undefined ? undefined : matcherOf(name);
  // A browser saves a name's colons as underscores.
  const fold = (path: string) => foldName(path).replaceAll(':', '_');
  const text = fold(search);
  const hasText = ({ number, sha256, path }: FileEntry) =>
    text === String(number) || text === sha256 || matchesPattern(`*${text}*`, fold(path));
  return (entry) => (!state || entry.state === state) && (fitsName?.(entry.path) ?? true) && (!text || hasText(entry));
}

/** A request's glob runs in the process that takes messages, so it cannot hold a regular expression's groups. */
function matcherOf(glob: string): (path: string) => boolean {
  if ((glob.match(/\*+|\{/g) ?? []).length > MOST_WILDCARDS)
    throw new QuaysideError(
      'BadConfiguration',
      `The glob ${quoted(glob)} has too many wildcards. Use * and {…} at most ${MOST_WILDCARDS} times in all.`,
    );
  return globMatcher([glob.replace(/\\.|[()|+]/gs, (text) => (text.length > 1 ? text : `\\${text}`))]);
}

const reportOn = ({ state }: FileEntry, file: OutboxFile): FileReport =>
  state === 'waiting' ? reportOfWaiting(file) : reportOf(file as SettledFile);

/** The bytes that the partner got, or will get. A path or a name must be that of one file, or of it and its copies. */
export async function openFile({ store, vault }: StoreServices, id: string, which: string) {
  await readFirehose(vault, id, { evenDeleted: true });
  const called = await findEntries(store, id, which);
  const different = groupBy(called, ({ original }) => String(original)).map(([latest]) => latest);
  if (different.length > 1) throw severalFiles(id, which, different, 'Give the number.');
  const { file, report } = await requireContent(store, id, which, different[0]);
  const { content } = file;
  const read = (mostBytes = Infinity) =>
    readWhole(store, keyOfContent(id, content), content.offset, Math.min(content.size, mostBytes));
  return { report, read };
}

/** Like `entriesCalled`, among all files. For a number, it reads only the receipts that may hold it. */
export async function findEntries(store: Store, id: string, which: string): Promise<FileEntry[]> {
  if (/^[1-9]\d*$/.test(which)) {
    const span = { after: Number(which) - 1, before: Number(which) + 1 };
    for await (const entries of fileEntries(store, id, span)) if (entries.length > 0) return entries;
  }
  return entriesCalled(which, fileEntries(store, id));
}

/**
 * The files that `which` may mean, the highest number first. A number counts before a whole path, and that before a bare
 * name. A waiting file's name is not final, so it counts only if no other file has had that name.
 */
export async function entriesCalled(
  which: string,
  lots: AsyncIterable<FileEntry[]> | FileEntry[][],
): Promise<FileEntry[]> {
  const named: FileEntry[] = [];
  for await (const entries of lots) {
    for (const entry of entries) {
      if (which === String(entry.number)) return [entry];
      if (which === entry.path || which === nameIn(entry.path)) named.push(entry);
    }
  }
  const settled = named.filter(({ state }) => state !== 'waiting');
  const candidates = settled.length > 0 ? settled : named;
  const byPath = candidates.filter(({ path }) => path === which);
  return byPath.length > 0 ? byPath : candidates;
}

export async function requireContent(store: Store, id: string, which: string, entry: FileEntry | undefined) {
  const file = entry && (await filesOf(store, [entry])).get(entry.number);
  if (!file)
    throw new QuaysideError(
      'NotFound',
      `The firehose ${id} has sent no file ${quoted(which)}, or its retention is over. See \`quayside firehose files ${id}\`.`,
    );
  if (!(await store.stat(keyOfContent(id, file.content))))
    throw new QuaysideError(
      'NotFound',
      `The bytes of ${entry.path} are no longer in the bucket. The retention of ${id} is over, or somebody removed them.`,
    );
  return { file, report: reportOn(entry, file) };
}

export function severalFiles(id: string, which: string, entries: FileEntry[], advice: string): QuaysideError {
  const listed = entries
    .slice(0, MOST_FILES_NAMED)
    .map(
      ({ path, number, state, settledMs }) =>
        `${path} (number ${number}) ${state === 'waiting' ? 'is waiting' : `of ${timestampOf(settledMs)}`}`,
    );
  return new QuaysideError(
    'BadConfiguration',
    `The firehose ${id} has ${entries.length} files named ${quoted(which)}: ${listed.join(', ')}` +
      `${entries.length > listed.length ? ', …' : ''}. ${advice}`,
  );
}
