import { deepEqual } from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { exportedPaths, exportOf, insertUntil, verifyExport } from '../crash/orders.js';
import type { FaultMenu } from '../support/chaos.js';
import { SALES_FEED, salesIn, writeSales, type SalesFile } from '../support/daily-sales.js';
import { pathsIn } from '../support/firehose-api.js';
import type { Postgres } from '../support/postgres.js';
import { scratchFolder } from '../support/scratch.js';
import type { Stack } from '../support/stack.js';
import { until } from '../support/wait.js';
import type { Logged } from './event-traffic.js';

/** One PostgreSQL. A query exports its orders, and an `append` feed loads daily sales and their corrections into it. */
export class DatabaseTraffic {
  private readonly inbox = scratchFolder('till');
  private readonly exported = scratchFolder('exported');
  /** Each day's last file. */
  private readonly days: SalesFile[] = [];
  private readonly uploads: string[] = [];

  private constructor(
    private readonly postgres: Postgres,
    private readonly random: () => number,
  ) {}

  static async start(postgres: Postgres, random: () => number): Promise<DatabaseTraffic> {
    await postgres.query('create table orders (id int, created timestamptz default now())');
    await postgres.query('create index on orders (created)');
    return new DatabaseTraffic(postgres, random);
  }

  get sources(): object {
    const load = { postgres: { connection_string: this.postgres.url, table: 'sales' } };
    const till = {
      folder: { directory: this.inbox, after: 'delete' },
      schedule: { every: '30s' },
      retry: { attempts: 100, base_delay: '1s', max_delay: '2s' },
      feed: { ...SALES_FEED, resent: 'replace', max_deletions: '100%', load },
    };
    return { till };
  }

  get firehoses(): object {
    const place = { folder: { directory: this.exported } };
    return { orders: { ...exportOf('created', this.postgres.url, 30_000), ...place, retention: '2m' } };
  }

  get faults(): FaultMenu {
    return { 'kill postgres': () => this.postgres.kill().then(() => this.postgres.resume()) };
  }

  get logged(): Logged[] {
    return [
      { type: 'file.received', subject: 'till', files: this.uploads },
      { type: 'version.loaded', subject: 'till', files: this.uploads },
      { type: 'file.delivered', subject: 'orders', files: exportedPaths(this.exported, 'created') },
    ];
  }

  takeOrders(stop: AbortSignal, random: () => number): Promise<unknown> {
    return insertUntil(stop, this.postgres, random);
  }

  /** Adds a day, and sometimes corrects an earlier one that has been fetched. */
  step(): void {
    const earlier = Math.floor(this.random() * this.days.length * 3);
    const { name } = this.days[earlier] ?? {};
    if (name && !existsSync(join(this.inbox, name))) this.write(earlier);
    this.write(this.days.length);
  }

  /** Throws unless each order is in one file, and the table holds the rows of each day's last file, and no others. */
  async verify(stack: Stack) {
    const [orders] = await Promise.all([
      verifyExport(this.postgres, this.exported, 'created'),
      // The run waits for the feed, and fails if a version is held.
      until('the till is empty', () => pathsIn(this.inbox).length === 0, 300_000).then(() =>
        stack.output(['run', 'till']),
      ),
    ]);
    deepEqual(await salesIn(this.postgres), this.days);
    return { orders, salesDays: this.days.length, corrections: this.uploads.length - this.days.length };
  }

  private write(place: number): void {
    const file = writeSales(this.inbox, place + 1, 20 + Math.floor(this.random() * 500), this.random);
    this.days[place] = file;
    this.uploads.push(file.name);
  }
}
