import { posix } from 'node:path';
import pLimit from 'p-limit';
import { ignoreFileRefused, QuaysideError } from '../../domain/failures.js';
import { joinRemote, readablePath } from '../../domain/remote-paths.js';
import type { RemoteEntry } from '../contracts/place.js';
import { refusal } from './control.js';
import { BATCH, type LinePool } from './line-pool.js';
import { parseTime, readDirectory, type ListedName } from './listing.js';
import { canBeSent, type RemotePaths } from './remote-paths.js';

const BATCHES_AT_ONCE = 8;
const MOST_LINKS_IN_A_ROW = 8;

/** Lists directories, and asks for what a listing leaves out: exact times, and where the links lead. */
export class Directories {
  private readonly linksOut = new Set<string>();
  private hasTrueTimes: Promise<boolean> | undefined;

  /** No link may lead out of `root`, the source's directory. */
  constructor(
    private readonly pool: LinePool,
    private readonly paths: RemotePaths,
    private readonly root: string | undefined,
  ) {}

  async list(path: string): Promise<RemoteEntry[] | undefined> {
    const directory = this.reachable(path);
    const names = await this.namesIn(directory, this.pool.server.hasMlsd);
    if (!names) return undefined;
    await Promise.all([this.addTimes(directory, names), this.findLinksOut(directory, names)]);
    const unclear = names.filter(({ kind }) => kind === 'link' || kind === 'unsure');
    const resolved = new Map(
      await pLimit(BATCH).map(unclear, async (listed) => [listed, await this.resolve(directory, listed)] as const),
    );
    return names.map((listed) => resolved.get(listed) ?? entryOf(listed));
  }

  /** The path to send, unless a listing showed that it leads out of the source's directory. */
  reachable(path: string): string {
    const whole = this.paths.absolute(path);
    if (!this.linksOut.has(whole)) return whole;
    throw new QuaysideError(
      'FileRefused',
      `${readablePath(path)} is a link that leads outside ${this.root}. Exclude it, or set directory to a folder that holds its target.`,
    );
  }

  private async namesIn(directory: string, asMlsd: boolean): Promise<ListedName[] | undefined> {
    const found = await this.pool.run((line) => readDirectory(line, directory, asMlsd));
    if (Array.isArray(found)) return found;
    if (found.code < 500 && !/no such|not (found|exist)/i.test(found.message))
      throw new QuaysideError('NetworkError', refusal(`list ${directory}`, found).message);
    // Only the parent's listing tells a forbidden folder from a missing one.
    const { dir, base } = posix.parse(directory);
    const siblings = base ? await this.namesIn(dir, asMlsd).catch(ignoreFileRefused) : undefined;
    if (base && !siblings?.some(({ name, kind }) => name === base && kind === 'directory')) return undefined;
    throw refusal(`list ${directory}`, found);
  }

  /**
   * LIST gives a time to the minute or the day, in an unknown zone. A time from MLSD must be the one that MDTM gives after
   * the download, and some servers use another zone for each.
   */
  private async addTimes(directory: string, names: ListedName[]): Promise<void> {
    let files = names.filter(({ kind, name }) => kind === 'file' && isPlainName(name));
    const sample = files.find(({ modifiedMs }) => modifiedMs);
    if (sample && (await (this.hasTrueTimes ??= this.agreesWithMdtm(directory, sample))))
      files = files.filter(({ modifiedMs }) => !modifiedMs);
    const starts = Array.from({ length: Math.ceil(files.length / BATCH) }, (_, index) => index * BATCH);
    this.pool.grow(Math.ceil(starts.length / BATCHES_AT_ONCE));
    await pLimit(BATCHES_AT_ONCE).map(starts, async (start) => {
      const batch = files.slice(start, start + BATCH);
      const replies = await this.pool.ask(batch.map(({ name }) => `MDTM ${joinRemote(directory, name)}`));
      for (const [index, file] of batch.entries()) file.modifiedMs = parseTime(replies[index]!);
    });
  }

  private async agreesWithMdtm(directory: string, { name, modifiedMs }: ListedName): Promise<boolean> {
    const [reply] = await this.pool.ask([`MDTM ${joinRemote(directory, name)}`]);
    return (parseTime(reply!) ?? modifiedMs) === modifiedMs;
  }

  private async resolve(directory: string, { name, kind }: ListedName): Promise<RemoteEntry> {
    const link = kind === 'link' && { isLink: true as const };
    // A name that cannot be asked about counts as a file, so that it is reported.
    const unknown = { size: undefined, modifiedMs: undefined };
    const found = isPlainName(name)
      ? await this.paths.stat(joinRemote(directory, name)).catch(ignoreFileRefused)
      : { ...unknown, kind: 'file' as const };
    return { name, ...(found ?? { ...unknown, kind: 'other' }), ...link };
  }

  private async findLinksOut(directory: string, names: ListedName[]): Promise<void> {
    const links = names.filter(({ kind }) => kind === 'link');
    if (links.length === 0 || this.root === undefined) return;
    const [root, here, described] = await Promise.all([
      this.paths.realPath(this.root),
      this.paths.realPath(directory),
      // ProFTPD's MLSD does not say where a link leads.
      links.every(({ target }) => target) ? Promise.resolve(links) : this.namesIn(directory, false),
    ]);
    if (!root || !here) return;
    const targets = new Map(described?.map(({ name, target }) => [name, target]));
    await pLimit(BATCH).map(links, async ({ name }) => {
      const link = joinRemote(directory, name);
      const path = (await this.paths.realPath(link)) ?? (await this.fileBehind(name, here, targets));
      if (!`${path}/`.startsWith(joinRemote(root, ''))) this.linksOut.add(link);
    });
  }

  /** A server tells the real path only of a folder. */
  private async fileBehind(link: string, here: string, targets: Map<string, string | undefined>): Promise<string> {
    let path = joinRemote(here, link);
    for (let hops = 0; hops < MOST_LINKS_IN_A_ROW && posix.dirname(path) === here; hops++)
      path = posix.resolve(here, targets.get(posix.basename(path)) ?? path);
    const { dir, base } = posix.parse(path);
    return posix.join((await this.paths.realPath(dir)) ?? dir, base);
  }
}

const isPlainName = (name: string): boolean => canBeSent(name) && !name.includes('/');

const entryOf = ({ name, kind, size, modifiedMs }: ListedName) => ({ name, kind, size, modifiedMs }) as RemoteEntry;
