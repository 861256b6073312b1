import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { configSchema, type Source } from '../../jobs/sources/schema.js';
import { schemasAt, valueAt } from '../../platform/schemas/paths.js';
import { sourcesIn, type ConfigFile } from './load-config-file.js';

export interface SourceChange {
  source: string;
  change: 'created' | 'updated' | 'unchanged' | 'removed' | 'kept';
  /** The names of the settings that differ, never their values. */
  settings: string[];
}

/** What storing each of `wanted` would change. */
export function planChanges(stored: Source[], wanted: Source[]): SourceChange[] {
  const byName = new Map(stored.map((source) => [source.name, source]));
  return wanted.map((source) => {
    const before = byName.get(source.name);
    if (!before) return { source: source.name, change: 'created', settings: [] };
    const settings = differences(before, JSON.parse(JSON.stringify(source)), []);
    return { source: source.name, change: settings.length > 0 ? 'updated' : 'unchanged', settings };
  });
}

/**
 * What `apply` would change, even if some of the file's variables are not set. A setting that needs such a variable
 * counts as unchanged if it has a stored value. This modifies `file`.
 */
export function unappliedChanges(stored: Source[], file: ConfigFile): SourceChange[] {
  const storedConfig = { sources: Object.fromEntries(stored.map((source) => [source.name, source])) };
  const newSettings = new Map<string, string[]>();
  for (const { setting: path } of file.unset.splice(0)) {
    const schemas = schemasAt(configSchema, path);
    const value = waysToWrite(valueAt(storedConfig, path)).find((way) =>
      schemas.some((one) => z.safeParse(one, way).success),
    );
    const section = valueAt(file.value, path.slice(0, -1)) as Record<PropertyKey, unknown>;
    const source = String(path[1]);
    if (value !== undefined) section[path.at(-1)!] = value;
    // An unknown setting is left alone: the file's validation reports it.
    else if (schemas.length > 0 && path.length > 1)
      newSettings.set(source, [...new Set(newSettings.get(source)).add(path.slice(2).join('.'))]);
  }
  const added = [...newSettings].map(([source, settings]): SourceChange => {
    delete (valueAt(file.value, ['sources']) as Record<string, unknown>)[source];
    return Object.hasOwn(storedConfig.sources, source)
      ? { source, change: 'updated', settings }
      : { source, change: 'created', settings: [] };
  });
  return [...planChanges(stored, sourcesIn(file)).filter(({ change }) => change !== 'unchanged'), ...added];
}

/** A duration is stored as milliseconds, and a request line as its two parts. */
function waysToWrite(stored: unknown): unknown[] {
  if (typeof stored === 'number') return [stored, `${stored}ms`];
  return isSection(stored) ? [`${String(stored.method)} ${String(stored.url)}`] : [stored];
}

function differences(before: unknown, after: unknown, path: string[]): string[] {
  if (isDeepStrictEqual(before, after)) return [];
  if (!isSection(before) || !isSection(after)) return [path.join('.')];
  return Object.keys({ ...before, ...after }).flatMap((key) => differences(before[key], after[key], [...path, key]));
}

const isSection = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);
