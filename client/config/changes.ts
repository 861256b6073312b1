import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { groupBy } from '../../domain/grouping.js';
import { listReceivers, type Receiver } from '../../jobs/events/receivers.js';
import { declarationSchema, type Declaration, type DeclaredFirehose } from '../../jobs/firehose/declaration.js';
import { listFirehoses, type Firehose } from '../../jobs/firehose/firehoses.js';
import type { Source } from '../../jobs/sources/schema.js';
import { listSources } from '../../jobs/sources/stored-sources.js';
import { schemasAt, valueAt } from '../../platform/schemas/paths.js';
import type { Vault } from '../../platform/vault/vault.js';
import { configSchema } from './config-schema.js';
import { configIn, type Config, type ConfigFile } from './load-config-file.js';

/** The section of quayside.yaml that holds each kind. */
export const SECTION_OF = { source: 'sources', firehose: 'firehoses', receiver: 'notify' } as const;

export interface Change {
  kind: keyof typeof SECTION_OF;
  name: string;
  change: 'created' | 'updated' | 'unchanged' | 'removed' | 'kept';
  /** The names of the settings that differ, never their values. */
  settings: string[];
}

/** Without what cannot be read. */
export interface Stored {
  sources: Source[];
  /** Also those that the API made, and those that are deleted. */
  firehoses: Firehose[];
  notify: Receiver[];
}

export async function readStored(vault: Vault): Promise<Stored> {
  const [sources, firehoses, receivers] = await Promise.all([
    listSources(vault),
    listFirehoses(vault),
    listReceivers(vault),
  ]);
  return { sources, firehoses, notify: receivers.map(({ receiver }) => receiver) };
}

/** What is stored, laid out as the file is. */
const sectionsOf = ({ sources, firehoses, notify }: Stored) => ({
  notify: Object.fromEntries(notify.map((receiver) => [receiver.name, receiver])),
  sources: Object.fromEntries(sources.map((source) => [source.name, source])),
  firehoses: Object.fromEntries(
    firehoses.flatMap(({ id, declaration, deletedMs }) => (declaration && !deletedMs ? [[id, declaration]] : [])),
  ),
});

/** What storing each source, firehose and receiver of `wanted` would change. */
export function planChanges(stored: Stored, wanted: Config): Change[] {
  const { sources, firehoses, notify } = sectionsOf(stored);
  return [
    ...(wanted.sources ?? []).map((source) =>
      changeOf('source', source.name, sources, (before) => differences(before, asStored(source), [])),
    ),
    ...(wanted.firehoses ?? []).map((firehose) =>
      changeOf('firehose', firehose.name, firehoses, (before) => declaredDifferences(before, firehose)),
    ),
    ...(wanted.notify ?? []).map((receiver) =>
      changeOf('receiver', receiver.name, notify, (before) => differences(before, asStored(receiver), [])),
    ),
  ];
}

function changeOf<Settings>(
  kind: Change['kind'],
  name: string,
  stored: Record<string, Settings>,
  compare: (before: Settings) => string[],
): Change {
  if (!Object.hasOwn(stored, name)) return { kind, name, change: 'created', settings: [] };
  const settings = compare(stored[name]!);
  return { kind, name, change: settings.length > 0 ? 'updated' : 'unchanged', settings };
}

const asStored = (value: unknown): unknown => JSON.parse(JSON.stringify(value));

/** Compares with the defaults filled in, so that writing one out is no change. */
function declaredDifferences(before: Declaration, { declaration }: DeclaredFirehose): string[] {
  if (isDeepStrictEqual(before, declaration)) return [];
  const [old, wanted] = [before, declaration].map((one) => asStored(declarationSchema.safeParse(one).data ?? one));
  return differences(old, wanted, []);
}

/**
 * What `apply` would change, even if some of the file's variables are not set. A setting that needs such a variable
 * counts as unchanged if it has a stored value. This modifies `file`.
 */
export function unappliedChanges(stored: Stored, file: ConfigFile): Change[] {
  const sections = sectionsOf(stored);
  const unknown: PropertyKey[][] = [];
  for (const { setting: path } of file.unset.splice(0)) {
    const schemas = schemasAt(configSchema, path);
    const value = waysToWrite(valueAt(sections, path)).find((way) =>
      schemas.some((one) => z.safeParse(one, way).success),
    );
    const section = valueAt(file.value, path.slice(0, -1)) as Record<PropertyKey, unknown>;
    if (value !== undefined) section[path.at(-1)!] = value;
    // An unknown setting is left alone: the file's validation reports it.
    else if (schemas.length > 0 && path.length > 1) unknown.push(path);
  }
  const added = groupBy(unknown, (path) => path.slice(0, 2).join('/')).map((paths) => {
    const [section, name] = paths[0].map(String) as [keyof Stored, string];
    delete (valueAt(file.value, [section]) as Record<string, unknown>)[name];
    const kind = (Object.keys(SECTION_OF) as Change['kind'][]).find((one) => SECTION_OF[one] === section)!;
    return changeOf<unknown>(kind, name, sections[section], () => [
      ...new Set(paths.map((path) => path.slice(2).join('.'))),
    ]);
  });
  return [...planChanges(stored, configIn(file)).filter(({ change }) => change !== 'unchanged'), ...added];
}

/** A duration is stored as milliseconds, and a request line as its two parts. */
function waysToWrite(stored: unknown): unknown[] {
  if (typeof stored === 'number') return [stored, `${stored}ms`];
  return isSection(stored) ? [stored, `${String(stored.method)} ${String(stored.url)}`] : [stored];
}

function differences(before: unknown, after: unknown, path: string[]): string[] {
  if (isDeepStrictEqual(before, after)) return [];
  if (!isSection(before) || !isSection(after)) return [path.join('.')];
  return Object.keys({ ...before, ...after }).flatMap((key) => differences(before[key], after[key], [...path, key]));
}

const isSection = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);
