/** The groups come in the order of their first items, and each group keeps the order of its items. */
export function groupBy<Item>(items: Iterable<Item>, keyOf: (item: Item) => string): [Item, ...Item[]][] {
  const groups = new Map<string, [Item, ...Item[]]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return [...groups.values()];
}

/** Splits items, in order, into batches of at most `mostBytes`. A larger item gets a batch of its own. */
export function inLots<Item>(items: Iterable<Item>, mostBytes: number, bytesOf: (item: Item) => number): Item[][] {
  const lots: Item[][] = [];
  let bytes = Infinity;
  for (const item of items) {
    bytes += bytesOf(item);
    if (bytes <= mostBytes) lots.at(-1)!.push(item);
    else {
      lots.push([item]);
      bytes = bytesOf(item);
    }
  }
  return lots;
}

export const sumOf = <Item>(items: readonly Item[], amountOf: (item: Item) => number): number =>
  items.reduce((sum, item) => sum + amountOf(item), 0);
