import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import lockfile from 'proper-lockfile';
import which from 'which';
import { QuaysideError } from '../../domain/failures.js';

const POLL_MS = 25;
const LOCK_TIMEOUT_MS = 15 * 60_000;

/** Pinned, because Temporal's development server never migrates its database file. */
const SERVER_PACKAGES = {
  temporal: 'temporalio-cli=1.7.0',
  minio: 'minio-server=2025.01.20.14.49.07',
  rclone: 'rclone=1.73.3',
};

/** Runs `work` while no other process holds the lock on `path`. A killed holder's lock lapses after 10 s. */
export async function withLock<T>(path: string, work: () => Promise<T>): Promise<T> {
  const release = await lockfile.lock(path, {
    realpath: false,
    stale: 10_000,
    retries: { forever: true, retries: 1, minTimeout: POLL_MS, maxTimeout: POLL_MS, maxRetryTime: LOCK_TIMEOUT_MS },
  });
  try {
    return await work();
  } finally {
    await release();
  }
}

export const findServer = (name: keyof typeof SERVER_PACKAGES): Promise<string> =>
  findProgram(name, SERVER_PACKAGES[name]);

/** The program's path: from `PATH`, or else from a conda-forge package, installed once into the user's cache. */
export async function findProgram(name: string, condaPackage: string): Promise<string> {
  return onPath(name) ?? join(await installPackage(condaPackage), 'bin', name);
}

/** Resolves to the folder that the package is installed in. */
export async function installPackage(condaPackage: string): Promise<string> {
  const cache = process.env.XDG_CACHE_HOME || join(homedir(), '.cache');
  const folder = join(cache, 'quayside', condaPackage.replace('=', '-'));
  const prefix = join(folder, 'envs', 'program');
  const finished = join(folder, 'installed');
  if (existsSync(finished)) return prefix;
  await mkdir(dirname(folder), { recursive: true });
  await withLock(folder, async () => {
    if (existsSync(finished)) return;
    const [installer, args] = installCommand(condaPackage, prefix);
    process.stderr.write(`Installing ${condaPackage} from conda-forge into ${folder}\n`);
    await rm(folder, { recursive: true, force: true });
    await promisify(execFile)(installer, args, { env: { ...process.env, PIXI_HOME: folder }, maxBuffer: Infinity });
    await writeFile(finished, '');
  });
  return prefix;
}

function installCommand(condaPackage: string, prefix: string): [string, string[]] {
  const conda = onPath('micromamba') ?? onPath('mamba') ?? onPath('conda');
  if (conda)
    return [conda, ['create', '-y', '-q', '-p', prefix, '--override-channels', '-c', 'conda-forge', condaPackage]];
  const pixi = onPath('pixi');
  if (pixi) return [pixi, ['global', 'install', '--environment', 'program', '--channel', 'conda-forge', condaPackage]];
  throw new QuaysideError(
    'BadConfiguration',
    `${condaPackage} is needed and not installed. Put it on PATH; or install micromamba, mamba, conda or pixi, and ` +
      'Quayside fetches it from conda-forge; or run the servers with `docker compose up`; or point TEMPORAL_ADDRESS ' +
      'and MINIO_ENDPOINT at servers of your own.',
  );
}

const onPath = (name: string): string | null => which.sync(name, { nothrow: true });
