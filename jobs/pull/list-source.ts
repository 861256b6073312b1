import { posix, sep } from 'node:path';
import pLimit from 'p-limit';
import type { FileSelection, PlaceSession, RemoteEntry } from '../../connectors/contracts/place.js';
import { failureOf, isFailure, QuaysideError } from '../../domain/failures.js';
import { globMatcher } from '../../domain/globs.js';
import { joinRemote, readablePath, unclaimedPath } from '../../domain/remote-paths.js';
import { placeOfSource, type Source } from '../sources/schema.js';
import { isHidden, wantedFeedChooser, type ListedFile, type Listing } from './choose-files.js';
import { FolderGuard, type Detour, type Folder } from './folder-guard.js';

export interface Unreadable {
  path: string;
  reason: string;
}

export interface SourceListing {
  directory: string;
  files: Listing;
  /** Files that a run had claimed for `after` when it was cut off, and whose names others have taken. Oldest first. */
  displaced: ListedFile[];
  unreadable: Unreadable[];
  /** The subfolders that the source would read if it were recursive. */
  unreadFolders: string[];
}

const MOST_FILES = 1_000_000;
const MOST_FOLDERS = 100_000;
const DEEPEST = 20;
/** Encoded, it is up to three times as long, and must fit the 2 kB of an object's metadata. */
const LONGEST_PATH_BYTES = 600;

/**
 * Finds the source's directory and lists it, with its subfolders if the source is recursive. `knownDirectories` gives those
 * that were found before: an object store drops one with its last file, and it is then empty, not missing.
 */
export async function listSource(
  session: PlaceSession,
  source: Source,
  selection: FileSelection,
  knownDirectories?: () => Promise<(string | undefined)[]>,
  knownNames?: string[],
): Promise<SourceListing> {
  const candidates = selection.directories;
  for (const directory of candidates) {
    const entries = await (selection.recursive && session.listTree
      ? listWanted(session, source, selection, directory, knownNames)
      : session.list(directory, knownNames));
    if (entries) return walk(session, source, selection, directory, entries);
  }
  const known = (await knownDirectories?.())?.find((directory) => directory && candidates.includes(directory));
  if (known && (await session.dropsEmptyFolders(known))) return walk(session, source, selection, known, []);
  throw new QuaysideError(
    'DirectoryNotFound',
    `${source.name}: no such directory on ${placeOfSource(source)?.name}. Tried ${candidates.join(' and ')}. Check ${selection.directorySettings}.`,
  );
}

/** The folder that `after: { move }` fills. */
export function archiveOf({ after }: FileSelection, directory: string): string | undefined {
  if (typeof after !== 'object') return undefined;
  return posix
    .normalize(after.move.startsWith('/') ? after.move : joinRemote(directory, after.move))
    .replace(/(?<=.)\/$/, '');
}

/** The files of a whole tree, each named by its path, without the folders that a walk would keep out of. */
async function listWanted(
  session: PlaceSession,
  source: Source,
  selection: FileSelection,
  directory: string,
  knownNames: string[] | undefined,
): Promise<RemoteEntry[] | undefined> {
  const archive = archiveOf(selection, directory);
  const archiveBelow = archive && posix.relative(posix.join('/', directory), posix.join('/', archive));
  const isExcluded = globMatcher(selection.exclude ?? []);
  // A folder with an impossible name is looked into, so that each of its files is reported.
  const isUnwanted = (folder: string) =>
    !isNoName(posix.basename(folder)) && (folder === archiveBelow || isHidden(folder) || isExcluded(folder));
  let last: { parent: string; unwanted: string | undefined } = { parent: '', unwanted: undefined };

  function unwantedFolderOf(path: string): string | undefined {
    const parent = path.slice(0, path.lastIndexOf('/') + 1);
    if (parent !== last.parent) {
      const folders = Array.from(parent.matchAll(/\//g), ({ index }) => parent.slice(0, index));
      last = { parent, unwanted: folders.find(isUnwanted) };
    }
    return last.unwanted;
  }

  let files: RemoteEntry[] | undefined;
  for await (const page of session.listTree!(directory, unwantedFolderOf, knownNames)) {
    for (const entry of page) {
      files ??= [];
      if (entry.kind === 'file' && unwantedFolderOf(entry.name) === undefined) files.push(entry);
    }
    if ((files?.length ?? 0) > MOST_FILES) throw tooLarge(source, directory, `more than ${MOST_FILES} files`);
  }
  return files;
}

const tooLarge = ({ name }: Source, directory: string, what: string): QuaysideError =>
  new QuaysideError(
    'BadConfiguration',
    `${name}: ${directory} has ${what}. Narrow the source with directory or exclude.`,
  );

async function walk(
  session: PlaceSession,
  source: Source,
  selection: FileSelection,
  directory: string,
  top: RemoteEntry[],
): Promise<SourceListing> {
  const listing: SourceListing = { directory, files: new Map(), displaced: [], unreadable: [], unreadFolders: [] };
  const root: Folder = { path: '', entries: top };
  const guard = new FolderGuard(session, directory, archiveOf(selection, directory), root);
  const feedOf = wantedFeedChooser(source, selection);
  const isExcluded = globMatcher(selection.exclude ?? []);
  /** Files with another name on the server. If a file really has the same name, that file wins. */
  const renamed: (ListedFile & { remotePath: string })[] = [];
  const tooMuch = (what: string) => tooLarge(source, directory, what);
  const isTree = selection.recursive && session.listTree !== undefined;

  const wouldRead = (name: string) =>
    !isHidden(name) && !isExcluded(name) && posix.join(directory, name) !== archiveOf(selection, directory);

  /** Returns the folders to look into. */
  function take(folder: Folder): Folder[] {
    const subfolders: Folder[] = [];
    for (const { name, kind, size, modifiedMs, tag, isLink } of folder.entries ?? []) {
      if (kind === 'directory' && !selection.recursive && wouldRead(name))
        listing.unreadFolders.push(readablePath(name));
      const isFolder = kind === 'directory' && selection.recursive;
      if (kind !== 'file' && (!isFolder || name === '.' || name === '..')) continue;
      const remotePath = folder.path ? `${folder.path}/${name}` : name;
      const path = readablePath(isFolder ? remotePath : unclaimedPath(remotePath));
      if (isFolder && (isHidden(path) || isExcluded(path))) continue;
      const reason = whyUnnameable(isTree ? name.split('/') : [name], path);
      if (reason) {
        if (isFolder || feedOf(path)) listing.unreadable.push({ path, reason });
      } else if (isFolder) subfolders.push({ path: remotePath, parent: folder, isLink });
      else if (path === remotePath) listing.files.set(path, { path, size, modifiedMs, tag });
      else renamed.push({ path, remotePath, size, modifiedMs, tag });
    }
    if (listing.files.size + renamed.length > MOST_FILES) throw tooMuch(`more than ${MOST_FILES} files`);
    // The entries are needed only to check subfolders.
    if (subfolders.length === 0) folder.entries = undefined;
    return subfolders;
  }

  async function look(folder: Folder): Promise<Folder[]> {
    try {
      if ((await guard.isArchive(folder)) || (await guard.leadsBack(folder))) return [];
      folder.entries = await session.list(joinRemote(directory, folder.path));
      return guard.repeatsAncestor(folder) ? [] : take(folder);
    } catch (error) {
      if (!isFailure(error, 'FileRefused')) throw error;
      listing.unreadable.push({ path: readablePath(folder.path), reason: failureOf(error).message });
      return [];
    }
  }

  if (await guard.isArchive(root)) {
    const message = `${source.name}: ${directory} is also the folder of after.move. Name another folder there.`;
    throw new QuaysideError('BadConfiguration', message);
  }
  let level = take(root);
  for (let depth = 1, folders = 0; level.length > 0; depth++) {
    if (depth > DEEPEST) throw tooMuch(`folders more than ${DEEPEST} deep: ${readablePath(level[0]?.path ?? '')}`);
    if ((folders += level.length) > MOST_FOLDERS) throw tooMuch(`more than ${MOST_FOLDERS} folders`);
    level = (await pLimit(16).map(level, look)).flat();
  }

  // If several claimed files have one name, the newest gets it.
  for (const file of renamed.sort((a, b) => (b.modifiedMs ?? 0) - (a.modifiedMs ?? 0))) {
    const { path, remotePath } = file;
    if (!listing.files.has(path)) listing.files.set(path, file);
    else if (remotePath !== unclaimedPath(remotePath)) listing.displaced.unshift(file);
    else if (feedOf(path))
      listing.unreadable.push({ path, reason: 'a file whose name is not UTF-8 would be recorded under this name too' });
  }
  dropDetours(listing, guard.detours, feedOf);
  return listing;
}

/** A file that was reached by way of a loop stays only if the source does not want it under its shorter path. */
function dropDetours({ files }: SourceListing, detours: Detour[], feedOf: (path: string) => string | undefined): void {
  for (const detour of detours) {
    const [from, to] = [readablePath(detour.from), readablePath(detour.to)];
    for (const path of files.keys()) {
      const direct = path.startsWith(`${from}/`) && posix.join(to, path.slice(from.length + 1));
      if (direct && files.has(direct) && feedOf(direct)) files.delete(path);
    }
  }
}

const isNoName = (name: string): boolean => name === '' || name === '.' || name === '..';

/** `names` are the parts of `path` that this listing gave. */
function whyUnnameable(names: string[], path: string): string | undefined {
  if (names.some((name) => name === '' || name.includes('/') || name.includes(sep) || name.includes('\0')))
    return 'its name is empty or holds a path separator';
  if (names.some(isNoName)) return 'its path holds "." or "..", which may lead out of the directory';
  const bytes = Buffer.byteLength(path);
  if (bytes > LONGEST_PATH_BYTES || (bytes > 255 && path.split('/').some((name) => Buffer.byteLength(name) > 255)))
    return 'its name is too long';
  return undefined;
}
