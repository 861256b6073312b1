import pLimit from 'p-limit';
import { INTERNAL } from '../../domain/layout.js';
import type { StoreServices } from '../../platform/services.js';
import { eventLogOf } from '../events/event-log.js';
import { publishEvents } from '../events/record-events.js';
import { publishFeedEvents } from '../feed/feed-events.js';
import { cachedFeedJournal } from '../feed/feed-journal.js';
import { HOMES } from '../firehose/keys.js';
import { publishLedgerEvents } from '../firehose/ledger-events.js';
import { ledgerOf } from '../firehose/ledger-journal.js';
import { SourceJournal } from '../history/source-journal.js';
import type { Status } from './schema.js';

// These find the events that a process stored in a journal, and did not live to copy to the log.

/** Reading the status has refreshed these journals, so it costs no request unless an event is left. */
export async function collectEvents(services: StoreServices, { feeds, firehoses }: Status): Promise<void> {
  await Promise.all([
    pLimit(16).map(feeds, ({ name }) => publishFeedEvents(services, name)),
    pLimit(16).map(firehoses, ({ id }) => publishLedgerEvents(services, id)),
  ]);
}

export async function collectFromSource(services: StoreServices, source: string): Promise<void> {
  const journal = new SourceJournal(services.store, source);
  await journal.refresh();
  await publishEvents(services, journal.events);
}

/** Reads every journal, also of what is no longer declared, and removes the events that have expired. */
export async function tidyEventLog(services: StoreServices): Promise<void> {
  const { store } = services;
  const limit = pLimit(4);
  await limit.map(await store.folders(`${INTERNAL}sources/`), (source) => collectFromSource(services, source));
  await limit.map((await store.folders(`${INTERNAL}feeds/`)).map(decodeURIComponent), async (feed) => {
    await cachedFeedJournal(store, feed).refresh();
    await publishFeedEvents(services, feed);
  });
  await limit.map(await store.folders(HOMES), async (id) => {
    await ledgerOf(store, id).refresh();
    await publishLedgerEvents(services, id);
  });
  await eventLogOf(store).expire();
}
