import { QuaysideError } from '../../domain/failures.js';
import { sourceOfFeed } from '../../domain/layout.js';
import { SOURCES } from '../../platform/vault/catalog.js';
import type { Vault } from '../../platform/vault/vault.js';
import type { Source } from './schema.js';
import { declaredFeeds, type DeclaredFeed } from './source-feeds.js';

/** Release 0.1.0 stored `order: time` for every feed that set no order. The mark tells a user's choice from that. */
type StoredSource = Source & { isOrderChosen?: true };

export const putSource = (vault: Vault, source: Source): Promise<void> =>
  vault.put(SOURCES + source.name, {
    ...source,
    isOrderChosen: true,
  } satisfies StoredSource);
export const removeSource = (vault: Vault, name: string): Promise<void> => vault.remove([SOURCES + name]);

export async function findSource(vault: Vault, name: string): Promise<Source | undefined> {
  const stored = await vault.get<StoredSource>(SOURCES + name);
  return stored && sourceOf(stored);
}

function sourceOf(stored: StoredSource): Source {
  const { isOrderChosen, ...source } = stored;
  for (const { settings } of isOrderChosen ? [] : declaredFeeds(source))
    if (settings.order === 'time') delete settings.order;
  return source;
}

export async function getSource(vault: Vault, name: string): Promise<Source> {
  const source = await findSource(vault, name);
  if (source) return source;
  throw new QuaysideError(
    'NotFound',
    name.includes('/')
      ? `There is no source "${name}". That is a feed's name. Its source would be "${sourceOfFeed(name)}".`
      : `There is no source "${name}". Add it to quayside.yaml and run \`quayside apply\`.`,
  );
}

/** One that cannot be read is left out, and is a problem in the status. */
export const listSources = async (vault: Vault): Promise<Source[]> =>
  (await vault.list<StoredSource>(SOURCES)).map(sourceOf);

/** Also of those that cannot be read. */
export const sourceNames = async (vault: Vault): Promise<string[]> =>
  (await vault.names(SOURCES)).map((name) => name.slice(SOURCES.length));

export async function findDeclaredFeed(
  vault: Vault,
  feed: string,
): Promise<(DeclaredFeed & { source: Source }) | undefined> {
  const source = await findSource(vault, sourceOfFeed(feed));
  const declared = source && declaredFeeds(source).find(({ name }) => name === feed);
  return declared && { ...declared, source };
}
