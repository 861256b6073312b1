import { foldName } from '../../domain/text.js';
import { folded } from '../values/value.js';

/** The fields under one path that do not count as a change: all of them, none, or some. Arrays are seen through. */
export type Ignored = boolean | Map<string, Ignored>;

export function ignoredPaths(paths: string[] = []): Ignored {
  if (paths.length === 0) return false;
  const below = new Map<string, string[]>();
  for (const path of paths.map(foldName)) {
    for (const { index } of path.matchAll(/\./g)) {
      const head = path.slice(0, index);
      below.set(head, [...(below.get(head) ?? []), path.slice(index + 1)]);
    }
  }
  return new Map<string, Ignored>([
    ...[...below].map(([head, rests]) => [head, ignoredPaths(rests)] as const),
    ...paths.map((path) => [foldName(path), true] as const),
  ]);
}

export const ignoredUnder = (ignored: Ignored, name: string): Ignored =>
  typeof ignored === 'boolean' ? ignored : (ignored.get(folded(name)) ?? false);
