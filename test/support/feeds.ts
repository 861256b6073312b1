import { createHash } from 'node:crypto';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { RESULT_KINDS, resultKey, type ResultKind } from '../../domain/layout.js';
import { FeedJournal } from '../../jobs/feed/feed-journal.js';
import { followFeed, type FeedOutcome } from '../../jobs/feed/follow.js';
import { RawHistory } from '../../jobs/history/raw-history.js';
import { sourceSchema, type Source } from '../../jobs/sources/schema.js';
import { putSource } from '../../jobs/sources/stored-sources.js';
import { wake } from '../../platform/temporal/wake.js';
import type { Finished } from './quayside-process.js';
import type { Stack } from './stack.js';

export type Results = Record<ResultKind, unknown[] | undefined>;

/** A source with one feed on a running stack. It adds versions from this process, which is quicker than a command. */
export class TestFeed {
  private source!: Source;

  private constructor(
    private readonly stack: Stack,
    readonly name: string,
  ) {}

  /** `feed` and `rest` are as in quayside.yaml. */
  static async declare(stack: Stack, name: string, feed: object, rest: object = {}): Promise<TestFeed> {
    const declared = new TestFeed(stack, name);
    await declared.configure(feed, rest);
    return declared;
  }

  /** For a source that is stored already. */
  static of(stack: Stack, source: Source, feed = source.name): TestFeed {
    return Object.assign(new TestFeed(stack, feed), { source });
  }

  async configure(feed: object, rest: object = {}): Promise<void> {
    const retry = { attempts: 2, base_delay: '50ms' };
    this.source = { name: this.name, ...sourceSchema.parse({ feed, retry, ...rest }) };
    await putSource(this.stack.services.vault, this.source);
  }

  /** Records a version without waking the feed. Resolves to its time. */
  async record(text: string | Buffer, name = 'file.csv', modifiedMs?: number): Promise<string> {
    const content = Buffer.from(text);
    const sha256 = createHash('sha256').update(content).digest('hex');
    const history = await RawHistory.open(this.stack.services.store, this.source);
    return (await history.record({ feed: this.name, name, size: content.length, sha256, content, modifiedMs })).at;
  }

  /** Does what the end of a pull does, and resolves to the last outcome. */
  async settle(): Promise<FeedOutcome | undefined> {
    const { services } = this.stack;
    await new FeedJournal(services.store, this.name).askToRetry();
    await wake(services.temporal, 'feed', this.name);
    return (await followFeed(services, this.name, () => true)).at(-1);
  }

  /** Like `settle`, with the outcome's result files. */
  async run(): Promise<{ outcome?: FeedOutcome } & Partial<Results>> {
    const outcome = await this.settle();
    return { outcome, ...(outcome && (await this.results(outcome.at))) };
  }

  async add(text: string | Buffer, name?: string): ReturnType<TestFeed['run']> {
    await this.record(text, name);
    return this.run();
  }

  /** Through the real command. */
  async ingest(text: string | Buffer, name = 'file.csv', options: string[] = []): Promise<Finished> {
    const folder = join(this.stack.folder, 'files', this.name);
    await mkdir(folder, { recursive: true });
    await writeFile(join(folder, name), text);
    return this.stack.run(['ingest', this.name, join(folder, name), ...options]);
  }

  async results(at: string): Promise<Results> {
    const read = async (kind: ResultKind) => [
      kind,
      await this.stack.services.store.getJson(resultKey(this.name, at, kind)),
    ];
    return Object.fromEntries(await Promise.all(RESULT_KINDS.map(read))) as Results;
  }

  latest(): Promise<unknown[] | undefined> {
    return this.stack.services.store.getJson(`json/${this.name}/latest.json`);
  }
}
