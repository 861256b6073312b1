const PARTS = 8;

/**
 * For a target that takes all of a batch or none of it. `attempt` resolves to why it was refused, if it was; each part
 * is then tried alone, in order, until the items at fault are found. Resolves to `true` or the reason, for each item.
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
