import { lstatSync, readdirSync, readlinkSync, statSync, type BigIntStats } from 'node:fs';
import { basename, dirname, isAbsolute, join, resolve } from 'node:path';
import { QuaysideError } from '../../domain/failures.js';
import { isWithin, readablePath } from '../../domain/remote-paths.js';
import { bytesOfName } from '../raw-names.js';
import { ignoring, MISSING, pathOfBytes, realPathOf, UNREACHABLE, withPin, type Pin } from './pin.js';

/** Where one session may go. Every path is absolute. */
export interface Bounds {
  directory: string;
  /** The folder of `after.move`. It may lie outside the directory, and may not exist yet. */
  archive?: string;
  /** Quayside's own folders, by the variable that names each. */
  offLimits: { QUAYSIDE_HOME: string; INPUTS_DIR?: string };
}

/** As many as Linux follows. */
const MOST_LINKS = 40;

const statOf = (path: string) => ignoring(UNREACHABLE, () => statSync(bytesOfName(path), { bigint: true }));
const identityOf = (stats: BigIntStats | undefined) => stats && `${stats.dev}/${stats.ino}`;

/** Keeps a session inside its directory and out of Quayside's own folders, whatever a partner does in that directory. */
export class Fence {
  private readonly realDirectory: string;
  private readonly identity: string | undefined;
  /** Only an archive that lies outside the directory. */
  private readonly archive: { path: string; real: string } | undefined;
  private readonly own: { variable: string; real: string; identity: string | undefined }[];

  constructor(private readonly bounds: Bounds) {
    const { directory, archive, offLimits } = bounds;
    this.own = Object.entries(offLimits).map(([variable, path]) => ({
      variable,
      real: ignoring(UNREACHABLE, () => realPathOf(path)) ?? path,
      identity: identityOf(statOf(path)),
    }));
    this.realDirectory = this.resolveSetting('directory', directory);
    if (archive && !isWithin(archive, directory))
      this.archive = { path: archive, real: this.resolveSetting('after.move', archive) };
    this.identity = identityOf(statOf(`${directory}/`));
    if (!this.identity) {
      const message = `There is no folder ${directory} on this machine. Check directory, and that its disk is mounted.`;
      throw new QuaysideError('DirectoryNotFound', message);
    }
  }

  /** After an unmount, every file would look as if it had been taken, and new files would go to the local disk. */
  requireDirectory(): void {
    const { directory } = this.bounds;
    if (identityOf(statOf(`${directory}/`)) !== this.identity)
      throw new QuaysideError('NetworkError', `${directory} was unmounted or replaced while Quayside used it.`);
  }

  absolute(path: string): string {
    return resolve(this.bounds.directory, path);
  }

  /** Pins what `path` leads to, if that is allowed. */
  enter<T>(path: string, use: (pin: Pin) => T): T {
    return withPin(path, (pin) => {
      this.require(path, pin.real);
      return use(pin);
    });
  }

  /** Pins the folder that holds `path`. `use` gets a way to the name itself, and must not follow it if it is a link. */
  atName<T>(path: string, use: (name: Buffer, folder: Pin) => T): T {
    return withPin(`${dirname(path)}/`, (folder) => {
      this.require(path, join(folder.real, basename(path)));
      return use(bytesOfName(`${folder.handle}/${basename(path)}`), folder);
    });
  }

  /** Why `path` may not be used, if it leads to `real`. */
  faultOf(path: string, real: string): string | undefined {
    const variable = this.variableAround(real);
    if (variable) return `leads into ${variable}`;
    const { archive, bounds } = this;
    const isOnWayToArchive = archive && (isWithin(path, archive.path) || isWithin(archive.path, path));
    if (!isOnWayToArchive || isWithin(path, bounds.directory))
      return isWithin(real, this.realDirectory) ? undefined : `leads outside ${bounds.directory}`;
    return isWithin(real, archive.real) || isWithin(archive.real, real) ? undefined : `leads outside ${archive.path}`;
  }

  /** A hard link shows no path. The files at the top of the home hold the keys, so those are compared one by one. */
  requireNoSecret(path: string, stats: BigIntStats): void {
    if (stats.nlink < 2n) return;
    const home = this.bounds.offLimits.QUAYSIDE_HOME;
    const names = ignoring(UNREACHABLE, () => readdirSync(home)) ?? [];
    if (names.some((name) => identityOf(statOf(join(home, name))) === identityOf(stats)))
      throw refusal(path, 'leads into QUAYSIDE_HOME');
  }

  /** Compares identities too, because a bind mount or another letter case gives a folder a second real path. */
  variableAround(real: string): string | undefined {
    const identities = new Set<string | undefined>();
    // The directory and the folders above it were checked when the session began.
    for (let path = real; path !== this.realDirectory && path !== dirname(path); path = dirname(path))
      identities.add(identityOf(statOf(path)));
    return this.own.find((own) => isWithin(real, own.real) || (own.identity && identities.has(own.identity)))?.variable;
  }

  private require(path: string, real: string): void {
    const fault = this.faultOf(path, real);
    if (fault) throw refusal(path, fault);
  }

  private resolveSetting(setting: string, path: string): string {
    const real = resolveTrusted(setting, path);
    const variable = this.variableAround(real);
    if (!variable) return real;
    throw new QuaysideError('BadConfiguration', `${setting}: ${path} is in ${variable}. Name a folder outside it.`);
  }
}

const refusal = (path: string, fault: string): QuaysideError =>
  new QuaysideError('FileRefused', `${readablePath(path)} ${fault}, so Quayside does not use it.`);

/**
 * The real path of a folder that the settings name, whether or not it exists. A partner who can write above that folder
 * could replace it with a link, so only the links of root and of this user are followed.
 */
function resolveTrusted(setting: string, path: string): string {
  const names = path.split('/');
  let real = '/';
  for (let links = 0; names.length > 0;) {
    const next = join(real, names.shift()!);
    const stats = ignoring(MISSING, () => lstatSync(bytesOfName(next)));
    if (!stats?.isSymbolicLink()) {
      real = next;
      continue;
    }
    if (++links > MOST_LINKS || ![0, process.getuid?.()].includes(stats.uid)) {
      const fault = links > MOST_LINKS ? 'a loop of links' : 'a link that another user made';
      throw new QuaysideError('BadConfiguration', `${setting}: ${next} is ${fault}. Name the real folder instead.`);
    }
    const target = pathOfBytes(readlinkSync(bytesOfName(next), 'buffer'));
    if (isAbsolute(target)) real = '/';
    names.unshift(...target.split('/'));
  }
  return real;
}
