import { z } from 'zod';
import { EVENT_TYPES, eventFilter, matchesPattern, type QuaysideEvent } from '../../domain/events.js';
import { QuaysideError } from '../../domain/failures.js';
import type { Store } from '../../platform/store/store.js';
import { parseSince, parseTime } from '../history/parse-time.js';
import {
  earlier,
  eventLogOf,
  idAt,
  idOfPage,
  KEEP_EVENTS_MS,
  later,
  pageKey,
  PAGES,
  type LogState,
  type Page,
} from './event-log.js';

const position = z.string().regex(/^\d{13}(-\d{9})?$/, "expected an event's id");
const pattern = z.string().min(1).max(1_000);
export const typePattern = pattern.refine(
  (given) => EVENT_TYPES.some((type) => matchesPattern(given, type)),
  `matches no type of event. The types are ${EVENT_TYPES.join(', ')}`,
);
const anyOf = (one: z.ZodString) =>
  z
    .union([one, z.array(one).max(50)])
    .optional()
    .describe('`*` stands for any text. If it is repeated, any of the patterns may match.');

export const eventQuerySchema = z.strictObject({
  since: z
    .string()
    .optional()
    .describe('Reads forward from this time, in ISO 8601, or from this long ago, such as 2h.'),
  after: position.optional().describe('Reads forward from after this id.'),
  until: z.string().optional().describe('Leaves out the events after this time.'),
  before: position.optional().describe('Leaves out the events from this id on.'),
  subject: anyOf(pattern),
  type: anyOf(typePattern),
  by: anyOf(pattern),
  limit: z.coerce.number<number>().int().min(1).max(1_000).default(100),
});

export type EventQuery = z.input<typeof eventQuerySchema>;

export interface EventPage {
  /** Oldest first. */
  events: QuaysideEvent[];
  /** Whether the log goes on in the direction of the reading. If so, `events` may be empty all the same. */
  more: boolean;
  /** Give one of these in the next query, to go on to older or to newer events. */
  before: string;
  after: string;
}

interface Span {
  /** With it, the reading goes forward. Without it, the newest events are read. */
  after?: string;
  before?: string;
  limit: number;
  wants: (event: QuaysideEvent) => boolean;
}

/** A filter that few events pass must not make one request read the year. */
const MOST_PAGES = 40;
const AFTER_ALL = '~';

export async function findEvents(store: Store, query: z.output<typeof eventQuerySchema>): Promise<EventPage> {
  const { since, until, limit } = query;
  const [types, subjects, actors] = [query.type, query.subject, query.by].map((given) =>
    given === undefined ? undefined : [given].flat(),
  );
  const after = since ? later(idAt(parseSince(since)), query.after) : query.after;
  const before = earlier(until ? endOf(parseTime(until)) : AFTER_ALL, query.before);
  const passes = eventFilter(types, subjects);
  const wants = (event: QuaysideEvent) =>
    passes(event) && (actors?.some((actor) => matchesPattern(actor, event.by)) ?? true);
  await eventLogOf(store).refresh();
  return scanEvents(store, { after, before, limit, wants });
}

/** A whole second includes its fractions. */
const endOf = (time: string): string =>
  time === 'now' ? AFTER_ALL : idAt(Date.parse(time) + (time.includes('.') ? 1 : 1_000));

/** Reads the log as far as this process knows it. The newest events cost no request. */
export async function scanEvents(store: Store, span: Span): Promise<EventPage> {
  const state = { ...eventLogOf(store).state };
  const { before = AFTER_ALL, limit, wants } = span;
  const after = later(idAt(Date.now() - KEEP_EVENTS_MS), span.after);
  const isForward = span.after !== undefined;
  const pages = isForward ? forward(store, state, after, before) : backward(store, state, after, before);
  const events: QuaysideEvent[] = [];
  const seen = { before, after };
  let [more, pageCount] = [false, 0];
  reading: for await (const page of pages) {
    for (const event of page.filter(({ id }) => id > after && id < before)) {
      if ((more = events.length === limit || pageCount === MOST_PAGES)) break reading;
      if (wants(event)) events.push(event);
      if (event.id < seen.before) seen.before = event.id;
      if (event.id > seen.after) seen.after = event.id;
    }
    pageCount++;
  }
  if (seen.before === AFTER_ALL) seen.before = after;
  return { events: isForward ? events : events.reverse(), more, ...seen };
}

async function* forward(store: Store, { tail, lastPage }: LogState, after: string, before: string) {
  let reached = after;
  for await (const { key } of lastPage > after ? store.list(PAGES, { startAfter: PAGES + after, pageSize: 100 }) : []) {
    const { previous, events } = await readPage(store, idOfPage(key));
    if (previous > reached) throw missing(previous);
    yield events;
    reached = idOfPage(key);
    if (reached >= before) return;
    if (reached >= lastPage) break;
  }
  if (lastPage > reached) throw missing(lastPage);
  yield tail.filter(({ id }) => id > reached);
}

async function* backward(store: Store, { tail, lastPage }: LogState, after: string, before: string) {
  yield tail.toReversed();
  const [holder] = before < lastPage ? await store.listAll(PAGES, { startAfter: PAGES + before, limit: 1 }) : [];
  for (let id = earlier(lastPage, holder && idOfPage(holder.key)); id > after;) {
    const { previous, events } = await readPage(store, id);
    yield events.reverse();
    id = previous;
  }
}

const readPage = async (store: Store, id: string): Promise<Page> =>
  (await store.getJson<Page>(pageKey(id))) ?? Promise.reject(missing(id));

const missing = (id: string): QuaysideError =>
  new QuaysideError('StoreUnavailable', `The store does not find ${pageKey(id)}, which is part of the event log.`);
