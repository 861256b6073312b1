import { readdirSync } from 'node:fs';
import { constants, copyFile, mkdir, open, rename, rm, rmdir, stat } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { failureOf, QuaysideError } from '../../domain/failures.js';
import { withFolderIn } from '../../platform/scratch.js';
import type { Settings } from '../../platform/settings.js';
import { receivedMs, type FileRecord } from '../history/source-journal.js';
import type { Source } from '../sources/schema.js';
import type { StagedFile } from './staged-file.js';

/** Inside the source's folder, so that a rename out of it never crosses a mount. */
const UNFINISHED = '.unfinished';
const NAME_ERRORS = ['EISDIR', 'ENOTDIR', 'EEXIST', 'ENOTEMPTY', 'ENAMETOOLONG', 'EILSEQ', 'EINVAL'];

type Folders = Pick<Settings, 'inputsDir' | 'home'>;

/** Where a source's downloads go, with and without `local_copy`. */
export const foldersOf = ({ inputsDir, home }: Folders, { name }: Source) => ({
  INPUTS_DIR: join(inputsDir, name),
  QUAYSIDE_HOME: join(home, 'downloads', name),
});

/**
 * One source's folder under `INPUTS_DIR`. A file appears there only whole and synced. Under `local_copy: false` the folder
 * is in the home, and holds a file only until it is in the bucket.
 */
export class LocalCopies {
  private readonly folders = new Set<string>();
  private count = 0;

  private constructor(
    private readonly source: Source,
    readonly folder: string,
    private readonly workFolder: string,
  ) {
    this.folders.add(folder);
  }

  static async use<T>(settings: Folders, source: Source, work: (copies: LocalCopies) => Promise<T>): Promise<T> {
    const variable = source.local_copy === false ? 'QUAYSIDE_HOME' : 'INPUTS_DIR';
    const folder = foldersOf(settings, source)[variable];
    await mkdir(join(folder, UNFINISHED), { recursive: true }).catch((error: unknown) => {
      throw new QuaysideError(
        'BadConfiguration',
        `Cannot write to ${folder}: ${failureOf(error).message}. Check ${variable}.`,
      );
    });
    try {
      return await withFolderIn(join(folder, UNFINISHED), async (workFolder) => {
        const copies = new LocalCopies(source, folder, workFolder);
        const result = await work(copies);
        await rm(copies.handOverFolder, { recursive: true, force: true });
        for (const touched of copies.folders) await sync(touched);
        return result;
      });
    } finally {
      // This fails, as it should, while a partial download waits there to be resumed.
      await rmdir(join(folder, UNFINISHED)).catch(() => {});
    }
  }

  temporaryPath(): string {
    return join(this.workFolder, String(this.count++));
  }

  /** Outlasts a failed attempt by some minutes. It may not exist. */
  get handOverFolder(): string {
    return join(this.folder, UNFINISHED, 'parts');
  }

  /** When the copy of a remote file was written, if it is there. */
  async writtenMs(name: string): Promise<number | undefined> {
    return (await stat(this.pathOf(name)).catch(() => undefined))?.mtimeMs;
  }

  async publish(staged: StagedFile, name: string): Promise<void> {
    if (this.source.local_copy === false) return this.discard(staged);
    const whole = await this.readyCopy(staged);
    const target = this.pathOf(name);
    try {
      if (!this.folders.has(dirname(target))) {
        await mkdir(dirname(target), { recursive: true });
        this.folders.add(dirname(target));
      }
      await rename(whole, target);
    } catch (error) {
      const { code = '' } = error as NodeJS.ErrnoException;
      if (!NAME_ERRORS.includes(code)) throw error;
      const obstacle = await this.obstacleTo(target);
      // It is not removed here: the user may not have read it yet, and a bucket can have both names at once.
      const why = obstacle
        ? `, because the local copy ${obstacle} is in the way. Move or delete that, or exclude one of the two if the partner has both.`
        : ` (${code})`;
      throw new QuaysideError('FileRefused', `it cannot be saved as ${target}${why}`);
    }
  }

  /** A folder where the file should be, or a file where one of its folders should be. */
  private async obstacleTo(target: string): Promise<string | undefined> {
    for (let path = target; path.length > this.folder.length; path = dirname(path)) {
      const found = await stat(path).catch(() => undefined);
      if (found && found.isDirectory() === (path === target)) return path;
    }
    return undefined;
  }

  /** The file can still be read while it is open. It is decrypted all the same, because that is its PGP check. */
  private async discard(staged: StagedFile): Promise<void> {
    if (this.source.pgp) await rm(await this.readyCopy(staged));
    if (!staged.isPreserved) await rm(staged.path);
  }

  private async readyCopy(staged: StagedFile): Promise<string> {
    const { pgp } = this.source;
    if (!pgp && !staged.isPreserved) return staged.sync().then(() => staged.path);
    const copy = this.temporaryPath();
    if (pgp) await (await import('../../platform/pgp/files.js')).decryptFile(staged.path, copy, pgp);
    else await copyFile(staged.path, copy, constants.COPYFILE_FICLONE);
    await sync(copy);
    return copy;
  }

  private pathOf(name: string): string {
    return join(this.folder, localNameOf(this.source, name));
  }
}

const localNameOf = ({ pgp }: Source, name: string): string => (pgp ? name.replace(/\.(pgp|gpg|asc)$/i, '') : name);

/** Tells whether a recorded file should have a local copy, and has none. Retention may have removed an old one. */
export function lostCopyFinder(inputsDir: string, source: Source): (name: string, record: FileRecord) => boolean {
  if (source.local_copy === false) return () => false;
  const hasCopy = copyFinder(inputsDir, source);
  const cutoffMs = Date.now() - (source.retention ?? Infinity);
  return (name, record) => !hasCopy(name) && Math.min(receivedMs(record), Date.parse(record.at)) >= cutoffMs;
}

/** Removes the copies of the `expired` files, unless a `kept` file has the same copy, or a run has written it since. */
export async function removeCopies(
  inputsDir: string,
  source: Source,
  { expired, kept }: { expired: string[]; kept: string[] },
  cutoffMs: number,
): Promise<void> {
  const keptCopies = new Set(kept.map((name) => localNameOf(source, name)));
  for (const name of expired.filter(copyFinder(inputsDir, source))) {
    const copy = localNameOf(source, name);
    const path = join(inputsDir, source.name, copy);
    const found = keptCopies.has(copy) ? undefined : await stat(path).catch(() => undefined);
    if (found?.isFile() && found.mtimeMs < cutoffMs) await rm(path, { force: true });
  }
}

/** Tells whether a remote file has a local copy. It reads each folder once, which is far cheaper than a look at each file. */
function copyFinder(inputsDir: string, source: Source): (name: string) => boolean {
  const folders = new Map<string, Set<string>>();
  return (name) => {
    const folder = dirname(name);
    if (!folders.has(folder)) folders.set(folder, new Set(namesIn(join(inputsDir, source.name, folder))));
    return folders.get(folder)!.has(localNameOf(source, basename(name)));
  };
}

function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch {
    // The files are then fetched, and saving them reports what is wrong with the folder.
    return [];
  }
}

async function sync(path: string): Promise<void> {
  const file = await open(path, 'r');
  await file.sync().finally(() => file.close());
}
