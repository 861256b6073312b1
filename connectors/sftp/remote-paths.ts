import { randomUUID } from 'node:crypto';
import { posix } from 'node:path';
import pLimit, { type LimitFunction } from 'p-limit';
import { QuaysideError } from '../../domain/failures.js';
import type { RemoteAttributes, RemoteEntry } from '../contracts/place.js';
import { replaceFile } from '../replace-file.js';
import type { Tuning } from './transfer/tuning.js';
import { explainRefusal, ignoreRefusal, isRefusal, STATUS, type Attributes } from './wire/protocol.js';
import { POSIX_RENAME, type ListedName, type SftpChannel } from './wire/sftp-channel.js';

const MAX_NAMES = 1_000_000;
const NAMES_PER_REPLY = 100;
const FIRST_IN_FLIGHT = 16;

/** The operations on paths. Servers report errors in different ways, so an unclear error is checked with a `stat`. */
export class RemotePaths {
  private readonly limit: LimitFunction;
  private invents: Promise<boolean> | undefined;

  constructor(
    private readonly channel: SftpChannel,
    private readonly tuning: Tuning,
  ) {
    this.limit = pLimit(tuning.filesPerChannel);
  }

  async list(directory: string): Promise<RemoteEntry[] | undefined> {
    const names = await this.inTurn(`list ${directory}`, async () => {
      try {
        const found = await this.namesIn(directory);
        return found.length === 0 && (await this.isMissingFolder(directory)) ? undefined : found;
      } catch (error) {
        if (isRefusal(error, STATUS.noSuchFile)) return undefined;
        if (!isRefusal(error) || error.status === STATUS.permissionDenied) throw error;
        if ((await this.look(directory))?.kind !== 'directory') return undefined;
        throw explainRefusal(error, `list ${directory}`, { midway: true });
      }
    });
    if (!names) return undefined;
    const unclear = names.filter(({ kind }) => kind === 'link' || kind === undefined);
    await Promise.all(unclear.map((entry) => this.limit(() => this.follow(directory, entry))));
    return names as RemoteEntry[];
  }

  stat(path: string): Promise<RemoteAttributes | undefined> {
    return this.inTurn(`look at ${path}`, () => this.look(path));
  }

  /** An object store has no folders. MinIO's server therefore calls every missing name one, even a random name. */
  reportsMissingAsFolder(within: string): Promise<boolean> {
    // OpenSSH serves a file system, and at the top of an object store stand real buckets.
    if (this.tuning.inOrder || isTop(within)) return Promise.resolve(false);
    return (this.invents ??= this.channel
      .stat(`${posix.join(within, '.quayside-')}${randomUUID()}`)
      .then(({ kind }) => kind === 'directory', ignoreRefusal)
      .then(Boolean));
  }

  realPath(path: string): Promise<string | undefined> {
    return this.limit(() => this.channel.realPath(path || '.').catch(ignoreRefusal));
  }

  rename(from: string, to: string, overwrite: boolean): Promise<void> {
    return this.inTurn(`rename ${from} to ${to}`, async () => {
      if (overwrite && this.channel.extensions.has(POSIX_RENAME)) return this.channel.renameOver(from, to);
      try {
        await this.channel.rename(from, to);
      } catch (error) {
        if (!overwrite || !isRefusal(error) || !(await this.look(from)) || (await this.look(to))?.kind !== 'file')
          throw error;
        await replaceFile(this.channel, from, to, ignoreRefusal);
      }
    });
  }

  remove(path: string): Promise<void> {
    return this.inTurn(`remove ${path}`, async () => {
      try {
        await this.channel.remove(path);
      } catch (error) {
        if (!isRefusal(error) || (error.status !== STATUS.noSuchFile && (await this.look(path)))) throw error;
      }
    });
  }

  makeDirectories(path: string): Promise<void> {
    return this.inTurn(`create the folder ${path}`, () => this.ensureDirectory(path.replace(/(?<=.)\/+$/, '')));
  }

  private async ensureDirectory(path: string): Promise<void> {
    const parent = posix.dirname(path);
    const exists = async (): Promise<boolean> => {
      const found = await this.channel.stat(path).catch(ignoreRefusal);
      return found !== undefined && (found.kind ?? 'directory') === 'directory';
    };
    if (path === '' || parent === path || (await exists())) return;
    // A parent that we may neither see nor create can still be there.
    await this.ensureDirectory(parent).catch(ignoreRefusal);
    try {
      await this.channel.makeDirectory(path);
    } catch (error) {
      if (!(await exists())) throw error;
    }
  }

  private async follow(directory: string, entry: ListedName): Promise<void> {
    const target = await this.channel.stat(`${directory || '.'}/${entry.name}`).catch(ignoreRefusal);
    if (entry.kind === 'link') entry.isLink = true;
    if (target) Object.assign(entry, settled(target));
    else entry.kind = entry.kind === 'link' ? 'other' : 'file';
  }

  private async look(path: string): Promise<RemoteAttributes | undefined> {
    try {
      const found = settled(await this.channel.stat(path || '.'));
      if (found.kind !== 'directory' || !(await this.reportsMissingAsFolder(path))) return found;
      // An object store makes up a folder's time. An empty folder there counts as missing, because a file can take its
      // name.
      return (await this.namesIn(path)).length > 0 ? { ...found, modifiedMs: undefined } : undefined;
    } catch (error) {
      if (isRefusal(error, STATUS.noSuchFile)) return undefined;
      if (isRefusal(error, STATUS.failure) && /no such|not found|not exist/i.test(error.message)) return undefined;
      throw error;
    }
  }

  private namesIn(directory: string): Promise<ListedName[]> {
    return listDirectory(this.channel, directory || '.', this.tuning.listingsInFlight);
  }

  /** For a folder whose listing is empty. It exists only if its parent's listing has it. */
  private async isMissingFolder(directory: string): Promise<boolean> {
    if (!(await this.reportsMissingAsFolder(directory))) return false;
    const { dir, base } = posix.parse(posix.normalize(directory));
    const siblings = await this.namesIn(dir).catch(ignoreRefusal);
    return siblings?.every(({ name }) => name !== base) ?? false;
  }

  private inTurn<T>(action: string, work: () => Promise<T>): Promise<T> {
    return this.limit(work).catch((error: unknown) => Promise.reject(explainRefusal(error, action)));
  }
}

const isTop = (path: string): boolean => ['/', '.', './'].includes(posix.normalize(path));

const settled = ({ kind = 'file', size, modifiedMs }: Attributes): RemoteAttributes => ({
  kind: kind === 'link' ? 'other' : kind,
  size,
  modifiedMs,
});

/** Every name in a directory but `.` and `..`. A reply holds about a hundred, so several are asked for at once. */
async function listDirectory(channel: SftpChannel, path: string, maxInFlight: number): Promise<ListedName[]> {
  const handle = await channel.openDirectory(path);
  const names: ListedName[] = [];
  const asked: Promise<ListedName[] | undefined>[] = [];
  try {
    for (let inFlight = FIRST_IN_FLIGHT, seen = 0; seen <= MAX_NAMES; inFlight += 4) {
      while (asked.length < Math.min(inFlight, maxInFlight)) {
        const reply = channel.readDirectory(handle);
        reply.catch(() => {});
        asked.push(reply);
      }
      const batch = await asked.shift();
      if (!batch) return names;
      // An empty reply counts too, or a server could send them for ever.
      seen += batch.length || NAMES_PER_REPLY;
      for (const entry of batch) if (entry.name !== '.' && entry.name !== '..') names.push(entry);
    }
    throw new QuaysideError(
      'Unsupported',
      `The listing of ${path} does not end, or has more than ${MAX_NAMES} names. Move the old files elsewhere.`,
    );
  } finally {
    channel.close(handle).catch(() => {});
  }
}
