import { posix, sep } from 'node:path';
import pLimit from 'p-limit';
import type { RemoteEntry, SftpSession } from '../../adapters/sftp/session-types.js';
import { failureOf, isFailure, QuaysideError } from '../../domain/failures.js';
import { globMatcher } from '../../domain/globs.js';
import { isHidden, wantedFeedChooser, type Listing } from '../../domain/pull/choose-files.js';
import { candidateDirectories, joinRemote } from '../../domain/pull/directories.js';
import type { SftpSettings, Source } from '../../domain/schemas/source.js';

export interface Unreadable {
  path: string;
  reason: string;
}

export interface SourceListing {
  directory: string;
  files: Listing;
  unreadable: Unreadable[];
}

const MOST_FILES = 1_000_000;
const MOST_FOLDERS = 100_000;
const DEEPEST = 20;
/** Encoded, it is up to three times as long, and must fit the 2 kB of an object's metadata. */
const LONGEST_PATH_BYTES = 600;

/** Finds the source's directory and lists it, with its subfolders if the source is recursive. */
export async function listSource(session: SftpSession, source: Source, sftp: SftpSettings): Promise<SourceListing> {
  const candidates = candidateDirectories(sftp);
  for (const directory of candidates) {
    const entries = await session.list(directory);
    if (entries) return walk(session, source, sftp, directory, entries);
  }
  const settings = sftp.directory ? 'directory' : 'business_unit and root (BUSINESS_UNIT and SFTP_ROOT)';
  throw new QuaysideError(
    'DirectoryNotFound',
    `${source.name}: no such directory on ${sftp.host}. Tried ${candidates.join(' and ')}. Check ${settings}.`,
  );
}

/** The folder that `after: { move }` fills. */
export function archiveOf({ after }: SftpSettings, directory: string): string | undefined {
  if (typeof after !== 'object') return undefined;
  return posix
    .normalize(after.move.startsWith('/') ? after.move : joinRemote(directory, after.move))
    .replace(/(?<=.)\/$/, '');
}

async function walk(
  session: SftpSession,
  source: Source,
  sftp: SftpSettings,
  directory: string,
  top: RemoteEntry[],
): Promise<SourceListing> {
  const listing: SourceListing = { directory, files: new Map(), unreadable: [] };
  const feedOf = wantedFeedChooser(source, sftp);
  const isExcluded = globMatcher(sftp.exclude ?? []);
  const isSkipped = (path: string) =>
    isHidden(path) || isExcluded(path) || posix.join(directory, path) === archiveOf(sftp, directory);
  const tooMuch = (what: string) =>
    new QuaysideError(
      'BadConfiguration',
      `${source.name}: ${directory} has ${what}. Narrow the source with directory or exclude.`,
    );

  /** Returns the folders to look into. */
  function take(folder: string, entries: RemoteEntry[]): string[] {
    const subfolders: string[] = [];
    for (const { name, kind, size, modifiedMs } of entries) {
      const path = folder + name;
      const isFolder = kind === 'directory' && sftp.recursive;
      if (name === '.' || name === '..' || (kind !== 'file' && !isFolder)) continue;
      const reason = whyUnnameable(name, path);
      if (reason && (isFolder ? !isSkipped(path) : feedOf(path))) listing.unreadable.push({ path, reason });
      else if (!reason && !isFolder) listing.files.set(path, { path, size, modifiedMs });
      else if (!reason && !isSkipped(path)) subfolders.push(path);
    }
    if (listing.files.size > MOST_FILES) throw tooMuch(`more than ${MOST_FILES} files`);
    return subfolders;
  }

  async function look(folder: string): Promise<string[]> {
    try {
      return take(`${folder}/`, (await session.list(joinRemote(directory, folder))) ?? []);
    } catch (error) {
      if (!isFailure(error, 'FileRefused')) throw error;
      listing.unreadable.push({ path: folder, reason: failureOf(error).message });
      return [];
    }
  }

  let level = take('', top);
  for (let depth = 1, folders = 0; level.length > 0; depth++) {
    if (depth > DEEPEST) throw tooMuch(`folders more than ${DEEPEST} deep, perhaps a link to itself: ${level[0]}`);
    if ((folders += level.length) > MOST_FOLDERS) throw tooMuch(`more than ${MOST_FOLDERS} folders`);
    level = (await pLimit(16).map(level, look)).flat();
  }
  return listing;
}

function whyUnnameable(name: string, path: string): string | undefined {
  if (name === '' || name.includes('/') || name.includes(sep) || name.includes('\0'))
    return 'its name is empty or holds a path separator';
  if (name.includes('\uFFFD')) return 'its name is not UTF-8';
  if (Buffer.byteLength(name) > 255 || Buffer.byteLength(path) > LONGEST_PATH_BYTES) return 'its name is too long';
  return undefined;
}
