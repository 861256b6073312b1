import picomatch from 'picomatch';

const OPTIONS = { nocase: true, dot: true, windows: false };

/**
 * Ignores letter case, which partners' systems often change, and Unicode normalization, which differs on macOS. A glob
 * without a slash matches the last part of a path. A glob with a slash matches the whole path.
 */
export function globMatcher(globs: string[]): (path: string) => boolean {
  const matchers = globs.map((glob) => picomatch(glob.normalize(), { ...OPTIONS, basename: !glob.includes('/') }));
  return (path) => matchers.some((matches) => matches(path.normalize()));
}

/** For a caller that extends the glob's language. It matches the whole of a normalized text. */
export const globExpression = (glob: string): RegExp => picomatch.makeRe(glob.normalize(), OPTIONS);
