import { groupBy } from '../../../domain/grouping.js';
import type { Ledger } from '../ledger.js';
import { pathOf } from '../names.js';
import type { OutboxFile } from '../outbox-file.js';

/**
 * Gives each file the index of a name that is free: not used lately, not `chosen` or intended for another file, and not `isInUse`.
 * A file for which there is none is left out.
 */
export async function chooseIndexes(
  files: OutboxFile[],
  ledger: Ledger,
  chosen: Set<string>,
  isInUse: (path: string) => Promise<boolean>,
): Promise<Map<OutboxFile, number>> {
  const reserved = new Set([...chosen, ...[...ledger.outbox.values()].map(({ intent }) => intent?.path)]);
  const looks = new Map<string, Promise<boolean>>();
  const indexes = new Map<OutboxFile, number>();

  function isTaken(file: OutboxFile, index: number): Promise<boolean> {
    const path = pathOf(file.name, index);
    if (file.manner.overwrite) return Promise.resolve(false);
    if (!looks.has(path)) looks.set(path, isInUse(path));
    return looks.get(path)!;
  }

  async function nameInOrder(namesakes: OutboxFile[]): Promise<void> {
    let next = 0;
    for (const [place, file] of namesakes.entries()) {
      const used = file.keepNameUntilMs === undefined ? 0 : (ledger.names.get(pathOf(file.name))?.nextIndex ?? 0);
      next = Math.max(next, used, file.firstIndex);
      // Asks at once about the names that the rest will want, instead of a round trip for each.
      if (!looks.has(pathOf(file.name, next)))
        await Promise.all(namesakes.slice(place).map((_, later) => isTaken(file, next + later)));
      let index;
      // Each further turn passes one reserved name, so the outbox bounds them.
      do {
        index = await firstFree(next, (candidate) => isTaken(file, candidate));
        if (index === undefined) return;
        next = index + 1;
      } while (reserved.has(pathOf(file.name, index)));
      reserved.add(pathOf(file.name, index));
      indexes.set(file, index);
    }
  }

  await Promise.all(groupBy(files, ({ name }) => pathOf(name)).map(nameInOrder));
  return indexes;
}

/** No real folder is this full: the server says that every name exists. */
const LONGEST_STRIDE = 2 ** 24;

/** Strides double and then halve, so ten thousand namesakes on the server cost under thirty looks. */
async function firstFree(from: number, isTaken: (index: number) => Promise<boolean>): Promise<number | undefined> {
  let [taken, free] = [from - 1, from];
  for (let stride = 1; await isTaken(free); stride *= 2) {
    if (stride === LONGEST_STRIDE) return undefined;
    [taken, free] = [free, free + stride];
  }
  while (free - taken > 1) {
    const middle = Math.floor((taken + free) / 2);
    if (await isTaken(middle)) taken = middle;
    else free = middle;
  }
  return free;
}
