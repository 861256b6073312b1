import picomatch from 'picomatch';

/**
 * Ignores letter case, which partners' systems often change, and Unicode normalization, which differs on macOS. A glob
 * without a slash matches the last part of a path. A glob with a slash matches the whole path.
 */
export function globMatcher(globs: string[]): (path: string) => boolean {
  const matchers = globs.map((glob) =>
    picomatch(glob.normalize(), { nocase: true, dot: true, basename: !glob.includes('/'), windows: false }),
  );
  return (path) => matchers.some((matches) => matches(path.normalize()));
}
