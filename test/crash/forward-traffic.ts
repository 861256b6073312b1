import { deepEqual, ok } from 'node:assert/strict';
import { hash, randomBytes } from 'node:crypto';
import { existsSync, readFileSync, renameSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { declareFirehose } from '../../jobs/firehose/configure.js';
import { startPull } from '../../jobs/pull/pull-workflows.js';
import { sourceSchema } from '../../jobs/sources/schema.js';
import { putSource } from '../../jobs/sources/stored-sources.js';
import { pathsIn } from '../support/firehose-api.js';
import { scratchFolder } from '../support/scratch.js';
import type { Stack } from '../support/stack.js';
import { until } from '../support/wait.js';

const NAMES = 12;
const LARGE_BYTES = 4_500_000;
const SETTLE_WITHIN_MS = 200_000;

/**
 * Keeps a source busy that deletes what it has fetched. It forwards each file, and sends the records of each CSV file
 * whole. A few names are used again and again, so the order of their versions is checked too.
 */
export class ForwardTraffic {
  private readonly inbox = scratchFolder('inbox');
  private readonly delivered = scratchFolder('forwarded');
  /** The hashes of each name's versions, oldest first. */
  private readonly written = new Map<string, string[]>();
  private readonly tables: string[] = [];
  private repeatedPulls = 0;
  private isStopped = false;
  private running: Promise<void> | undefined;

  constructor(
    private readonly stack: Stack,
    private readonly random: () => number,
  ) {}

  async start(): Promise<void> {
    const { services } = this.stack;
    for (const name of ['files', 'tables']) {
      const declaration = { folder: { directory: this.delivered }, file: { path: `${name}/table.csv` } };
      await declareFirehose(services, { name, declaration });
    }
    const source = sourceSchema.parse({
      folder: { directory: this.inbox, after: 'delete' },
      retry: { attempts: 100, base_delay: '50ms', max_delay: '1s' },
      forward: [{ match: '*.bin', firehose: 'files' }],
      feed: { match: '*.csv', append: true, load: { firehose: 'tables', records: 'all' } },
    });
    await putSource(services.vault, { name: 'inbox', ...source });
    this.running = (async () => {
      while (!this.isStopped) await this.writeAndPull().then(() => sleep(500));
    })();
  }

  async stop(): Promise<void> {
    this.isStopped = true;
    await this.running;
  }

  /** Throws if a file is lost, doubled, cut or out of order. */
  async verify() {
    await this.stop();
    await until('the inbox is empty', async () => pathsIn(this.inbox).length === 0 || this.pull(), SETTLE_WITHIN_MS);
    const versions = [...this.written.values()].flat().length;
    const visible = () => pathsIn(this.delivered).filter((path) => !path.includes('/.'));
    await until('every file is delivered', () => visible().length >= versions + this.tables.length, SETTLE_WITHIN_MS);
    // It waits for the feed and for the deliveries, and fails if a file is held.
    await this.stack.output(['run', 'inbox']);

    const found = new Map<string, string[]>();
    const tables: string[] = [];
    const indexOf = (path: string) => Number(/-(\d+)\.bin$/.exec(path)?.[1] ?? 0);
    for (const path of visible().sort((one, other) => indexOf(one) - indexOf(other))) {
      const content = readFileSync(join(this.delivered, path));
      const name = path.replace(/^files\/|-\d+(?=\.bin$)/g, '');
      if (path.startsWith('tables/')) tables.push(content.toString());
      else found.set(name, [...(found.get(name) ?? []), hash('sha256', content)]);
    }
    deepEqual(found, this.written);
    deepEqual(tables.sort(), this.tables.sort());
    ok(versions > 0);
    return { forwarded: versions, wholeVersions: tables.length, repeatedPulls: this.repeatedPulls };
  }

  private async writeAndPull(): Promise<void> {
    for (let place = 0; place < NAMES; place++) {
      const name = `file${place}.bin`;
      if (this.random() < 0.5 || existsSync(join(this.inbox, name))) continue;
      const content = randomBytes(this.random() < 0.03 ? LARGE_BYTES : 16 + Math.floor(this.random() * 20_000));
      this.written.set(name, [...(this.written.get(name) ?? []), hash('sha256', content)]);
      this.upload(name, content);
    }
    const count = this.tables.push(`file;row\n${this.tables.length};1\n${this.tables.length};2\n`);
    this.upload(`table_${count + 100}.csv`, this.tables.at(-1)!);
    await this.pull();
  }

  /** Whole, and old enough to need no wait. */
  private upload(name: string, content: Buffer | string): void {
    const [hidden, longAgo] = [join(this.inbox, '.upload'), new Date(Date.now() - 3_600_000)];
    writeFileSync(hidden, content);
    utimesSync(hidden, longAgo, longAgo);
    renameSync(hidden, join(this.inbox, name));
  }

  /** Temporal may be down. The next pull then fetches the files. */
  private async pull(): Promise<void> {
    const summary = await startPull(this.stack.services.temporal, 'inbox', undefined)
      .then((handle) => handle?.result())
      .catch(() => undefined);
    if ((summary?.attempts ?? 1) > 1) this.repeatedPulls++;
  }
}
