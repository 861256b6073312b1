import { optionsIn } from '../../domain/events.js';
import { QuaysideError } from '../../domain/failures.js';
import { counted, quoted } from '../../domain/text.js';
import { forgetRefusal } from '../../platform/login-guard.js';
import type { Services, StoreServices } from '../../platform/services.js';
import { keyOfContent } from './blobs.js';
import { restartProgress } from './delivery/progress.js';
import { readFirehose, type Firehose } from './firehoses.js';
import { retryInput } from './input/schedule.js';
import { nameIn } from './keys.js';
import { appendAsked } from './ledger-events.js';
import { announceFiles, ledgerOf, wakeLane } from './ledger-journal.js';
import { finishNames, renamedFor } from './names.js';
import { uploadModeOf, type OutboxFile, type SealedFile, type SettledFile } from './outbox-file.js';
import { settledFiles } from './receipts.js';
import type { FileReport } from './reports.js';
import { fileSettingsOf, placeOfFirehose } from './schema.js';
import { remotePathOf, reportOf, reportOfWaiting, statusOf } from './status.js';

const MOST_PATHS_LISTED = 10;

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

/** Sends a delivered or unconfirmed file again. `which` is its number, its path or its name. */
export async function resendFile(services: Services, id: string, which: string): Promise<FileReport> {
  const { store, vault } = services;
  const settings = fileSettingsOf((await readFirehose(vault, id, { evenDeleted: true })).config);
  const old = await fileCalled(id, which, settledFiles(store, id));
  if (!old || !(await store.stat(keyOfContent(id, old.content))))
    throw new QuaysideError('NotFound', `The firehose ${id} has sent no file "${which}", or its retention is over.`);
  if (old.fate === 'set_aside')
    throw new QuaysideError('BadConfiguration', `${remotePathOf(old)} was set aside and never arrived: use retry.`);

  const { name, content, rows, intent, source, versionKey } = old;
  const firstIndex = intent?.index ?? old.firstIndex;
  const file: SealedFile = {
    name,
    content,
    rows,
    source,
    versionKey,
    firstIndex,
    manner: uploadModeOf(settings),
    sealedMs: Date.now(),
  };
  const namesakes: OutboxFile[] = [];
  if (file.manner.overwrite)
    for await (const other of settledFiles(store, id)) if (isNamesake(other, old)) namesakes.push(other);
  let number = 0;
  await appendAsked(
    services,
    id,
    ({ fileCount, outbox, held, recent }) => {
      file.manner.overwrite &&= !isSucceeded(old, [...namesakes, ...outbox.values(), ...held.values(), ...recent]);
      number = fileCount + 1;
      return { type: 'resend', file };
    },
    { type: 'resend', file: remotePathOf(old), number: old.number },
  );
  await announceFiles(services, id);
  if (old.fate === 'unconfirmed') await dismiss(services, id, old);
  return reportOfWaiting({ ...file, number, tries: 0 });
}

/** Takes an unconfirmed or set-aside file off the status. It can be resent until its retention is over. */
export async function dismissFile(services: Services, id: string, which: string): Promise<FileReport> {
  await readFirehose(services.vault, id, { evenDeleted: true });
  const { held } = await ledgerOf(services.store, id).refresh();
  const file = await fileCalled(id, which, [...held.values()].reverse());
  if (!file) throw new QuaysideError('NotFound', `The firehose ${id} has no unconfirmed or set-aside file "${which}".`);
  await dismiss(services, id, file);
  return reportOf({ ...file, fate: 'dismissed', settledMs: Date.now() });
}

async function dismiss(services: Services, id: string, file: SettledFile): Promise<void> {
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

/** `files` come newest first. A number or a whole path counts before a bare name, which must fit only one path. */
async function fileCalled(id: string, which: string, files: Iterable<SettledFile> | AsyncIterable<SettledFile>) {
  const byPath = new Map<string, SettledFile>();
  for await (const file of files) {
    const path = remotePathOf(file);
    if (which === String(file.number) || which === path) return file;
    if (which === nameIn(path) && !byPath.has(path)) byPath.set(path, file);
  }
  if (byPath.size <= 1) return [...byPath.values()][0];
  const listed = [...byPath].slice(0, MOST_PATHS_LISTED).map(([path, { number }]) => `${path} (number ${number})`);
  throw new QuaysideError(
    'BadConfiguration',
    `The firehose ${id} has ${byPath.size} files named ${quoted(which)}: ${listed.join(', ')}` +
      `${byPath.size > listed.length ? ', …' : ''}. Give the path or the number.`,
  );
}

const isSameContent = ({ content: one }: OutboxFile, { content: other }: OutboxFile): boolean =>
  one.blob === other.blob && one.offset === other.offset && one.size === other.size;

const isNamesake = (one: OutboxFile, other: OutboxFile): boolean =>
  remotePathOf(one) === remotePathOf(other) || isSameContent(one, other);

/** Whether other content came later for the file's path. A resend is as old as the file that it repeats. */
function isSucceeded(file: OutboxFile, others: OutboxFile[]): boolean {
  const first = others.reduce(
    (least, other) => (isSameContent(other, file) ? Math.min(least, other.number) : least),
    file.number,
  );
  return others.some(
    (other) => other.number > first && remotePathOf(other) === remotePathOf(file) && !isSameContent(other, file),
  );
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
