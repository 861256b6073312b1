import { deepEqual, ok } from 'node:assert/strict';
import { hash, randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { declareFirehose } from '../../jobs/firehose/configure.js';
import { startPull } from '../../jobs/pull/pull-workflows.js';
import { sourceSchema } from '../../jobs/sources/schema.js';
import { putSource } from '../../jobs/sources/stored-sources.js';
import { visiblePathsIn } from '../support/firehose-api.js';
import { scratchFolder } from '../support/scratch.js';
import type { Stack } from '../support/stack.js';
import { repeat, until } from '../support/wait.js';
import { folderInbox, type Inbox } from './inboxes.js';

const NAMES = 12;
const LARGE_BYTES = 4_500_000;
const SETTLE_WITHIN_MS = 200_000;

interface ForwardOptions {
  /** Between two pulls. */
  pauseMs?: number;
  /** Of the source and of its firehoses. */
  retention?: string;
}

/**
 * Keeps a source busy that deletes what it has fetched. It forwards each file, and sends the records of each CSV file
 * whole. A few names are used again and again, so the order of their versions is checked too.
 */
export class ForwardTraffic {
  /** The name of each file that was uploaded. */
  readonly uploads: string[] = [];
  /** It has a subfolder for each of the firehoses, `<name>-files` and `<name>-tables`. */
  readonly delivered = scratchFolder('forwarded');
  /** The hashes of each name's versions, oldest first. */
  private readonly written = new Map<string, string[]>();
  private readonly tables: string[] = [];
  private repeatedPulls = 0;
  private readonly stopped = new AbortController();
  private running: Promise<void> | undefined;

  constructor(
    private readonly stack: Stack,
    private readonly random: () => number,
    readonly name = 'inbox',
    private readonly inbox: Inbox = folderInbox(),
  ) {}

  async start({ pauseMs = 500, retention }: ForwardOptions = {}): Promise<void> {
    const { services } = this.stack;
    for (const kind of ['files', 'tables']) {
      const declaration = { folder: { directory: this.delivered }, file: { path: `${kind}/table.csv` }, retention };
      await declareFirehose(services, { name: `${this.name}-${kind}`, declaration });
    }
    const source = sourceSchema.parse({
      ...this.inbox.place,
      retention,
      retry: { attempts: 100, base_delay: '50ms', max_delay: '1s' },
      forward: [{ match: '*.bin', firehose: `${this.name}-files` }],
      feed: { match: '*.csv', append: true, load: { firehose: `${this.name}-tables`, records: 'all' } },
    });
    await putSource(services.vault, { name: this.name, ...source });
    this.running = repeat(pauseMs, this.stopped.signal, () => this.writeAndPull());
    this.running.catch(() => {});
  }

  /** Call it before the stack stops. A call to Temporal that outlived the connection would end the process. */
  async stop(): Promise<void> {
    this.stopped.abort();
    await Promise.race([this.running?.catch(() => {}), sleep(60_000, undefined, { ref: false })]);
  }

  /** Throws if a file is lost, doubled, cut or out of order. */
  async verify() {
    this.stopped.abort();
    await this.running;
    const isEmpty = async () => (await this.inbox.paths()).length === 0;
    await until(`${this.name} is empty`, async () => (await isEmpty()) || this.pull(), SETTLE_WITHIN_MS);
    const versions = [...this.written.values()].flat().length;
    const visible = () => visiblePathsIn(this.delivered);
    await until('every file is delivered', () => visible().length >= versions + this.tables.length, SETTLE_WITHIN_MS);
    // It waits for the feed and for the deliveries, and fails if a file is held.
    await this.stack.output(['run', this.name]);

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
    const waiting = await this.inbox.paths();
    for (let place = 0; place < NAMES; place++) {
      const name = `file${place}.bin`;
      if (this.random() < 0.5 || waiting.includes(name)) continue;
      const content = randomBytes(this.random() < 0.03 ? LARGE_BYTES : 16 + Math.floor(this.random() * 20_000));
      this.written.set(name, [...(this.written.get(name) ?? []), hash('sha256', content)]);
      await this.upload(name, content);
    }
    const count = this.tables.push(`file;row\n${this.tables.length};1\n${this.tables.length};2\n`);
    await this.upload(`table_${count + 100}.csv`, this.tables.at(-1)!);
    await this.pull();
  }

  private async upload(name: string, content: Buffer | string): Promise<void> {
    this.uploads.push(name);
    await this.inbox.upload(name, content);
  }

  /** Temporal may be down. The next pull then fetches the files. */
  private async pull(): Promise<void> {
    const summary = await startPull(this.stack.services.temporal, this.name, undefined)
      .then((handle) => handle?.result())
      .catch(() => undefined);
    if ((summary?.attempts ?? 1) > 1) this.repeatedPulls++;
  }
}
