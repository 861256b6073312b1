import { execFile, spawn, type ChildProcess } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir, userInfo } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import mysql from 'mysql2/promise';
import { freePort, LOOPBACK } from '../../worker/local/ports.js';
import { until } from './wait.js';

/** From Debian's mariadb-server-core, which has no system service. */
const SERVER = '/usr/sbin/mariadbd';
/** It has the zone MET, whose clocks change as Rome's do. */
const ZONES = '/usr/share/mysql/mysql_test_data_timezone.sql';

export const hasMariaDb = existsSync(SERVER);

/** A real MariaDB of its own, on a free loopback port, with the database `shop`. */
export class MariaDb {
  readonly password = randomBytes(12).toString('hex');
  private server: ChildProcess | undefined;

  private constructor(
    private readonly folder: string,
    readonly port: number,
    private readonly options: string[],
    private readonly timezone: string,
  ) {}

  /** `timezone` is that of the server's operating system. `options` are for `mariadbd`. */
  static async start({ timezone = 'UTC', options = [] as string[] } = {}): Promise<MariaDb> {
    const folder = mkdtempSync(join(tmpdir(), 'quayside-mariadb-'));
    const storage = ['--no-defaults', `--datadir=${join(folder, 'data')}`, '--innodb-log-file-size=16M'];
    const mariadb = new MariaDb(folder, await freePort(), [...storage, ...options], timezone);
    process.on('exit', () => mariadb.server?.kill('SIGKILL'));
    await promisify(execFile)('mariadb-install-db', [...storage, '--skip-test-db', '--skip-name-resolve', '--force']);
    const setUp = `create database shop character set utf8mb4;
      grant all on *.* to quayside identified by '${mariadb.password}' with grant option;`;
    writeFileSync(join(folder, 'set-up.sql'), `set sql_log_bin = 0;\n${setUp}\n`);
    await mariadb.resume([`--init-file=${join(folder, 'set-up.sql')}`]);
    await mariadb.query(`set sql_log_bin = 0; use mysql; ${readFileSync(ZONES, 'utf8')}`);
    return mariadb;
  }

  get url(): string {
    return `mysql://quayside:${this.password}@${LOOPBACK}:${this.port}/shop`;
  }

  /** A connection that stays open, for a transaction. End it with `end`. */
  async connect(): Promise<mysql.Connection> {
    const connection = await mysql.createConnection({ uri: this.url, multipleStatements: true, dateStrings: true });
    connection.on('error', () => {});
    return connection;
  }

  async query<Row>(statement: string): Promise<Row[]> {
    const connection = await this.connect();
    try {
      return (await connection.query(statement))[0] as Row[];
    } finally {
      await connection.end();
    }
  }

  /** After `pause` or `kill`, it comes back on the same port with the same data. */
  async resume(more: string[] = []): Promise<void> {
    const network = [`--port=${this.port}`, `--bind-address=${LOOPBACK}`, '--skip-name-resolve'];
    const own = [`--socket=${join(this.folder, 'socket')}`, `--user=${userInfo().username}`];
    const env = { ...process.env, TZ: this.timezone };
    this.server = spawn(SERVER, [...this.options, ...network, ...own, ...more], { env, stdio: 'ignore' });
    await until('MariaDB answers', () => this.query('SELECT 1').catch(() => undefined));
  }

  pause(): Promise<void> {
    return this.end('SIGTERM');
  }

  /** A crash: open transactions are lost, and `resume` has to recover. */
  kill(): Promise<void> {
    return this.end('SIGKILL');
  }

  async stop(): Promise<void> {
    await this.kill();
    rmSync(this.folder, { recursive: true, force: true });
  }

  private async end(signal: NodeJS.Signals): Promise<void> {
    const { server } = this;
    this.server = undefined;
    if (server?.kill(signal)) await once(server, 'exit');
  }
}
