import { randomUUID } from 'node:crypto';
import { failureOf, QuaysideError } from '../../../domain/failures.js';
import { requireFields } from '../../../formats/firehose/row-format.js';
import type { StoreServices } from '../../../platform/services.js';
import { readFirehose } from '../firehoses.js';
import { checkInput } from '../input/poll.js';
import { fixedFolderOf } from '../names.js';
import { rowFormatOf } from '../packing.js';
import type { CheckReport } from '../reports.js';
import { fileSettingsOf, placeOfFirehose } from '../schema.js';
import { testCreateOnly } from './create-only.js';
import { COLON_HINT, look, RENAME_HINT, uploadWhole } from './remote-steps.js';

const CONTENT = Buffer.from('Quayside checks that it can deliver here. This file can be deleted.\n');

/** Tries the partner's place, and then the input. */
export async function checkFirehose(
  services: StoreServices,
  id: string,
  options: { acceptHostKey?: boolean; signal: AbortSignal },
): Promise<CheckReport> {
  const report = await checkPartner(services, id, options);
  const firehose = await readFirehose(services.vault, id, { evenDeleted: true });
  const input = await checkInput(services, firehose, options.signal);
  if (!input) return report;
  requireFields(rowFormatOf(fileSettingsOf(firehose.config)), input.columns);
  return { ...report, steps: [...report.steps, ...input.steps], warning: input.warning };
}

/** Logs in, and tries each step of a delivery with a hidden file. Throws the error that a delivery would get. */
async function checkPartner(
  { store, vault }: StoreServices,
  id: string,
  { acceptHostKey = false, signal }: { acceptHostKey?: boolean; signal?: AbortSignal },
): Promise<CheckReport> {
  const { config } = await readFirehose(vault, id, { evenDeleted: true });
  const settings = fileSettingsOf(config);
  const { atomic, time_separator, on_conflict } = settings;
  const folder = fixedFolderOf(settings);
  const first = `${folder}.quayside-check-${randomUUID()}`;
  const second = `${first}-00${time_separator}00`;
  const session = await placeOfFirehose(config).open({ store, acceptHostKey, signal });
  const colonHint = time_separator === ':' ? COLON_HINT : '';
  try {
    await session.makeDirectories(folder);
    if (session.conditional) {
      const test = { name: placeOfFirehose(config).name, overwrite: on_conflict === 'overwrite' };
      const { left } = await testCreateOnly(session, folder, test);
      return { steps: ['login', 'write', ...(left ? [] : ['delete'])], left_behind: left };
    }
    await uploadWhole(session, atomic ? first : second, CONTENT, CONTENT.length).catch(
      hinting(atomic ? '' : colonHint),
    );
    if (atomic) await session.rename(first, second).catch(hinting(RENAME_HINT + colonHint));
    const found = await look(session, second);
    if (typeof found === 'object' && found.size === 0)
      throw new QuaysideError('FileRefused', `The server made ${second} an empty file.${colonHint}`);
    await session.remove(second);
    return { host_key: session.hostKey, steps: ['login', 'write', ...(atomic ? ['rename'] : []), 'delete'] };
  } catch (error) {
    await Promise.allSettled([session.remove(first), session.remove(second)]);
    throw error;
  } finally {
    await session.close();
  }
}

const hinting = (hint: string) => (error: unknown) => {
  const { type, message } = failureOf(error);
  throw new QuaysideError(type, type === 'FileRefused' ? message + hint : message);
};
