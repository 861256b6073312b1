import { randomUUID } from 'node:crypto';
import type { Dispatcher } from 'undici';
import type { QuaysideEvent } from '../../domain/events.js';
import { failureOf } from '../../domain/failures.js';
import { redact } from '../../domain/redaction.js';
import { cachedPerStore, Journal } from '../../platform/store/journal.js';
import type { Store } from '../../platform/store/store.js';
import { eventLogOf, EVENTS, timeOfId } from './event-log.js';
import { scanEvents } from './read-events.js';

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
  const holder = randomUUID();
  let posted = 0;
  while (!signal?.aborted) {
    const { position: seen } = journal.state;
    const { failure } = seen;
    if (failure && restMs && Date.now() < failure.atMs + restMs(failure.attempts)) break;
    const from = seen.after > reader.startsAfter ? seen.after : reader.startsAfter;
    const { events, more, after } = await scanEvents(store, { after: from, limit: LOT_EVENTS, wants: reader.wants });
    const { lastId, lastPage } = eventLogOf(store).state;
    const mayPass = from < lastPage || (from < lastId && timeOfId(after) < Date.now() - PASS_AFTER_MS);
    if (events.length === 0 && !failure && !(mayPass && after !== seen.after)) break;
    if ((await journal.refresh()).position !== seen) continue;
    if (seen.claim && seen.claim.untilMs > Date.now()) break;

    /** Resolves to false if another process has come first, or has taken over. */
    const move = async (next: Position) =>
      Boolean(
        await journal.append(({ position }) =>
          position === seen || position.claim?.holder === holder ? next : undefined,
        ),
      );
    const claimed = () => ({ holder, untilMs: Date.now() + CLAIM_MS });
    if (events.length > 0 && !(await move({ ...seen, claim: claimed() }))) continue;
    const lot = await postLot(reader, events, signal, (id) => move({ after: id, claim: claimed() }));
    posted += lot.count;
    const waiting = events.length - lot.count;
    const standing = waiting > 0 && lot.count === 0 ? failure : undefined;
    const attempts = (standing?.attempts ?? 0) + 1;
    await move({
      after: waiting === 0 ? after : (events[lot.count - 1]?.id ?? from),
      failure: lot.failure ? { message: lot.failure, atMs: Date.now(), attempts, waiting, hasMore: more } : standing,
    });
    if (waiting > 0 || (events.length === 0 && !more)) break;
  }
  return posted;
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
