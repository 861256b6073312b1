import { groupBy } from '../../../domain/grouping.js';
import type { Ledger } from '../../../domain/firehose/ledger.js';
import { pathOf } from '../../../domain/firehose/names.js';
import type { OutboxFile } from '../../../domain/firehose/outbox-file.js';

/** Gives each file the index of a name that is free: not used lately, not meant for another file, not on the server. */
export async function chooseIndexes(
  files: OutboxFile[],
  ledger: Ledger,
  isOnServer: (path: string) => Promise<boolean>,
): Promise<Map<OutboxFile, number>> {
  const reserved = new Set([...ledger.outbox.values()].map(({ intent }) => intent?.path));
  const looks = new Map<string, Promise<boolean>>();
  const indexes = new Map<OutboxFile, number>();

  function isTaken(file: OutboxFile, index: number): Promise<boolean> {
    const path = pathOf(file.name, index);
    if (file.manner.overwrite) return Promise.resolve(false);
    if (!looks.has(path)) looks.set(path, isOnServer(path));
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
      do next = (index = await firstFree(next, (candidate) => isTaken(file, candidate))) + 1;
      while (reserved.has(pathOf(file.name, index)));
      reserved.add(pathOf(file.name, index));
      indexes.set(file, index);
    }
  }

  await Promise.all(groupBy(files, ({ name }) => pathOf(name)).map(nameInOrder));
  return indexes;
}

/** No real folder is this full: the server says that every name exists. The rename will tell. */
const LONGEST_STRIDE = 2 ** 24;

/** Strides double and then halve, so ten thousand namesakes on the server cost under thirty looks. */
async function firstFree(from: number, isTaken: (index: number) => Promise<boolean>): Promise<number> {
  let [taken, free] = [from - 1, from];
  for (let stride = 1; stride < LONGEST_STRIDE && (await isTaken(free)); stride *= 2)
    [taken, free] = [free, free + stride];
  while (free - taken > 1) {
    const middle = Math.floor((taken + free) / 2);
    if (await isTaken(middle)) taken = middle;
    else free = middle;
  }
  return free;
}
