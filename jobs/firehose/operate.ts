import { optionsIn } from '../../domain/events.js';
import { QuaysideError } from '../../domain/failures.js';
import { forgetRefusal } from '../../platform/login-guard.js';
import type { Services } from '../../platform/services.js';
import { keyOfContent } from './blobs.js';
import { restartProgress } from './delivery/progress.js';
import { readFirehose } from './firehoses.js';
import { retryInput } from './input/schedule.js';
import { nameIn } from './keys.js';
import { appendAsked } from './ledger-events.js';
import { announceFiles, ledgerOf, wakeLane } from './ledger-journal.js';
import { finishNames, renamedFor } from './names.js';
import { uploadModeOf, type SealedFile, type SettledFile } from './outbox-file.js';
import { findSettled } from './receipts.js';
import type { FileReport } from './reports.js';
import { fileSettingsOf, placeOfFirehose } from './schema.js';
import { remotePathOf, reportOf, reportOfWaiting } from './status.js';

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
  const old = await findSettled(store, id, (file) => isCalled(file, which));
  if (!old || !(await store.stat(keyOfContent(id, old.content))))
    throw new QuaysideError('NotFound', `The firehose ${id} has sent no file "${which}", or its retention is over.`);
  if (old.fate === 'set_aside')
    throw new QuaysideError('BadConfiguration', `${remotePathOf(old)} was set aside and never arrived: use retry.`);

  const { name, content, rows, intent, source } = old;
  const firstIndex = intent?.index ?? old.firstIndex;
  const file: SealedFile = {
    name,
    content,
    rows,
    source,
    firstIndex,
    manner: uploadModeOf(settings),
    sealedMs: Date.now(),
  };
  let number = 0;
  await appendAsked(
    services,
    id,
    ({ fileCount }) => {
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
  const file = [...held.values()].findLast((candidate) => isCalled(candidate, which));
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

const isCalled = (file: SettledFile, which: string): boolean =>
  [String(file.number), remotePathOf(file), nameIn(remotePathOf(file))].includes(which);
