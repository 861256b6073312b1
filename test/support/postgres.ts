import { execFile, spawn, type ChildProcess } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { chmodSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import pg from 'pg';
import { freePort, LOOPBACK } from '../../worker/local/ports.js';
import { installPackage } from '../../worker/local/programs.js';
import { until } from './wait.js';

const run = promisify(execFile);
const PACKAGE = 'postgresql=18.6';

/** PostgreSQL refuses to run as root, and no other user can read root's own cache. */
function installForEveryone(): Promise<string> {
  const { env } = process;
  const ownCache = env.XDG_CACHE_HOME;
  env.XDG_CACHE_HOME = '/var/cache';
  const installing = installPackage(PACKAGE);
  if (ownCache === undefined) delete env.XDG_CACHE_HOME;
  else env.XDG_CACHE_HOME = ownCache;
  return installing;
}

/** A real PostgreSQL of its own, on a free loopback port. */
export class Postgres {
  readonly password = randomBytes(12).toString('hex');
  private server: ChildProcess | undefined;

  private constructor(
    private readonly folder: string,
    private readonly prefix: string,
    private readonly user: { uid?: number; gid?: number },
    readonly port: number,
  ) {}

  static async start(): Promise<Postgres> {
    const isRoot = process.getuid?.() === 0;
    const prefix = await (isRoot ? installForEveryone() : installPackage(PACKAGE));
    const folder = mkdtempSync(join(tmpdir(), 'quayside-postgres-'));
    const user: { uid?: number; gid?: number } = {};
    if (isRoot) {
      const idOf = async (flag: string) => Number((await run('id', [flag, 'nobody'])).stdout);
      Object.assign(user, { uid: await idOf('-u'), gid: await idOf('-g') });
      chmodSync(folder, 0o1777);
    }
    const postgres = new Postgres(folder, prefix, user, await freePort());
    process.on('exit', () => postgres.server?.kill('SIGQUIT'));
    writeFileSync(join(folder, 'password'), postgres.password);
    const options = [
      '-D',
      'data',
      '-U',
      'quayside',
      '-A',
      'scram-sha-256',
      '--pwfile=password',
      '-E',
      'UTF8',
      '--no-locale',
      '--no-sync',
    ];
    await run(postgres.program('initdb'), options, { ...user, cwd: folder });
    await postgres.resume();
    return postgres;
  }

  get url(): string {
    return `postgres://quayside:${this.password}@${LOOPBACK}:${this.port}/postgres`;
  }

  program(name: string): string {
    return join(this.prefix, 'bin', name);
  }

  async query<Row extends pg.QueryResultRow>(statement: string): Promise<Row[]> {
    const client = new pg.Client(this.url);
    await client.connect();
    try {
      return (await client.query<Row>(statement)).rows;
    } finally {
      await client.end();
    }
  }

  /** After `pause`, it comes back on the same port with the same data. */
  async resume(): Promise<void> {
    const options = ['-D', 'data', '-p', String(this.port), '-h', LOOPBACK, '-k', ''];
    this.server = spawn(this.program('postgres'), options, { ...this.user, cwd: this.folder, stdio: 'ignore' });
    await until('PostgreSQL answers', () => this.query('SELECT 1').catch(() => undefined));
  }

  async pause(): Promise<void> {
    const { server } = this;
    this.server = undefined;
    if (server?.kill('SIGINT')) await once(server, 'exit');
  }

  async stop(): Promise<void> {
    await this.pause();
    rmSync(this.folder, { recursive: true, force: true });
  }
}
