import { SCHEDULE, type EventFacts } from '../../domain/events.js';
import type { StoreServices } from '../../platform/services.js';
import { eventLogOf } from '../events/event-log.js';
import { leaveToSweep, publishEvents, signedBy } from '../events/record-events.js';
import { cachedSourceJournal } from '../history/source-journal.js';
import { ledgerOf } from './ledger-journal.js';
import type { Ledger, LedgerEntry } from './ledger.js';

/** For an entry, and the ledger before it. Two attempts may both report one file. */
export const deliveriesIn =
  (id: string) =>
  (entry: LedgerEntry, { outbox, held }: Ledger): EventFacts[] =>
    (entry.type === 'settle' ? entry.outcomes : []).flatMap(({ number, fate, intent }) => {
      const file = outbox.get(number) ?? held.get(number);
      if (!file || fate !== 'delivered') return [];
      const counts = { rows: file.rows, bytes: file.content.size };
      return {
        type: 'file.delivered',
        subject: id,
        by: SCHEDULE,
        file: intent?.path,
        number,
        sha256: file.content.sha256,
        source: file.source,
        feed: file.version?.feed,
        version: file.version?.at,
        counts,
      };
    });

/** Appends what a person has asked for, together with its event. */
export async function appendAsked(
  services: StoreServices,
  id: string,
  decide: (ledger: Ledger) => LedgerEntry | undefined,
  facts: Omit<EventFacts, 'subject' | 'by'>,
): Promise<void> {
  const event = signedBy(services, { subject: id, about: 'firehose', ...facts });
  if (await ledgerOf(services.store, id).append(decide, () => [event])) await publishLedgerEvents(services, id);
}

/** Like `publishEvents`, but a forwarded file's arrival comes before its delivery. */
export async function publishLedgerEvents(services: StoreServices, id: string): Promise<void> {
  const { store } = services;
  const ledger = ledgerOf(store, id);
  const outbox = ledger.outbox();
  if (!outbox?.events.length) return;
  const names = new Set(
    eventLogOf(store)
      .lacking(outbox)
      .flatMap(({ source }) => source ?? []),
  );
  const sources = [...names].map((name) => cachedSourceJournal(store, name));
  const own = { outbox: () => outbox, release: () => ledger.release(outbox) };
  await Promise.all(sources.map((source) => source.refresh())).then(
    () => publishEvents(services, ...sources.map(({ events }) => events), own),
    leaveToSweep(services),
  );
}
