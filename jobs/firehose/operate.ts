import { optionsIn, SCHEDULE } from '../../domain/events.js';
import { QuaysideError } from '../../domain/failures.js';
import { groupBy } from '../../domain/grouping.js';
import { counted } from '../../domain/text.js';
import { forgetRefusal } from '../../platform/login-guard.js';
import type { Services, StoreServices } from '../../platform/services.js';
import { restartProgress } from './delivery/progress.js';
import { entriesIn, fileEntries, type FileEntry } from './file-index.js';
import { readFirehose, type Firehose } from './firehoses.js';
import { retryInput } from './input/schedule.js';
import type { Ledger, LedgerEntry } from './ledger.js';
import { appendAsked } from './ledger-events.js';
import { announceFiles, ledgerOf, wakeLane } from './ledger-journal.js';
import { finishNames, pathOf, renamedFor } from './names.js';
import { originalOf, remotePathOf, uploadModeOf, type OutboxFile, type SealedFile } from './outbox-file.js';
import type { FileReport, ResendReport } from './reports.js';
import { fileSettingsOf, placeOfFirehose } from './schema.js';
import { entriesCalled, findEntries, requireContent, severalFiles } from './sent-files.js';
import { reportOf, reportOfWaiting, statusOf } from './status.js';

/**
 * Resumes a parked or waiting firehose. The files that were set aside return to the outbox, with the current path and
 * upload settings. `skipMissing` skips accepted messages that are missing from the bucket. Resolves to the number of
 * waiting files.
 */
export async function retryFirehose(
  services: Services,
  id: string,
  { skipMissing = false } = {},
): Promise<{ files: number }> {
  const firehose = await readFirehose(services.vault, id, { evenDeleted: true });
  const settings = fileSettingsOf(firehose.config);
  await forgetRefusal(services, placeOfFirehose(firehose.config).account);
  const ledger = ledgerOf(services.store, id);
  const isBlocked = Object.values((await ledger.refresh()).lanes).some(({ failure }) => failure);
  await appendAsked(
    services,
    id,
    ({ held, trouble, lastSeq }) => {
      const renamed = [...held.values()]
        .filter(({ fate }) => fate === 'set_aside')
        .map(({ number, name, manner, sealedMs }) => ({
          number,
          name: renamedFor(settings, name, sealedMs),
          manner: { ...uploadModeOf(settings), overwrite: manner.overwrite && uploadModeOf(settings).overwrite },
        }));
      const files = finishNames(renamed, lastSeq, settings.first_seq);
      const skipGapsBeforeMs = skipMissing && isBlocked ? Date.now() : undefined;
      return trouble || isBlocked || files.length > 0 ? { type: 'retry', files, skipGapsBeforeMs } : undefined;
    },
    { type: 'retry', options: optionsIn({ skip_missing: skipMissing }) },
  );
  const { outbox } = ledger.state;
  if (outbox.size > 0) await restartProgress(services.store, id);
  if (outbox.size > 0 || isBlocked) await announceFiles(services, id);
  if (isBlocked) await wakeLane(services, id, 'messages');
  await retryInput(services, firehose);
  return { files: outbox.size };
}

/**
 * Sends a delivered or unconfirmed file again, unless a copy of it is waiting already. `which` is its number, its path or
 * its name. A path that several files had means the latest of them.
 */
export async function resendFile(
  services: Services,
  id: string,
  which: string,
  { dryRun = false } = {},
): Promise<ResendReport> {
  const { store, vault } = services;
  const settings = fileSettingsOf((await readFirehose(vault, id, { evenDeleted: true })).config);
  const entry = latestOfOnePath(id, which, await findEntries(store, id, which));
  const { file: old, report } = await requireContent(store, id, which, entry);
  if (report.state === 'set_aside')
    throw new QuaysideError('BadConfiguration', `${report.path} was set aside and never arrived: use retry.`);
  if (report.state === 'waiting' && !old.resent)
    throw new QuaysideError('BadConfiguration', `${report.path} is waiting, and will be sent without a resend.`);

  const { content, rows, source, version } = old;
  const original = originalOf(old);
  const index = old.name.copy?.index ?? old.intent?.index ?? old.firstIndex;
  const path = pathOf({ ...old.name, copy: undefined }, index);
  const isRelated = (other: FileEntry) => other.original === original || other.path === path;
  const later: FileEntry[] = [];
  for await (const entries of fileEntries(store, id, { after: original })) later.push(...entries.filter(isRelated));

  let copy!: ResendReport;
  function decide(ledger: Ledger): LedgerEntry | undefined {
    const waiting = [...ledger.outbox.values()].find(({ resent }) => resent?.of === original);
    const related = [...later, ...entriesIn(ledger).filter((other) => other.number > original && isRelated(other))];
    const copies = new Set(related.filter((other) => other.original === original).map(({ number }) => number));
    // A copy is as old as the file that it repeats, so it must not replace what came after that file.
    const isSucceeded = related.some((other) => other.original > original);
    const uploadMode = uploadModeOf(settings);
    const file: SealedFile = {
      name: { ...old.name, copy: { index, count: copies.size + 1 } },
      firstIndex: 0,
      content,
      rows,
      source,
      version,
      resent: { of: original, by: services.by ?? SCHEDULE },
      manner: { ...uploadMode, overwrite: uploadMode.overwrite && !isSucceeded },
      sealedMs: Date.now(),
    };
    const queued = waiting ?? { ...file, number: ledger.fileCount + 1, tries: 0 };
    copy = { ...reportOfWaiting(queued), already_waiting: waiting !== undefined };
    return waiting ? undefined : { type: 'resend', file };
  }
  if (dryRun) {
    decide(await ledgerOf(store, id).refresh());
    return copy;
  }
  await appendAsked(services, id, decide, { type: 'resend', file: report.path, number: old.number });
  await announceFiles(services, id);
  if (report.state === 'unconfirmed') await dismiss(services, id, old);
  return copy;
}

/** Takes an unconfirmed or set-aside file off the status. It can be resent until its retention is over. */
export async function dismissFile(services: Services, id: string, which: string): Promise<FileReport> {
  await readFirehose(services.vault, id, { evenDeleted: true });
  const ledger = await ledgerOf(services.store, id).refresh();
  const held = new Map(ledger.held);
  const entries = entriesIn(ledger).filter(({ number }) => held.has(number));
  const entry = latestOfOnePath(id, which, await entriesCalled(which, [entries]));
  const file = entry && held.get(entry.number);
  if (!file) throw new QuaysideError('NotFound', `The firehose ${id} has no unconfirmed or set-aside file "${which}".`);
  await dismiss(services, id, file);
  return reportOf({ ...file, fate: 'dismissed', settledMs: Date.now() });
}

async function dismiss(services: Services, id: string, file: OutboxFile): Promise<void> {
  const { number, intent } = file;
  await appendAsked(
    services,
    id,
    ({ held }) =>
      held.has(number)
        ? { type: 'settle', atMs: Date.now(), outcomes: [{ number, intent, fate: 'dismissed' }] }
        : undefined,
    { type: 'dismiss', file: remotePathOf(file), number },
  );
}

function latestOfOnePath(id: string, which: string, entries: FileEntry[]): FileEntry | undefined {
  const latest = groupBy(entries, ({ path }) => path).map(([first]) => first);
  if (latest.length > 1) throw severalFiles(id, which, latest, 'Give the path or the number.');
  return latest[0];
}

/** For `apply --prune`: says what a firehose holds and will not deliver by itself, if anything. */
export async function whyStranded(services: StoreServices, firehose: Firehose): Promise<string | undefined> {
  const { id } = firehose;
  const { state, backlog, window, set_aside_count: setAside } = await statusOf(services, firehose);
  const [files, messages] = state === 'ok' ? [0, 0] : [backlog.files, backlog.unsealed_messages + window.messages];
  const held = [
    files + setAside > 0 && counted(files + setAside, 'file'),
    messages > 0 && counted(messages, 'message'),
  ].filter(Boolean);
  if (held.length === 0) return undefined;
  return (
    `The firehose ${id} ${state === 'ok' ? '' : `is ${state}, and `}holds ${held.join(' and ')} that it cannot deliver. ` +
    `Once it is pruned, that data is stranded in the bucket. To get it out, declare ${id} again with a place and a login that work, and run ` +
    `\`quayside apply\` and \`quayside firehose retry ${id}\`. Prune it when \`quayside firehose show ${id}\` shows that nothing waits.`
  );
}
