import { QuaysideError } from '../failures.js';
import type { Source } from '../schemas/source.js';
import { declaredFeeds, type DeclaredFeed } from '../source-feeds.js';

export function requireFeed(sources: Source[], feed: string): DeclaredFeed & { source: Source } {
  const feeds = sources.flatMap((source) => declaredFeeds(source).map((declared) => ({ ...declared, source })));
  const found = feeds.find(({ name }) => name === feed);
  if (found) return found;
  const advice =
    feeds.length > 0 ? `There are: ${feeds.map(({ name }) => name).join(', ')}` : 'Give its source a `feed`';
  throw new QuaysideError('NotFound', `There is no declared feed "${feed}". ${advice}.`);
}
