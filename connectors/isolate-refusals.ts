const PARTS = 8;

/**
 * Finds the bad items for a target that accepts or refuses a whole batch. `attempt` resolves to the reason for a
 * refusal. A refused batch is split, and its parts are tried in order. Resolves to `true` or the reason, for each item.
 */
export async function isolateRefusals<Item>(
  items: Item[],
  attempt: (items: Item[]) => Promise<string | undefined>,
): Promise<(true | string)[]> {
  const refusal = await attempt(items);
  if (refusal === undefined) return items.map(() => true);
  if (items.length === 1) return [refusal];
  const answers: (true | string)[] = [];
  for (let start = 0, size = Math.ceil(items.length / PARTS); start < items.length; start += size)
    answers.push(...(await isolateRefusals(items.slice(start, start + size), attempt)));
  return answers;
}
