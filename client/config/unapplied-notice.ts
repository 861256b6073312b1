import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { failureOf } from '../../domain/failures.js';
import { redact } from '../../domain/redaction.js';
import { DEFAULT_CONFIG_FILE, hasInstallation } from '../../platform/settings.js';
import { printNotice } from '../output.js';
import type { Stored } from './changes.js';

const MOST_SHOWN = 10;
/** This machine may reach the API but not the bucket, so the comparison must not delay the command for long. */
const TIMEOUT_MS = 5_000;

/**
 * Runs a command's `work`. Beside it, says on standard error if quayside.yaml in the working directory cannot be read, or
 * if `apply` would change something. That never makes the command fail.
 */
export async function withUnappliedNotice<T>(work: Promise<T>): Promise<T> {
  if (!existsSync(DEFAULT_CONFIG_FILE) || !hasInstallation()) return work;
  const noticePrinted = findNotice().then(printNotice);
  try {
    return await work;
  } finally {
    const isLate = await Promise.race([noticePrinted, sleep(TIMEOUT_MS, true, { ref: false })]);
    if (isLate) {
      printNotice([`${DEFAULT_CONFIG_FILE} was not compared with what is stored: the bucket does not answer.`]);
      setTimeout(() => process.exit(), 1_000).unref();
    }
  }
}

async function findNotice(): Promise<string[]> {
  const [stored, { readConfigFile }, { unappliedChanges }] = await Promise.all([
    findStored(),
    import('./load-config-file.js'),
    import('./changes.js'),
  ]);
  if (!stored) return [];
  try {
    const lines = unappliedChanges(stored, await readConfigFile()).map(
      ({ kind, name, change, settings }) =>
        `${kind === 'source' ? name : `${kind} ${name}`}: ${change === 'created' ? 'not stored yet' : settings.join(', ')}`,
    );
    return listed(
      `${DEFAULT_CONFIG_FILE} differs from what is stored. The stored settings stay in use until you run \`quayside apply\`.`,
      lines,
    );
  } catch (error) {
    const lines = redact(failureOf(error).message).split('\n');
    return listed(
      `${DEFAULT_CONFIG_FILE} cannot be read. The stored settings stay in use until you fix the file and run \`quayside apply\`.`,
      lines,
    );
  }
}

/** If the bucket cannot be read, the command itself reports that. */
async function findStored(): Promise<Stored | undefined> {
  const [{ withStore }, { readStored }] = await Promise.all([import('../with-services.js'), import('./changes.js')]);
  return withStore(({ vault }) => readStored(vault)).catch(() => undefined);
}

function listed(heading: string, lines: string[]): string[] {
  const more = lines.length > MOST_SHOWN ? [`and ${lines.length - MOST_SHOWN} more`] : [];
  return lines.length === 0 ? [] : [heading, ...[...lines.slice(0, MOST_SHOWN), ...more].map((line) => `  ${line}`)];
}
