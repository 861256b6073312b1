import assert from 'node:assert/strict';
import { hash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { timestampOf } from '../../domain/layout.js';
import { ingestVersion } from '../../jobs/feed/add-version.js';
import { afterPull } from '../../jobs/feed/after-pull.js';
import { replayVersion, type ReplayOptions } from '../../jobs/feed/operate.js';
import { sourceSchema } from '../../jobs/sources/schema.js';
import { putSource } from '../../jobs/sources/stored-sources.js';
import type { Problem } from '../../jobs/status/schema.js';
import { wake } from '../../platform/temporal/wake.js';
import type { Postgres } from '../support/postgres.js';
import { Walk, type Rig } from './walk.js';

/** One day's file. `shops` and `tills` are snapshots, and each till belongs to a shop. */
interface Day {
  name: string;
  shops: { id: string }[];
  tills: { id: string; shop: string }[];
  sales: { amount: number }[];
}

interface Settings {
  /** Quayside makes `ours`. */
  table: 'ours' | 'theirs';
  resent: 'replace' | undefined;
  password: 'right' | 'wrong';
}

const FEEDS = ['shops', 'tills', 'sales'] as const;

/** Three feeds that share each day's file: a parent table, a child table, and transactions with many equal rows. */
export class SalesWalk extends Walk {
  /** What the partner last sent whole under each name. */
  private readonly sent = new Map<string, Day>();
  /** The days whose last upload was cut. */
  private readonly owed = new Map<string, Day>();
  private readonly settings: Settings = { table: 'ours', resent: undefined, password: 'right' };
  private days = 0;

  constructor(
    rig: Rig,
    private readonly source: string,
    private readonly postgres: Postgres,
  ) {
    super(rig);
  }

  protected readonly steps: Record<string, () => Promise<unknown>> = {
    'good file': () => this.send(this.nextDay()),
    'several files': async () => {
      await this.apply({ password: 'wrong' });
      for (let count = 0; count < 4; count++) await this.send(this.nextDay());
      await this.apply({ password: 'right' });
    },
    'late file': async () => {
      for (const day of [this.nextDay(), this.nextDay()].toReversed()) await this.send(day);
    },
    'repeated file': () => this.send(this.someDay()),
    'grown file': () => this.sendAgain((sales) => [...sales, ...this.someSales()]),
    'corrected file': () => this.sendAgain(([first, ...rest]) => [{ amount: first!.amount + 1 }, ...rest]),
    'corrected file without resent': async () => {
      await this.mend();
      await this.apply({ resent: undefined });
      await this.steps['corrected file']!();
    },
    'cut file': async () => {
      await this.send(this.pick([this.nextDay(), this.someDay()]), true);
      await this.send(this.nextDay(), true);
    },
    'changed resent': () => this.apply({ resent: this.settings.resent ? undefined : 'replace' }),
    'changed target': () => this.apply({ table: this.settings.table === 'ours' ? 'theirs' : 'ours' }),
    'wrong password': () => this.apply({ password: 'wrong' }).then(() => this.send(this.nextDay())),
    'emptied table': () => this.query(`TRUNCATE %_${this.settings.table}`),
    refusals: async () => {
      await this.query(
        `ALTER TABLE %_theirs DROP CONSTRAINT IF EXISTS picky, ADD CONSTRAINT picky CHECK (amount <> 2) NOT VALID`,
      );
      await this.send(this.nextDay());
    },
    replay: () => this.replay({}),
    reload: () => this.replay({ reload: true }),
    kill: async () => {
      await this.send(this.nextDay());
      await sleep(this.rig.random() * 600);
      await this.rig.killWorker();
    },
    mend: () => this.mend(),
  };

  override async go(rounds: number, killShare: number): Promise<void> {
    await this.query(`CREATE TABLE %_shops (id text PRIMARY KEY);
      CREATE TABLE %_tills (id text PRIMARY KEY, shop text NOT NULL REFERENCES %_shops);
      CREATE TABLE %_theirs (amount int, _file text)`);
    await super.go(rounds, killShare);
  }

  protected async check(): Promise<Problem[]> {
    const { rig, source } = this;
    await this.settle(FEEDS.map((feed) => `${source}/${feed}`));
    const { problems: all, feeds } = await rig.status();
    const problems = all.filter(({ subject }) => subject.startsWith(`${source}/`));
    this.log.push(...problems.map(({ subject, message }) => `    ${subject}: ${message.slice(0, 300)}`));
    for (const { kind, message } of problems) rig.tally(`seen: ${/^\w+(?=:)/.exec(message)?.[0] ?? kind}`);

    const days = [...this.sent.values()].sort((one, other) => (one.name < other.name ? -1 : 1));
    const wanted = {
      shops: days.at(-1)?.shops.map(({ id }) => id),
      tills: days.at(-1)?.tills.map(({ id, shop }) => `${id} ${shop}`),
      sales: days.flatMap(({ name, sales }) => sales.map(({ amount }) => `${name} ${amount}`)),
    };
    const selections = {
      shops: 'id FROM %_shops',
      tills: 'id, shop FROM %_tills',
      sales: `_file, amount FROM %_${this.settings.table}`,
    };
    for (const feed of FEEDS) {
      const name = `${source}/${feed}`;
      if (problems.some(({ subject }) => subject === name)) continue;
      // A feed that the one it needs has just woken is not green, but busy.
      if (feeds.find((each) => each.name === name)?.pending) return sleep(100).then(() => this.check());
      const found = (await this.query(`SELECT ${selections[feed]}`)).map((row) => Object.values(row).join(' ')).sort();
      assert.ok(
        isDeepStrictEqual(found, wanted[feed]?.sort()),
        `${name} is green, and has ${found.join()}\nin place of ${wanted[feed]?.join()}`,
      );
    }
    return problems;
  }

  protected async mend(): Promise<void> {
    const { resent } = this.settings;
    await this.query('ALTER TABLE %_theirs DROP CONSTRAINT IF EXISTS picky');
    await this.apply({ password: 'right' });
    for (const day of this.owed.values()) await this.send(day);
    await this.send(this.nextDay());
    await afterPull(this.rig.stack.services, { source: this.source, runAt: timestampOf(Date.now()) });
    for (let answers = 0, problems; (problems = await this.check()).length > 0; answers++) {
      const message = problems.map((problem) => problem.message).join('\n');
      assert.ok(answers < 5, 'The feeds do not come back to green.');
      if (/--reload` sends/.test(message)) await this.replay({ reload: true });
      else if (/`resent: replace`/.test(message)) await this.apply({ resent: 'replace' }).then(() => this.replay({}));
      else assert.fail(`Good files and mended settings do not end this problem: ${message}`);
    }
    await this.apply({ resent });
  }

  /** Each day, one shop closes with its till, and another opens. */
  private nextDay(): Day {
    const day = ++this.days;
    const numbers = Array.from({ length: 9 }, (_, place) => day + place);
    return {
      name: `day_${new Date(Date.UTC(2020, 0, day)).toISOString().slice(0, 10)}.json`,
      shops: numbers.map((number) => ({ id: `shop${number}` })),
      tills: numbers.map((number) => ({ id: `till${number}`, shop: `shop${number}` })),
      sales: this.someSales(),
    };
  }

  private someSales(): Day['sales'] {
    return Array.from({ length: this.pick([1, 3, 5]) }, () => ({ amount: this.pick([1, 2]) }));
  }

  private someDay(): Day {
    return this.pick([...this.sent.values()].slice(-4));
  }

  private sendAgain(change: (sales: Day['sales']) => Day['sales']): Promise<void> {
    const day = this.someDay();
    return this.send({ ...day, sales: change(day.sales) });
  }

  private async send(day: Day, isCut = false): Promise<void> {
    const { name, ...tables } = day;
    const content = Buffer.from(JSON.stringify(tables).slice(0, isCut ? -4 : undefined));
    const file = { feed: `${this.source}/sales`, name, size: content.length, sha256: hash('sha256', content), content };
    const { version } = await ingestVersion(this.rig.stack.services, file);
    this.log.push(
      `  ${name} (${isCut ? 'cut' : day.sales.map(({ amount }) => amount).join()}) is ${version ?? 'unchanged'}`,
    );
    this.owed.delete(name);
    (isCut ? this.owed : this.sent).set(name, day);
  }

  private async apply(changes: Partial<Settings>): Promise<void> {
    const { source, postgres } = this;
    const { vault, temporal } = this.rig.stack.services;
    const { table, resent, password } = Object.assign(this.settings, changes);
    this.log.push(`  apply ${JSON.stringify(this.settings)}`);
    const wrongUrl = Object.assign(new URL(postgres.url), { password: 'not-the-password' }).href;
    const feed = (records: string, suffix: string, more: object, connection_string = postgres.url) => ({
      match: 'day_{date:YYYY-MM-DD}.json',
      records,
      load: { postgres: { connection_string, table: `${source}_${suffix}` } },
      ...more,
    });
    const snapshot = { key: 'id', max_deletions: '100%' };
    const feeds = {
      tills: feed('tills', 'tills', { ...snapshot, needs: 'shops' }),
      sales: feed('sales', table, { append: true, resent, needs: 'tills' }),
      shops: feed('shops', 'shops', snapshot, password === 'wrong' ? wrongUrl : undefined),
    };
    await putSource(vault, {
      name: source,
      ...sourceSchema.parse({ feeds, retry: { attempts: 2, base_delay: '10ms' } }),
    });
    for (const name of FEEDS) await wake(temporal, 'feed', `${source}/${name}`);
  }

  private async replay(options: ReplayOptions): Promise<void> {
    const { version } = await replayVersion(this.rig.stack.services, `${this.source}/sales`, options);
    this.log.push(`  replay ${JSON.stringify(options)} is ${version}`);
  }

  /** `%` stands for the source's name. A table that Quayside has yet to make has no rows. */
  private async query(statement: string): Promise<object[]> {
    return this.postgres
      .query(statement.replaceAll('%', this.source))
      .catch((error: { code?: string }) => (error.code === '42P01' ? [] : Promise.reject(error)));
  }
}
