import { counted } from '../domain/quantities.js';
import type { JsonOption } from './commands/define.js';
import { printResult } from './output.js';
import { withStore } from './with-services.js';

export function reseal(options: JsonOption): Promise<void> {
  return withStore(async ({ vault }) =>
    printResult(options, { resealed: await vault.reseal() }, ({ resealed }) => [
      `Sealed ${counted(resealed, 'document')} again. Everything is now under QUAYSIDE_SECRET_KEY.`,
    ]),
  );
}
