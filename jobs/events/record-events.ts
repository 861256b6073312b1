import { unlessAborted } from '../../domain/concurrency.js';
import { SCHEDULE, type EventFacts } from '../../domain/events.js';
import { failureOf } from '../../domain/failures.js';
import type { StoreServices } from '../../platform/services.js';
import type { HasOutbox } from '../../platform/store/journal.js';
import { FIREHOSES, RECEIVERS, SOURCES, TOKENS } from '../../platform/vault/catalog.js';
import type { DocumentChange } from '../../platform/vault/vault.js';
import { eventLogOf } from './event-log.js';

// Work that ends in a journal's entry gives its events to `Journal.append`, and then calls `publishEvents`. Any other
// work calls `recordEvent`.

type Unsigned = Omit<EventFacts, 'by'>;

const PUBLISH_EVERY_MS = 1_000;

export const signedBy = ({ by = SCHEDULE }: Pick<StoreServices, 'by'>, facts: Unsigned): EventFacts => ({
  ...facts,
  by,
});

/** For an action that leaves no journal entry. A crash between the action and this call loses one of the two. */
export function recordEvent(services: StoreServices, facts: Unsigned): Promise<void> {
  return eventLogOf(services.store).add([{ events: [{ ...signedBy(services, facts), atMs: Date.now() }] }]);
}

/** For an action that is done already, and must work while the bucket is down. */
export function recordIfPossible(services: StoreServices, facts: Unsigned): Promise<void> {
  return recordEvent(services, facts).catch((error: unknown) =>
    services.log.warn(`${facts.subject}: the event log lacks this ${facts.type}: ${failureOf(error).message}`),
  );
}

/**
 * Copies the journals' new events to the log, as far as this process has read them. Give causes before their effects. The
 * vault's come first, since all work follows from a configuration. It never fails: the sweep finds what is left.
 */
export async function publishEvents(services: StoreServices, ...given: HasOutbox[]): Promise<void> {
  const { store, vault } = services;
  const origins = [vault.journal, ...given].flatMap((journal) => {
    const outbox = journal.outbox();
    return outbox ? { journal, outbox } : [];
  });
  try {
    await eventLogOf(store).add(origins.map(({ outbox }) => outbox));
    for (const { journal, outbox } of origins) await journal.release(outbox);
  } catch (error) {
    leaveToSweep(services)(error);
  }
}

export const leaveToSweep =
  ({ log }: StoreServices) =>
  (error: unknown): void =>
    log.debug(`New events wait for the sweep: ${failureOf(error).message}`);

/** Publishes before `work`, once a second during it, and after it. So a thousand small files share one write. */
export async function publishingDuring<T>(
  publish: () => Promise<void>,
  signal: AbortSignal | undefined,
  work: () => Promise<T>,
): Promise<T> {
  await unlessAborted(publish(), signal);
  let running: Promise<unknown> | undefined;
  const timer = setInterval(() => void (running ??= publish().then(() => (running = undefined))), PUBLISH_EVERY_MS);
  try {
    return await work();
  } finally {
    clearInterval(timer);
    await unlessAborted(publish(), signal).catch(() => {});
  }
}

/** The same services for one person: their events name `by`, and their changes to the vault become events. */
export function actingAs<Given extends StoreServices>(services: Given, by: string): Given {
  const vault = services.vault.watchedBy({
    eventsOf: (change) => eventsOfChange(change).map((facts) => ({ ...facts, by })),
    written: () => publishEvents(services),
  });
  return { ...services, vault, by };
}

function eventsOfChange({ name: path, document, existed }: DocumentChange): Unsigned[] {
  const { name, role, declaration, deletedMs } = (document ?? {}) as Record<string, string | undefined>;
  if (!document && !existed) return [];
  const change = !document || deletedMs ? 'removed' : existed ? 'updated' : 'created';
  const folder = path.slice(0, path.indexOf('/') + 1);
  const subject = path.slice(folder.length);
  if (folder === SOURCES) return [{ type: 'apply', subject, about: 'source', change }];
  if (folder === RECEIVERS) return [{ type: 'apply', subject, about: 'receiver', change }];
  if (folder === TOKENS) return [{ type: `token.${change === 'removed' ? 'revoked' : change}`, subject, name, role }];
  if (folder !== FIREHOSES) return [];
  if (declaration) return [{ type: 'apply', subject, about: 'firehose', change }];
  return [{ type: `config.${change === 'removed' ? 'deleted' : change}`, subject }];
}
