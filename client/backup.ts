import { resolve } from 'node:path';
import { QuaysideError } from '../domain/failures.js';
import { counted, formatBytes } from '../domain/text.js';
import { backUp } from '../jobs/upkeep/back-up.js';
import type { BackupSummary } from '../jobs/upkeep/backup-folder.js';
import { restore as restoreBucket, verifyBackup } from '../jobs/upkeep/restore.js';
import { durationMs } from '../platform/schemas/duration.js';
import { openStore } from '../platform/store/open-store.js';
import { interruption } from './interruption.js';
import { printResult, type JsonOption } from './output.js';
import { withServers, withStore } from './with-services.js';

/** Retries each request for about 30 s, so that hours of copying survive a restart of the bucket's server. */
const ATTEMPTS = 12;

const contentOf = ({ objects, bytes, at }: BackupSummary): string =>
  `${counted(objects, 'object')} (${formatBytes(bytes)}) as of ${at}`;

/** A variable overrides the generated value, which a restored installation has but never uses. */
const locationOf = (variable: string, generated: string): string =>
  process.env[variable] || process.env.MINIO_ENDPOINT
    ? `the value of ${variable}`
    : `${variable} if \`quayside up\` has it, and otherwise \`${generated}\` in credentials.json of QUAYSIDE_HOME`;

export async function backup(folder: string, options: JsonOption & { wait: string }): Promise<void> {
  const { data: waitMs } = durationMs.safeParse(options.wait);
  if (waitMs === undefined) throw new QuaysideError('BadConfiguration', '--wait must be a duration, such as 10m.');
  const signal = interruption();
  const summary = await withStore(({ store }) =>
    backUp(store.with({ signal, attempts: ATTEMPTS }), resolve(folder), { waitMs, signal }),
  );
  printResult(options, summary, () => [
    `Backed up ${contentOf(summary)}. Keep these safe too, since the backup does not hold them:`,
    `  The secret key: ${locationOf('QUAYSIDE_SECRET_KEY', 'secretKey')}`,
    `  The administrator's token: ${locationOf('QUAYSIDE_TOKEN', 'token')}`,
    '  quayside.yaml and .env',
  ]);
}

export async function restore(given: string, options: JsonOption & { dryRun?: boolean }): Promise<void> {
  const [folder, signal] = [resolve(given), interruption()];
  const manifest = await verifyBackup(folder, signal);
  const { summary } = manifest;
  if (options.dryRun) return printResult(options, summary, () => [`The backup is whole: ${contentOf(summary)}.`]);
  const lastSeqs = await withServers({ servers: ['minio'], mayInstall: true }, async (settings) => {
    const store = await openStore({ endpoint: '', ...settings.store }, { toRestore: true });
    return restoreBucket(store.with({ signal, attempts: ATTEMPTS }), folder, manifest);
  });
  const { MINIO_BUCKET: bucket } = process.env;
  printResult(options, { ...summary, last_seq: lastSeqs }, () => [
    `Restored ${contentOf(summary)}. Put these in .env, start Quayside, and run \`quayside apply\`:`,
    '  QUAYSIDE_SECRET_KEY, as it was at the backup',
    "  QUAYSIDE_TOKEN, as it was, or producers that use the administrator's token get 401",
    ...(bucket ? [`  MINIO_BUCKET=${bucket}`] : []),
    ...Object.entries(lastSeqs).map(
      ([id, seq]) =>
        `Firehose ${id}: {seq} is back at ${seq}. If the partner has had later numbers, raise file.first_seq before you start a worker.`,
    ),
  ]);
}
