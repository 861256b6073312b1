import { setTimeout as sleep } from 'node:timers/promises';
import type { QuaysideEvent } from '../../domain/events.js';
import type { EventPage, EventQuery } from '../../jobs/events/read-events.js';

export interface EventChoice extends Pick<EventQuery, 'after' | 'subject' | 'type' | 'by'> {
  /** A time, or a duration such as `2h`. With it or with `after`, every later event is given. */
  since?: Date | string;
  /** How many of the newest events to give otherwise. 100 by default. */
  limit?: number;
  /** Waits for new events until `signal` is aborted, or the caller leaves its loop. */
  follow?: boolean;
  signal?: AbortSignal;
}

const FOLLOW_EVERY_MS = 1_000;
const PAGE_EVENTS = 1_000;

/** The chosen events, oldest first. */
export async function* eventsFrom(
  readPage: (query: EventQuery) => Promise<EventPage>,
  { since, after, subject, type, by, limit = 100, follow, signal }: EventChoice,
): AsyncGenerator<QuaysideEvent> {
  const read = (query: EventQuery) => readPage({ subject, type, by, limit: PAGE_EVENTS, ...query });
  const start = since instanceof Date ? since.toISOString() : since;
  let page = await ((start ?? after) ? read({ since: start, after }) : newest(read, limit));
  for (;;) {
    yield* page.events;
    if (!page.more && !(follow && (await sleep(FOLLOW_EVERY_MS, true, { signal }).catch(() => false)))) return;
    page = await read({ after: page.after });
  }
}

async function newest(read: (query: EventQuery) => Promise<EventPage>, limit: number): Promise<EventPage> {
  const first = await read({ limit: Math.min(limit, PAGE_EVENTS) });
  let { events } = first;
  for (let page = first; page.more && events.length < limit; events = [...page.events, ...events])
    page = await read({ before: page.before, limit: Math.min(limit - events.length, PAGE_EVENTS) });
  return { ...first, events, more: false };
}
