import { hash } from 'node:crypto';
import { QuaysideError } from '../../domain/failures.js';
import type { FeedSettings } from './feed-schema.js';
import { fileMatcher } from './file-patterns.js';
import type { Source } from './schema.js';

export interface DeclaredFeed {
  /** The whole name, as in the bucket: `<source>` or `<source>/<name>`. */
  name: string;
  settings: FeedSettings;
}

const LONGEST_SEGMENT_BYTES = 255;

export function declaredFeeds(source: Source): DeclaredFeed[] {
  if (source.feed) return [{ name: source.name, settings: source.feed }];
  return Object.entries(source.feeds ?? {}).map(([name, settings]) => ({ name: `${source.name}/${name}`, settings }));
}

/** Gives the feed that a file's path belongs to, or `undefined` if the source does not want the file. */
export function feedChooser(source: Source): (path: string) => string | undefined {
  const declared = declaredFeeds(source).map(({ name, settings }) => ({
    name,
    matches: fileMatcher(settings.match),
  }));
  return (path) =>
    declared.find(({ matches }) => matches(path))?.name ?? (source.feed ? undefined : undeclaredFeed(source, path));
}

/** A file that belongs to no declared feed is a feed of its own, under its own name as far as a key can hold that. */
export function undeclaredFeed(source: Source, path: string): string {
  const segments = path.split('/').map((segment, depth) => {
    // oxlint-disable-next-line no-control-regex -- these are what the store refuses, or cannot list
    const escaped = segment.replace(/[%\\\x00-\x1f\x7f]|^ | $/g, percentEncoded);
    const isTaken = depth === 0 && Object.hasOwn(source.feeds ?? {}, segment);
    return shortened(isTaken || segment === 'xl.meta' ? escaped.replace(/^./u, percentEncoded) : escaped);
  });
  return [source.name, ...segments].join('/');
}

const percentEncoded = (text: string): string => Buffer.from(text).toString('hex').toUpperCase().replace(/../g, '%$&');

function shortened(segment: string): string {
  if (Buffer.byteLength(segment) <= LONGEST_SEGMENT_BYTES) return segment;
  return `${Array.from(segment).slice(0, 50).join('')}%~${hash('sha256', segment).slice(0, 32)}`;
}

export function requireFeed(sources: Source[], feed: string): DeclaredFeed & { source: Source } {
  const feeds = sources.flatMap((source) => declaredFeeds(source).map((declared) => ({ ...declared, source })));
  const found = feeds.find(({ name }) => name === feed);
  if (found) return found;
  const advice =
    feeds.length > 0 ? `There are: ${feeds.map(({ name }) => name).join(', ')}` : 'Give its source a `feed`';
  throw new QuaysideError('NotFound', `There is no declared feed "${feed}". ${advice}.`);
}
