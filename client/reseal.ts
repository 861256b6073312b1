import { QuaysideError } from '../domain/failures.js';
import { counted, quotedList } from '../domain/text.js';
import { printResult, type JsonOption } from './output.js';
import { recordAfterwards, withStore } from './with-services.js';

export async function reseal(options: JsonOption & { lostKey?: boolean }): Promise<void> {
  const { resealed, unreadable } = await withStore(({ vault }) => vault.reseal({ isKeyLost: options.lostKey }));
  await recordAfterwards({ type: 'reseal', subject: 'quayside', counts: { documents: resealed } });
  const names = unreadable.map(({ documentName }) => documentName);
  const done = `Sealed ${counted(resealed, 'document')} again.`;
  if (names.length === 0)
    return printResult(options, { resealed }, () => [`${done} Everything is now under QUAYSIDE_SECRET_KEY.`]);
  const rest = `${counted(names.length, 'document')} cannot be read: ${quotedList(names)}. Enter each of those sources and firehoses again, or add its key to QUAYSIDE_OLD_SECRET_KEYS.`;
  if (!options.lostKey) throw new QuaysideError('BadConfiguration', `${done} ${rest}`);
  printResult(options, { resealed, unreadable: names }, () => [`The bucket now uses QUAYSIDE_SECRET_KEY. ${rest}`]);
}
