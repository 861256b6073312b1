import type { FeedSettings } from './feed-schema.js';

/** Reports each entry of `needs` that names no feed of the source, or that would make feeds wait for ever. */
export function checkNeeds(
  feeds: Record<string, Pick<FeedSettings, 'needs'>>,
  refuse: (path: string[], message: string) => void,
): void {
  const checked = new Set<string>();
  function follow(name: string, trail: string[]): void {
    if (checked.has(name)) return;
    for (const needed of feeds[name]?.needs ?? []) {
      const [path, chain] = [
        ['feeds', name, 'needs'],
        [...trail, name],
      ];
      if (!Object.hasOwn(feeds, needed))
        refuse(path, `this source has no feed "${needed}". Its feeds are: ${Object.keys(feeds).join(', ')}`);
      else if (chain.includes(needed))
        refuse(
          path,
          `these feeds would wait for ever: ${[...chain.slice(chain.indexOf(needed)), needed].join(' needs ')}`,
        );
      else follow(needed, chain);
    }
    checked.add(name);
  }
  for (const name of Object.keys(feeds)) follow(name, []);
}
