import { randomUUID } from 'node:crypto';
import type { Dispatcher } from 'undici';
import type { QuaysideEvent } from '../../domain/events.js';
import { failureOf } from '../../domain/failures.js';
import { redact } from '../../domain/redaction.js';
import { cachedPerStore, Journal } from '../../platform/store/journal.js';
import type { Store } from '../../platform/store/store.js';
import { eventLogOf, EVENTS, later, timeOfId } from './event-log.js';
import { scanEvents, type EventPage } from './read-events.js';

/** A webhook that gets events of the log, at least once and in order. */
export interface Reader {
  /** Names its position in the bucket. */
  name: string;
  url: URL;
  /** It gets nothing up to this id. */
  startsAfter: string;
  wants: (event: QuaysideEvent) => boolean;
  /** The request for the first `count` of these events. */
  postFor(events: QuaysideEvent[]): Post & { count: number };
}

export interface Post {
  body: string;
  headers?: Record<string, string>;
}

export interface Position {
  /** The reader has all its events up to this id. */
  after: string;
  /** Until then, one process is posting. */
  claim?: { holder: string; untilMs: number };
  /** Of the last post. `attempts` counts those in a row. */
  failure?: { message: string; atMs: number; attempts: number; waiting: number; hasMore: boolean };
}

/** The next events for a reader at `position`. `failure` says why they cannot be read. */
type Lot = Omit<EventPage, 'before'> & { position: Position; failure?: string };

const POST_LIMIT_MS = 10_000;
/** Progress is stored this often, and not for each post. A crash repeats the posts since then. */
const SAVE_EVERY_MS = 1_000;
const CLAIM_MS = SAVE_EVERY_MS + POST_LIMIT_MS + 4_000;
/** Events that a reader does not want are passed for good after this long, so that few of them cost a write. */
const PASS_AFTER_MS = 60_000;
const LOT_EVENTS = 1_000;

export const positionOf = cachedPerStore(
  (store, name) =>
    new Journal<{ position: Position }, Position>(store, `${EVENTS}readers/${name}/`, {
      restore: (saved) => saved ?? { position: { after: '' } },
      save: (state) => state,
      apply: (state, position) => void (state.position = position),
      mostEntriesAfter: () => 8,
    }),
);

/**
 * Posts a reader's waiting events, until one fails or another process is at it. Refresh the log first. `restMs` is how long
 * to leave the reader alone after a number of failed attempts. Resolves to the number of events posted.
 */
export async function serveReader(
  store: Store,
  reader: Reader,
  { signal, restMs }: { signal?: AbortSignal; restMs?: (attempts: number) => number } = {},
): Promise<number> {
  const journal = positionOf(store, reader.name);
  if (!journal.state.position.after) await journal.refresh();
  let posted = 0;
  while (!signal?.aborted) {
    const { position: seen } = journal.state;
    if (seen.failure && restMs && Date.now() < seen.failure.atMs + restMs(seen.failure.attempts)) break;
    const lot = await nextLot(store, reader, seen);
    if (!lot) break;
    if ((await journal.refresh()).position !== seen) continue;
    if (seen.claim && seen.claim.untilMs > Date.now()) break;
    const count = await sendLot(journal, reader, lot, signal);
    posted += count;
    if (count < lot.events.length || lot.failure) break;
  }
  return posted;
}

/** Gives nothing if there is no reason to move the reader's position. */
async function nextLot(store: Store, { startsAfter, wants }: Reader, position: Position): Promise<Lot | undefined> {
  const from = later(position.after, startsAfter);
  const { lastId, lastPage } = eventLogOf(store).state;
  // A page that is lost must show as the reader's problem.
  const lot: Lot = await scanEvents(store, { after: from, limit: LOT_EVENTS, wants }).then(
    (page) => ({ ...page, position }),
    (error: unknown) => ({ events: [], more: true, after: from, position, failure: failureOf(error).message }),
  );
  const mayPass = from < lastPage || (from < lastId && timeOfId(lot.after) < Date.now() - PASS_AFTER_MS);
  return lot.events.length > 0 || position.failure || (mayPass && lot.after !== position.after) || lot.failure
    ? lot
    : undefined;
}

/** Posts under a claim, and stores the position that it reaches. Resolves to the number of events posted. */
async function sendLot(
  journal: ReturnType<typeof positionOf>,
  reader: Reader,
  lot: Lot,
  signal: AbortSignal | undefined,
): Promise<number> {
  const { events, position: seen } = lot;
  const holder = randomUUID();
  const claimed = () => ({ holder, untilMs: Date.now() + CLAIM_MS });
  /** Resolves to false if another process has come first, or has taken over. */
  const move = async (next: Position) =>
    Boolean(
      await journal.append(({ position }) =>
        position === seen || position.claim?.holder === holder ? next : undefined,
      ),
    );
  if (events.length > 0 && !(await move({ ...seen, claim: claimed() }))) return 0;
  const { count, failure: message = lot.failure } = await postLot(reader, events, signal, (after) =>
    move({ after, claim: claimed() }),
  );
  const waiting = events.length - count;
  const standing = count === 0 && (waiting > 0 || message) ? seen.failure : undefined;
  const attempts = (standing?.attempts ?? 0) + 1;
  await move({
    after: waiting === 0 ? lot.after : (events[count - 1]?.id ?? later(seen.after, reader.startsAfter)),
    failure: message ? { message, atMs: Date.now(), attempts, waiting, hasMore: lot.more } : standing,
  });
  return count;
}

/** `saveProgress` also renews the claim, and resolves to false if that is lost. */
async function postLot(
  reader: Reader,
  events: QuaysideEvent[],
  signal: AbortSignal | undefined,
  saveProgress: (id: string) => Promise<boolean>,
): Promise<{ count: number; failure?: string }> {
  let [count, savedMs] = [0, Date.now()];
  if (events.length === 0) return { count };
  const failure = await withWebhook(reader.url, signal, async (post) => {
    while (count < events.length && !signal?.aborted) {
      if (count > 0 && Date.now() - savedMs > SAVE_EVERY_MS) {
        savedMs = Date.now();
        if (!(await saveProgress(events[count - 1]!.id))) return undefined;
      }
      const request = reader.postFor(events.slice(count));
      const refusal = await post(request);
      if (refusal) return refusal;
      count += request.count;
    }
    return undefined;
  });
  return { count, failure: signal?.aborted ? undefined : failure };
}

/** `post` resolves to what went wrong, if anything did. That shows no more of the URL than its host. */
export async function withWebhook<T>(
  url: URL,
  signal: AbortSignal | undefined,
  work: (post: (request: Post) => Promise<string | undefined>) => Promise<T>,
): Promise<T> {
  const { httpAgent } = await import('../../platform/http/agent.js');
  const agent = httpAgent({ replyMs: POST_LIMIT_MS });
  const stop = () => void agent.destroy();
  signal?.addEventListener('abort', stop);
  try {
    return await work((request) => postTo(agent, url, request));
  } finally {
    signal?.removeEventListener('abort', stop);
    await agent.destroy();
  }
}

async function postTo(agent: Dispatcher, url: URL, { body, headers }: Post): Promise<string | undefined> {
  const { classifyStatus, httpRequest } = await import('../../platform/http/client.js');
  const giveUp = () => void agent.destroy(new Error(`no answer in ${POST_LIMIT_MS / 1000} s`));
  const deadline = setTimeout(giveUp, POST_LIMIT_MS);
  try {
    const request = { url, method: 'POST', headers: { 'content-type': 'application/json', ...headers }, body };
    const { status } = await httpRequest(agent, request);
    return classifyStatus(status) === 'ok' ? undefined : `${url.host} answered HTTP ${status}`;
  } catch (error) {
    return `${url.host}: ${redact(failureOf(error).message)}`;
  } finally {
    clearTimeout(deadline);
  }
}
