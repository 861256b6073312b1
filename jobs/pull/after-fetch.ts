import { createHash } from 'node:crypto';
import { rm } from 'node:fs/promises';
import { posix } from 'node:path';
import pLimit from 'p-limit';
import type {
  ConditionalWrites,
  FileSelection,
  PlaceSession,
  RemoteAttributes,
} from '../../connectors/contracts/place.js';
import { failureOf, ignoreFileRefused, isFailure, QuaysideError } from '../../domain/failures.js';
import { timestampOf } from '../../domain/layout.js';
import type { LeftBecause } from '../../domain/pull-run.js';
import { claimedPath, joinRemote, unclaimedPath } from '../../domain/remote-paths.js';
import { isProvablySameFile, type ListedFile } from './choose-files.js';
import { archiveOf } from './list-source.js';
import type { LocalCopies } from './local-copies.js';
import { StagedFile } from './staged-file.js';

const MOST_NAMES_TRIED = 100;

export interface RemovalConditions {
  /** The hash of the bytes that were fetched. */
  sha256?: string;
  /** The file's own time must lie this far back, on the worker's clock and on the server's. */
  minAgeMs?: number;
  looksCut?: boolean;
}

/** SFTP cannot ask the server's time, but a rename sets the folder's time. Without a rename, that is a lower bound. */
interface ClockReading {
  folderMs: number | undefined;
  readMs: number;
  isAfterRename: boolean;
}

/**
 * Deletes or moves remote files, as `after` says. Where there is no conditional delete, a file is first claimed: it is
 * renamed to a hidden name, where no upload can replace it, and looked at again. If a crash leaves it there, the next
 * listing shows it under its own name.
 */
export class AfterFetch {
  private readonly archive: string | undefined;
  private readonly folders = new Map<string, Promise<void>>();
  private clock: Promise<ClockReading> | undefined;
  private renamesByCopying = false;
  /** Each copy holds a local file open. */
  private readonly copying = pLimit(4);

  constructor(
    private readonly session: PlaceSession,
    selection: FileSelection,
    private readonly directory: string,
    private readonly copies: LocalCopies,
  ) {
    this.archive = archiveOf(selection, directory);
  }

  /** Call it only for a file that is safe in the bucket. Resolves to the reason, if the file has to stay. */
  async clear(file: ListedFile, conditions: RemovalConditions = {}): Promise<LeftBecause | undefined> {
    const path = joinRemote(this.directory, file.remotePath ?? file.path);
    const { conditional } = this.session;
    try {
      return await (conditional
        ? this.clearIfSame(conditional, file, path)
        : this.claimAndClear(file, conditions, path));
    } catch (error) {
      if (!isFailure(error, 'FileRefused')) throw error;
      throw new QuaysideError(
        'FileRefused',
        `it was fetched, but cannot be ${this.archive ? 'moved' : 'deleted'}: ${failureOf(error).message}`,
      );
    }
  }

  /** A copy stays even if the original then does: it holds the version that was fetched. */
  private async clearIfSame(
    conditional: ConditionalWrites,
    file: ListedFile,
    path: string,
  ): Promise<LeftBecause | undefined> {
    const listed = { ...file, kind: 'file' } as const;
    // An earlier attempt may have made the copy, and failed to delete the original.
    const isItsCopy = ({ tag, size, modifiedMs = 0 }: RemoteAttributes) =>
      tag !== undefined && tag === file.tag && size === file.size && modifiedMs >= (file.modifiedMs ?? Infinity);
    const target = await this.freeTarget(file, isItsCopy);
    if (target && !(await conditional.copy(path, listed, target))) return (await this.session.stat(path)) && 'changed';
    return (await conditional.remove(path, listed)) ? undefined : 'changed';
  }

  private async claimAndClear(
    file: ListedFile,
    conditions: RemovalConditions,
    listedPath: string,
  ): Promise<LeftBecause | undefined> {
    const ownPath = unclaimedPath(listedPath);
    let path = listedPath;
    try {
      const [found, target] = await Promise.all([this.session.stat(path), this.freeTarget(file)]);
      if (!found) return undefined;
      let reason = isProvablySameFile(file, found) ? await this.reasonToLeave(file, conditions) : 'changed';
      if (!reason) {
        const claim = claimedPath(ownPath);
        // Whatever the refusal, it may be for renames alone. A lost connection fails the next request too.
        path = await this.session.rename(listedPath, claim).then(
          () => claim,
          () => listedPath,
        );
        reason = await this.lookAgain(file, conditions, path, path === claim);
      }
      if (reason) await this.restoreName(path, ownPath);
      else if (!target) await this.session.remove(path);
      else if (path !== listedPath) await this.session.rename(path, target);
      else reason = await this.moveUnclaimed(file, path, target);
      return reason;
    } catch (error) {
      if (isFailure(error, 'FileRefused')) await this.restoreName(path, ownPath);
      throw error;
    }
  }

  /** A server that refused the claim may be unable to rename at all, as MinIO's is. The file is then copied and deleted. */
  private async moveUnclaimed(file: ListedFile, path: string, target: string): Promise<LeftBecause | undefined> {
    const { session } = this;
    if (await session.rename(path, target).then(() => true, ignoreFileRefused)) return undefined;
    try {
      const size = await this.copying(() => this.copy(file, path, target));
      const [original, copy] = await Promise.all([session.stat(path), session.stat(target)]);
      if (copy?.size !== size) throw new QuaysideError('FileRefused', `its copy at ${target} is not whole.`);
      if (original && !isProvablySameFile(file, original)) return await session.remove(target).then(() => 'changed');
      await session.remove(path);
      return undefined;
    } catch (error) {
      // The copy may go only while the original is known to be there.
      if (await session.stat(path)) await session.remove(target).catch(ignoreFileRefused);
      throw error;
    }
  }

  /** Copies through the local disk, because a server may allow only one open file. Resolves to the size. */
  private async copy(file: ListedFile, path: string, target: string): Promise<number> {
    const staged = await StagedFile.create(this.copies.temporaryPath());
    try {
      await staged.fill(() => this.session.download(path, { ...file, kind: 'file' }, (chunks) => staged.write(chunks)));
      await this.session.upload(target, staged.buffer ?? staged.bytes(0, staged.size));
      return staged.size;
    } finally {
      await staged.close();
      await rm(staged.path);
    }
  }

  private async reasonToLeave(
    { modifiedMs = 0 }: ListedFile,
    { minAgeMs, looksCut }: RemovalConditions,
  ): Promise<LeftBecause | undefined> {
    if (looksCut) return 'cut';
    if (!minAgeMs) return undefined;
    const behindMs = this.clock ? serverBehindMs(await this.clock, modifiedMs) : 0;
    return Date.now() - behindMs - modifiedMs < minAgeMs ? 'recent' : undefined;
  }

  private async lookAgain(file: ListedFile, conditions: RemovalConditions, path: string, isClaimed: boolean) {
    if (conditions.minAgeMs) this.clock ??= this.readClock(posix.dirname(path), isClaimed);
    const [found, reason] = await Promise.all([this.session.stat(path), this.reasonToLeave(file, conditions)]);
    if (!found) return isClaimed ? 'changed' : undefined;
    if (isProvablySameFile(file, found)) return reason;
    return isClaimed && found.size === file.size && (await this.isCopy(path, found, conditions)) ? reason : 'changed';
  }

  /**
   * A gateway to an object store renames by copying, which gives the file a new time. Only the content tells that from
   * a replacement. A done-file has no content, so it is judged by what the earlier files showed.
   */
  private async isCopy(path: string, found: RemoteAttributes, { sha256 }: RemovalConditions): Promise<boolean> {
    if (!sha256) return this.renamesByCopying;
    const hash = createHash('sha256');
    await this.session.download(path, found, (chunks) => chunks.forEach((chunk) => hash.update(chunk)));
    const isSame = hash.digest('hex') === sha256;
    this.renamesByCopying ||= isSame;
    return isSame;
  }

  private async readClock(folder: string, isAfterRename: boolean): Promise<ClockReading> {
    const found = await this.session.stat(folder).catch(ignoreFileRefused);
    return { folderMs: found?.modifiedMs, readMs: Date.now(), isAfterRename };
  }

  /** If its name has been taken meanwhile, the file keeps the hidden one, and the next run fetches it from there. */
  private async restoreName(path: string, ownPath: string): Promise<void> {
    if (path !== ownPath && !(await this.session.stat(ownPath)))
      await this.session.rename(path, ownPath).catch(ignoreFileRefused);
  }

  /** An archived file is never replaced: a second one of the name gets the time added. Resolves to nothing if no copy is due. */
  private async freeTarget(
    { path, remotePath = path }: ListedFile,
    isItsCopy?: (found: RemoteAttributes) => boolean,
  ): Promise<string | undefined> {
    if (!this.archive) return undefined;
    let target = joinRemote(this.archive, unclaimedPath(remotePath));
    const { dir, name, ext } = posix.parse(target);
    if (!this.folders.has(dir)) this.folders.set(dir, this.session.makeDirectories(dir));
    await this.folders.get(dir);
    for (let tries = 0, nowMs = Date.now(); tries < MOST_NAMES_TRIED; tries++, nowMs += 1_000) {
      const found = await this.session.stat(target);
      if (!found) return target;
      if (isItsCopy?.(found)) return undefined;
      target = posix.join(dir, `${name}-${timestampOf(nowMs).replace(/[-:]/g, '')}${ext}`);
    }
    const advice = 'Name another folder in after.move, or set after: delete.';
    throw new QuaysideError(
      'FileRefused',
      `the server says that ${MOST_NAMES_TRIED} names in ${dir} are all taken. ${advice}`,
    );
  }
}

/** Where folders have no time, or a rename leaves it before the file's, the worker's clock has to do. */
function serverBehindMs({ folderMs, readMs, isAfterRename }: ClockReading, fileMs: number): number {
  return !folderMs || (isAfterRename && folderMs < fileMs) ? 0 : Math.max(0, readMs - folderMs);
}
