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
  private server: ChildProcess | undefined;

  private constructor(
    private readonly folder: string,
    private readonly prefix: string,
    private readonly user: { uid?: number; gid?: number },
    readonly port: number,
    readonly password = randomBytes(12).toString('hex'),
  ) {
    process.on('exit', () => this.server?.kill('SIGQUIT'));
  }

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

  /** A connection that stays open, for a transaction. End it with `end`. */
  async connect(): Promise<pg.Client> {
    const client = new pg.Client(this.url).on('error', () => {});
    await client.connect();
    return client;
  }

  async query<Row extends pg.QueryResultRow>(statement: string): Promise<Row[]> {
    const client = await this.connect();
    try {
      return (await client.query<Row>(statement)).rows;
    } finally {
      await client.end();
    }
  }

  /** A streaming replica of this server. Stop it before this one. */
  async startReplica(): Promise<Postgres> {
    const folder = mkdtempSync(join(this.folder, 'replica-'));
    chmodSync(folder, 0o1777);
    const replica = new Postgres(folder, this.prefix, this.user, await freePort(), this.password);
    const options = ['-d', this.url, '-D', 'data', '-R', '-c', 'fast', '--no-sync'];
    await run(this.program('pg_basebackup'), options, { ...this.user, cwd: folder });
    await replica.resume();
    return replica;
  }

  /** After `pause` or `kill`, it comes back on the same port with the same data. */
  async resume(): Promise<void> {
    const options = ['-D', 'data', '-p', String(this.port), '-h', LOOPBACK, '-k', ''];
    this.server = spawn(this.program('postgres'), options, { ...this.user, cwd: this.folder, stdio: 'ignore' });
    await until('PostgreSQL answers', () => this.query('SELECT 1').catch(() => undefined));
  }

  pause(): Promise<void> {
    return this.end('SIGINT');
  }

  /** A crash: every process quits at once, open transactions are lost, and `resume` has to recover. */
  kill(): Promise<void> {
    return this.end('SIGQUIT');
  }

  private async end(signal: NodeJS.Signals): Promise<void> {
    const { server } = this;
    this.server = undefined;
    if (server?.kill(signal)) await once(server, 'exit');
  }

  async stop(): Promise<void> {
    await this.pause();
    rmSync(this.folder, { recursive: true, force: true });
  }
}
