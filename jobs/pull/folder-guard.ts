import { posix } from 'node:path';
import type { PlaceSession, RemoteEntry } from '../../connectors/contracts/place.js';
import { isWithin, joinRemote } from '../../domain/remote-paths.js';

/** A folder that a recursive listing has come to. */
export interface Folder {
  /** Relative to the source's directory, as the server spells it. Empty for that directory. */
  path: string;
  parent?: Folder;
  isLink?: boolean;
  entries?: RemoteEntry[];
}

/** A link to another part of the source's directory, from which a loop leads back. Both paths are relative to it. */
export interface Detour {
  from: string;
  to: string;
}

/**
 * Tells which folders a listing must keep out of, however they are spelled: the archive, and links that lead back to
 * themselves. The server is asked for real paths only where there is an archive or a link.
 */
export class FolderGuard {
  readonly detours: Detour[] = [];
  private readonly realPaths = new Map<Folder, Promise<string>>();
  private realArchive: Promise<string> | undefined;

  constructor(
    private readonly session: PlaceSession,
    private readonly directory: string,
    private readonly archive: string | undefined,
    private readonly root: Folder,
  ) {}

  async isArchive(folder: Folder): Promise<boolean> {
    if (this.archive === undefined) return false;
    const [archive, root, real] = await Promise.all([
      (this.realArchive ??= this.resolve(this.archive)),
      this.realPath(this.root),
      this.realPath(folder),
    ]);
    if (real === archive || posix.join(this.directory, folder.path) === this.archive) return true;
    if (isWithin(real, archive)) return !isWithin(root, archive) || !isWithin(real, root);
    // Windows and macOS find the archive under a name in another letter case or Unicode form.
    const loosely = (path: string) => path.normalize().toLowerCase();
    if (!folder.parent || loosely(real) !== loosely(archive)) return false;
    const exact = posix.basename(archive);
    const hasExactTwin = exact !== posix.basename(real) && folder.parent.entries?.some(({ name }) => name === exact);
    return !hasExactTwin && (await this.session.stat(this.archive)) !== undefined;
  }

  /** Whether a link leads back to a parent. If the server resolves no links, only `repeatsAncestor` finds the loop. */
  async leadsBack(folder: Folder): Promise<boolean> {
    if (!folder.isLink) return false;
    const target = await this.realPath(folder);
    const passed: Folder[] = [];
    for (let above = folder.parent; above; above = above.parent) {
      if (isWithin(await this.realPath(above), target)) {
        const root = await this.realPath(this.root);
        for (const link of passed) {
          const to = posix.relative(root, await this.realPath(link));
          if (to !== link.path) this.detours.push({ from: link.path, to });
        }
        return true;
      }
      if (above.isLink) passed.push(above);
    }
    return false;
  }

  /** For a folder that has been listed. */
  repeatsAncestor({ isLink, parent, entries }: Folder): boolean {
    if (!isLink) return false;
    const listed = describe(entries);
    for (let above = parent; above; above = above.parent) if (describe(above.entries) === listed) return true;
    return false;
  }

  private realPath(folder: Folder): Promise<string> {
    const { path, parent, isLink } = folder;
    const real =
      this.realPaths.get(folder) ??
      (parent && !isLink
        ? this.realPath(parent).then((above) => joinRemote(above, posix.basename(path)))
        : this.resolve(parent ? joinRemote(this.directory, path) : this.directory));
    this.realPaths.set(folder, real);
    return real;
  }

  private async resolve(path: string): Promise<string> {
    return posix.normalize((await this.session.realPath(path)) ?? path).replace(/(?<=.)\/$/, '');
  }
}

const describe = (entries: RemoteEntry[] = []): string =>
  entries
    .map(({ name, size, modifiedMs }) => `${name}/${size}/${modifiedMs}`)
    .sort()
    .join('/');
