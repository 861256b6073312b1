import { resolve } from 'node:path';
import { backUp } from '../adapters/backup/back-up.js';
import type { BackupSummary } from '../adapters/backup/folder.js';
import { restore as restoreBucket, verifyBackup } from '../adapters/backup/restore.js';
import { openStore } from '../adapters/store/open-store.js';
import { QuaysideError } from '../domain/failures.js';
import { counted, formatBytes } from '../domain/quantities.js';
import { durationMs } from '../domain/schemas/duration.js';
import type { JsonOption } from './commands/define.js';
import { interruption } from './interruption.js';
import { printResult } from './output.js';
import { withServers, withStore } from './with-services.js';

/** About half a minute for each request: hours of copying should outlast a restart of the store. */
const ATTEMPTS = 12;

const contentOf = ({ objects, bytes, at }: BackupSummary): string =>
  `${counted(objects, 'object')} (${formatBytes(bytes)}) as of ${at}`;

export async function backup(folder: string, options: JsonOption & { wait: string }): Promise<void> {
  const { data: waitMs } = durationMs.safeParse(options.wait);
  if (waitMs === undefined) throw new QuaysideError('BadConfiguration', '--wait must be a duration, such as 10m.');
  const signal = interruption();
  const summary = await withStore(({ store }) =>
    backUp(store.with({ signal, attempts: ATTEMPTS }), resolve(folder), { waitMs, signal }),
  );
  printResult(options, summary, () => [
    `Backed up ${contentOf(summary)}. The backup does not hold QUAYSIDE_SECRET_KEY: keep that safe too.`,
  ]);
}

export async function restore(given: string, options: JsonOption & { dryRun?: boolean }): Promise<void> {
  const [folder, signal] = [resolve(given), interruption()];
  const manifest = await verifyBackup(folder, signal);
  const { summary } = manifest;
  if (options.dryRun) return printResult(options, summary, () => [`The backup is whole: ${contentOf(summary)}.`]);
  await withServers({ servers: ['minio'], mayInstall: true }, async (settings) => {
    const store = await openStore({ endpoint: '', ...settings.store }, { toRestore: true });
    await restoreBucket(store.with({ signal, attempts: ATTEMPTS }), folder, manifest);
  });
  printResult(options, summary, () => [
    `Restored ${contentOf(summary)}. Start Quayside with the QUAYSIDE_SECRET_KEY of that time, and run \`quayside apply\`.`,
  ]);
}
