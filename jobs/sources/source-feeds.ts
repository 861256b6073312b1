import { hash } from 'node:crypto';
import { QuaysideError } from '../../domain/failures.js';
import { groupBy } from '../../domain/grouping.js';
import type { FeedSettings } from './feed-schema.js';
import { fileMatcher } from './file-patterns.js';
import { firehoseChooser } from './forward-rules.js';
import type { Source } from './schema.js';

export interface DeclaredFeed {
  /** The whole name, as in the bucket: `<source>` or `<source>/<name>`. */
  name: string;
  settings: FeedSettings;
}

const LONGEST_SEGMENT_BYTES = 255;
/** What a feed has directly under its name in the bucket. */
const OWN_NAMES = /^(history$|latest($|\.))/;

export function declaredFeeds(source: Source): DeclaredFeed[] {
  if (source.feed) return [{ name: source.name, settings: source.feed }];
  return Object.entries(source.feeds ?? {}).map(([name, settings]) => ({ name: `${source.name}/${name}`, settings }));
}

/**
 * The feeds that share their files, because they have the same `match`. A feed that shares none is a group of one. A feed
 * comes after those that it `needs`: it waits only for a version that is already pending.
 */
export function siblingGroups(source: Source): DeclaredFeed[][] {
  const feeds = new Map(declaredFeeds(source).map((feed) => [feed.name, feed]));
  const ordered: DeclaredFeed[] = [];
  function place(name: string): void {
    const feed = feeds.get(name);
    if (!feed) return;
    feeds.delete(name);
    for (const needed of feed.settings.needs ?? []) place(`${source.name}/${needed}`);
    ordered.push(feed);
  }
  for (const name of feeds.keys()) place(name);
  return groupBy(ordered, ({ name, settings }) => settings.match ?? `\0${name}`);
}

/** Gives all the feeds that get a feed's files, itself included, in the order in which they get each. */
export function siblingFinder(source: Source): (feed: string) => string[] {
  const groups = siblingGroups(source).map((group) => group.map(({ name }) => name));
  const groupOf = new Map(groups.flatMap((names) => names.map((name) => [name, names])));
  return (feed) => groupOf.get(feed) ?? [feed];
}

/** Gives the first feed that a file's path belongs to, or `undefined` if the source does not want the file. */
export function feedChooser(source: Source): (path: string) => string | undefined {
  const declared = declaredFeeds(source).map(({ name, settings }) => ({
    name,
    matches: fileMatcher(settings.match),
  }));
  const firehosesFor = firehoseChooser(source);
  const isKept = (path: string) => !source.feed || firehosesFor(path).length > 0;
  return (path) =>
    declared.find(({ matches }) => matches(path))?.name ?? (isKept(path) ? undeclaredFeed(source, path) : undefined);
}

/** Tells whether a declared feed or a rule of `forward` matches a path. */
export function usedFileMatcher(source: Source): (path: string) => boolean {
  const matchers = declaredFeeds(source).map(({ settings }) => fileMatcher(settings.match));
  const firehosesFor = firehoseChooser(source);
  return (path) => matchers.some((matches) => matches(path)) || firehosesFor(path).length > 0;
}

/** A file that belongs to no declared feed is a feed of its own, under its own name as far as a key can hold that. */
export function undeclaredFeed(source: Source, path: string): string {
  const segments = path.split('/').map((segment, depth) => {
    // oxlint-disable-next-line no-control-regex -- these are what the store refuses, or cannot list
    const escaped = segment.replace(/[%\\\x00-\x1f\x7f]|^ | $/g, percentEncoded);
    const isTaken = depth === 0 && (source.feed ? OWN_NAMES.test(segment) : Object.hasOwn(source.feeds ?? {}, segment));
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
