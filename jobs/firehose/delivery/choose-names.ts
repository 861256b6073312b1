import { groupBy } from '../../../domain/grouping.js';
import type { Ledger } from '../ledger.js';
import { pathOf } from '../names.js';
import type { OutboxFile } from '../outbox-file.js';

/** No real folder has this many files. A search that gets here has a server that reports every name as existing. */
const LONGEST_STRIDE = 2 ** 24;

/**
 * Gives each file the index of a free name. A name is free if it was not used recently, is not reserved for another
 * file, and is not `isInUse`. A file with no free name is left out.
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

  async function nameInOrder(sameName: OutboxFile[]): Promise<void> {
    let next = 0;
    for (const [position, file] of sameName.entries()) {
      const used = file.keepNameUntilMs === undefined ? 0 : (ledger.names.get(pathOf(file.name))?.nextIndex ?? 0);
      const refused = file.intent?.write === 'name-taken' ? file.intent.index : -1;
      next = Math.max(next, used, file.firstIndex, refused + 1);
      // Checks the names for the remaining files in parallel, instead of one round trip after another.
      if (!looks.has(pathOf(file.name, next)))
        await Promise.all(sameName.slice(position).map((_, later) => isTaken(file, next + later)));
      let index;
      // Each iteration skips one reserved name, so the size of the outbox limits this loop.
      do {
        index = await firstFree(next, (candidate) => isTaken(file, candidate));
        if (index === undefined) return;
        next = index + 1;
      } while (reserved.has(pathOf(file.name, index)));
      reserved.add(pathOf(file.name, index));
      indexes.set(file, index);
    }
  }

  // A copy shares its first name with the original, but not the names after that.
  await Promise.all(groupBy(files, ({ name }) => pathOf(name, 1)).map(nameInOrder));
  return indexes;
}

/** An exponential search and then a binary search, so 10,000 files of one name cost fewer than 30 requests. */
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
