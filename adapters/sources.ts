import pLimit from 'p-limit';
import { QuaysideError } from '../domain/failures.js';
import { sourceOfFeed } from '../domain/layout.js';
import type { Source } from '../domain/schemas/source.js';
import { declaredFeeds, type DeclaredFeed } from '../domain/source-feeds.js';
import type { Vault } from './vault.js';

const PREFIX = 'sources/';

/** Release 0.1.0 stored `order: time` for every feed that set no order. The mark tells a user's choice from that. */
type StoredSource = Source & { isOrderChosen?: true };

export const putSource = (vault: Vault, source: Source): Promise<void> =>
  vault.put(PREFIX + source.name, { ...source, isOrderChosen: true } satisfies StoredSource);
export const removeSource = (vault: Vault, name: string): Promise<void> => vault.remove([PREFIX + name]);
export const findSource = (vault: Vault, name: string): Promise<Source | undefined> =>
  readSource(vault, PREFIX + encodeSegment(name));

async function readSource(vault: Vault, key: string): Promise<Source | undefined> {
  const stored = await vault.get<StoredSource>(key);
  if (!stored) return undefined;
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
    `There is no source "${name}". Add it to quayside.yaml and run \`quayside apply\`.`,
  );
}

export function requirePullable({ name, sftp, url }: Source): void {
  if (sftp || url) return;
  throw new QuaysideError(
    'BadConfiguration',
    `${name} has neither sftp nor url. Give it files with \`quayside ingest\`.`,
  );
}

export async function listSources(vault: Vault): Promise<Source[]> {
  const sources = await pLimit(16).map(await vault.names(PREFIX), (name) => readSource(vault, name));
  return sources.filter((source) => source !== undefined);
}

export async function findDeclaredFeed(
  vault: Vault,
  feed: string,
): Promise<(DeclaredFeed & { source: Source }) | undefined> {
  const source = await findSource(vault, sourceOfFeed(feed));
  const declared = source && declaredFeeds(source).find(({ name }) => name === feed);
  return declared && { ...declared, source };
}

/** Leaves a valid name as it is, and keeps any other from reaching outside the prefix. */
const encodeSegment = (name: string): string => name.replace(/^\.|[/\\]|^$/g, '%').slice(0, 101);
