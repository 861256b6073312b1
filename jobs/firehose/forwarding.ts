import { setTimeout as sleep } from 'node:timers/promises';
import { optionsIn } from '../../domain/events.js';
import { QuaysideError, type Failure } from '../../domain/failures.js';
import { sourceOfFeed } from '../../domain/layout.js';
import { counted, quoted } from '../../domain/text.js';
import type { Services, StoreServices } from '../../platform/services.js';
import type { Store } from '../../platform/store/store.js';
import { publishEvents, signedBy } from '../events/record-events.js';
import { findKey, requireVersions } from '../history/find-versions.js';
import type { QueueChange } from '../history/forward-queue.js';
import { parseTime } from '../history/parse-time.js';
import { cachedSourceJournal, SourceJournal } from '../history/source-journal.js';
import { describeVersion } from '../history/versions.js';
import { firehoseChooser, firehosesOf } from '../sources/forward-rules.js';
import type { Source } from '../sources/schema.js';
import { getSource } from '../sources/stored-sources.js';
import { findFirehose, type Firehose } from './firehoses.js';
import { notesPrefix, sourceIn, sourceSuffix } from './keys.js';
import { leaveNote, ledgerOf, wakeLane } from './ledger-journal.js';
import { remotePathOf, type OutboxFile } from './outbox-file.js';
import { listReceipts, readReceipts } from './receipts.js';
import { conditionOf } from './status.js';

// What the rest of Quayside needs of a source's `forward`. The delivery itself takes the files, in `sealForwarded`.

const LOOK_EVERY_MS = { least: 20, most: 500 };

const waitingIn = ({ forwards }: SourceJournal): string[] =>
  [...forwards].flatMap(([id, { waiting }]) => (waiting.length > 0 ? [id] : []));

/** Wakes each firehose for which the source has files. Call it after they are recorded. */
export async function announceForwarded(services: Services, source: string, journal: SourceJournal): Promise<void> {
  await Promise.all(waitingIn(journal).map((id) => announceTo(services, source, journal, id)));
}

/** For the sweep: a process may have died after it recorded a file, and before it left the note. */
export async function announceUnannounced(services: Services, source: string): Promise<void> {
  const journal = cachedSourceJournal(services.store, source);
  await journal.refresh();
  for (const id of waitingIn(journal)) {
    const notes = await services.store.listAll(notesPrefix(id, 'documents'));
    if (!notes.some(({ key }) => sourceIn(key) === source)) await announceTo(services, source, journal, id);
  }
}

async function announceTo(services: Services, source: string, journal: SourceJournal, id: string): Promise<void> {
  if (!takesFiles(await findFirehose(services.vault, id), journal)) return;
  await leaveNote(services.store, id, 'documents', sourceSuffix(source));
  await wakeLane(services, id, 'documents');
}

/** A deleted firehose still delivers the files that came before it was deleted. */
function takesFiles(firehose: Firehose | undefined, { forwards }: SourceJournal): boolean {
  const [first] = (firehose && forwards.get(firehose.id)?.waiting) ?? [];
  return first !== undefined && first.arrivedMs <= (firehose?.deletedMs ?? Infinity);
}

/** Files wait for a firehose that is gone until no rule names it. They then go to the firehoses that are new in the rules. */
export async function rerouteOrphans({ vault, log }: StoreServices, source: Source, journal: SourceJournal) {
  const [named, firehosesFor] = [firehosesOf(source), firehoseChooser(source)];
  const successors = named.filter((id) => !journal.forwards.has(id));
  for (const id of waitingIn(journal).filter((each) => !named.includes(each))) {
    const { waiting, lastNumber: upTo } = journal.forwards.get(id)!;
    if (takesFiles(await findFirehose(vault, id), journal)) continue;
    const to = successors.map((successor) => ({
      firehose: successor,
      numbers: waiting.filter(({ name }) => firehosesFor(name).includes(successor)).map(({ number }) => number),
    }));
    await journal.commit((): QueueChange[] => [{ op: 'rerouted', firehose: id, upTo, to }]);
    const left = waiting.length - new Set(to.flatMap(({ numbers }) => numbers)).size;
    if (left > 0) log.warn(`${counted(left, 'file')} for the firehose ${id} will not be forwarded: its rule is gone`);
  }
}

/** `replay --forward`: gives a version from history to the firehose of each rule that matches it now, and to no feed. */
export async function forwardVersion(
  services: Services,
  feed: string,
  {
    at: time,
    rollBack,
    ...others
  }: { at?: string; rollBack?: boolean; allowDeletions?: boolean; reload?: boolean; all?: boolean },
) {
  const { store, vault } = services;
  if (others.allowDeletions || others.reload || others.all)
    throw new QuaysideError(
      'BadConfiguration',
      '--forward sends one file as it came, and takes only --at and --roll-back.',
    );
  const source = await getSource(vault, sourceOfFeed(feed));
  const key = await findKey(store, feed, 'raw', time ? parseTime(time) : undefined);
  const version = key && (await describeVersion(store, feed, key));
  if (!key || !version) {
    await requireVersions(store, feed);
    throw new QuaysideError('NotFound', `${feed} has no version${time ? ` from ${time} or before` : ''}.`);
  }
  const { at, name, size, sha256 } = version;
  const to = firehoseChooser(source)(name);
  if (to.length === 0)
    throw new QuaysideError(
      'BadConfiguration',
      `No rule of \`forward\` in ${source.name} matches ${quoted(name)}. Add one, and run \`quayside apply\`.`,
    );
  const journal = new SourceJournal(store, source.name);
  await journal.refresh();
  const last = journal.feeds.get(feed)?.files.get(name);
  if (last && last.sha256 !== sha256 && !rollBack)
    throw new QuaysideError(
      'BadConfiguration',
      `${at} is not the newest version of ${quoted(name)}, and may replace that at the partner. Add --roll-back if that is meant.`,
    );
  const options = optionsIn({ forward: true, roll_back: rollBack });
  const event = signedBy(services, { type: 'replay', subject: feed, version: at, file: name, options });
  await journal.commit(() => [{ op: 'requeued', to, file: { name, key, size, arrivedMs: Date.now() }, event }]);
  await Promise.all([announceForwarded(services, source.name, journal), publishEvents(services, journal.events)]);
  return { source, version: at, file: name, firehoses: to };
}

const firehoseGone = (id: string): Failure => ({
  type: 'NotFound',
  message:
    `There is no firehose ${quoted(id)} to forward to. New files wait in history. Create it again, or name another ` +
    'under `forward`, and the next run sends them. If you remove the rule, they are not sent.',
});

export interface ForwardState {
  firehose: string;
  /** The files that are not in the firehose's outbox yet. */
  waiting: number;
  oldestMs?: number;
  failure?: Failure;
}

export async function forwardStates({ store, vault }: StoreServices, source: Source): Promise<ForwardState[]> {
  const journal = cachedSourceJournal(store, source.name);
  await journal.refresh();
  return Promise.all(
    firehosesOf(source).map(async (id) => {
      const { waiting = [] } = journal.forwards.get(id) ?? {};
      const firehose = await findFirehose(vault, id);
      const failure = firehose && !firehose.deletedMs ? undefined : firehoseGone(id);
      return { firehose: id, waiting: waiting.length, oldestMs: waiting[0]?.arrivedMs, failure };
    }),
  );
}

/** Waits until the firehose has delivered what the source has forwarded so far. Resolves to why not, if it has not. */
export async function followForwarded(
  { store, vault }: StoreServices,
  source: Source,
  id: string,
  signal: AbortSignal,
): Promise<Failure | undefined> {
  const journal = cachedSourceJournal(store, source.name);
  await journal.refresh();
  const lastQueued = journal.forwards.get(id)?.waiting.at(-1)?.number ?? 0;
  const startedMs = Date.now();
  for (let lastFile: number | undefined; ;) {
    const [firehose, ledger] = await Promise.all([findFirehose(vault, id), ledgerOf(store, id).refresh()]);
    if (!firehose || firehose.deletedMs) return firehoseGone(id);
    if ((ledger.forwarded?.[source.name] ?? 0) >= lastQueued) lastFile ??= ledger.fileCount;
    const isOurs = (file: OutboxFile) => file.source === source.name && file.number <= (lastFile ?? Infinity);
    if (lastFile !== undefined && ![...ledger.outbox.values()].some(isOurs)) {
      const held = [...ledger.held.values()].filter(isOurs);
      if (!held[0]) return undefined;
      const why = held[0].failure?.message ?? `${remotePathOf(held[0])} may not have arrived.`;
      const advice = `See \`quayside firehose show ${id}\`.`;
      return { type: 'FileRefused', message: `${id} holds back ${counted(held.length, 'file')}. ${why} ${advice}` };
    }
    const { state, problem } = conditionOf(ledger, firehose);
    if (problem && (state !== 'retrying' || (problem.attempts ?? 0) >= source.retry.attempts)) {
      const type = state === 'retrying' ? 'RetriesExhausted' : (problem.failure.type as Failure['type']);
      return {
        type,
        message: `${id} is ${state}, and keeps the files until it can deliver. ${problem.failure.message}`,
      };
    }
    const waitMs = Math.min(LOOK_EVERY_MS.most, LOOK_EVERY_MS.least + (Date.now() - startedMs) / 50);
    await sleep(waitMs, undefined, { signal }).catch(() => {
      throw new QuaysideError('Cancelled', `Stopped following ${id}. The workers continue to deliver its files.`);
    });
  }
}

/**
 * The keys in a source's history that a firehose has yet to take, or reads for a delivery or a resend. A file moves from
 * the queue to the ledger and on to a receipt, so reading in that order misses none. Refresh `journal` first.
 */
export async function keysToForward(store: Store, { forwards }: SourceJournal): Promise<string[]> {
  const keys = new Set<string | undefined>();
  for (const [id, { waiting }] of forwards) {
    for (const { key } of waiting) keys.add(key);
    const { outbox, held, recent } = await ledgerOf(store, id).refresh();
    for (const { content } of [...outbox.values(), ...held.values(), ...recent]) keys.add(content.key);
    for await (const files of readReceipts(store, await listReceipts(store, id)))
      for (const { content } of files) keys.add(content.key);
  }
  return [...keys].filter((key) => key !== undefined);
}
