import picomatch from 'picomatch';

/**
 * Letter case is ignored, as partners' systems change it freely, and so is whether an accent is part of its letter or
 * follows it, as macOS writes it. A glob with no slash is tried on the last part of a path, and one with a slash on the
 * whole of it.
 */
export function globMatcher(globs: string[]): (path: string) => boolean {
  const matchers = globs.map((glob) =>
    picomatch(glob.normalize(), { nocase: true, dot: true, basename: !glob.includes('/'), windows: false }),
  );
  return (path) => matchers.some((matches) => matches(path.normalize()));
}
