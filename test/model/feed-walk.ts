import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { rawKey, timestampOf } from '../../domain/layout.js';
import { ingestVersion } from '../../jobs/feed/add-version.js';
import { afterPull } from '../../jobs/feed/after-pull.js';
import { dismissGaps, replayVersion, type ReplayOptions } from '../../jobs/feed/operate.js';
import { feedStatus } from '../../jobs/feed/status.js';
import { describeVersion } from '../../jobs/history/versions.js';
import { sourceSchema } from '../../jobs/sources/schema.js';
import { putSource } from '../../jobs/sources/stored-sources.js';
import type { Problem } from '../../jobs/status/schema.js';
import { wake } from '../../platform/temporal/wake.js';
import { Model } from './model.js';
import { Partner, type Damage, type DayFile, type Row } from './partner.js';
import { TABLES, type TableName } from './shop.js';
import { Walk, type Rig } from './walk.js';

interface Settings {
  table: TableName | undefined;
  key: 'id' | 'ean' | 'mistyped';
  address: 'right' | 'wrong password' | 'closed port';
  ignoresPrice: boolean;
  typesPrice: boolean;
}

/** One feed, taken through random steps by its partner, its operator and its table's owner. */
export class FeedWalk extends Walk {
  private readonly partner: Partner;
  private readonly model: Model;
  private readonly unsent: DayFile[] = [];
  private settings: Settings = { table: 'ours', key: 'id', address: 'right', ignoresPrice: false, typesPrice: false };
  /** The table has values in `extra`, and nobody has agreed to lose them. */
  private guardsExtra = false;

  constructor(
    rig: Rig,
    readonly feed: string,
    private readonly sendsChanges: boolean,
  ) {
    super(rig);
    this.partner = new Partner(rig.random, sendsChanges);
    this.model = new Model(sendsChanges);
  }

  protected readonly steps: Record<string, () => Promise<unknown>> = {
    'good file': () => this.sendNext(),
    'several files': async () => {
      for (let count = 0; count < 3; count++) await this.sendNext(this.pick(['none', 'none', 'unreadable']));
    },
    'cut file': () => this.sendNext('cut'),
    'unreadable file': () => this.sendNext('unreadable'),
    'mostly bad file': () => this.sendNext('mostly bad'),
    'late file': async () => {
      this.unsent.push(this.partner.nextFile());
      await this.sendNext();
      await this.send(this.unsent.splice(Math.floor(this.rig.random() * this.unsent.length), 1)[0]!);
    },
    'repeated file': () => this.send(this.pick(this.model.files.slice(-3))),
    'corrected file': () => this.send(this.model.owed[0] ?? this.model.files.at(-1)!),
    'column comes or goes': () => {
      this.partner.hasExtra = !this.partner.hasExtra;
      return this.sendNext();
    },
    'changed key': () => this.apply({ key: this.pick(['id', 'ean', 'mistyped']) }).then(() => this.perhapsSend()),
    'changed target': () => this.apply({ table: this.pick([...TABLES, undefined]) }).then(() => this.perhapsSend()),
    'changed address': () =>
      this.apply({ address: this.pick(['right', 'wrong password', 'closed port']) }).then(() => this.perhapsSend()),
    'changed settings': () =>
      this.apply({ ignoresPrice: this.pick([true, false]), typesPrice: this.pick([true, false]) }),
    'dropped table': async () => {
      await this.onTable('DROP TABLE %');
      if (this.pick([true, false])) await this.rig.shop.createTheirs();
    },
    'emptied table': () => this.onTable(this.pick(['TRUNCATE %', 'DELETE FROM %'])),
    'dropped column': async () =>
      this.settings.table !== 'theirs' && this.onTable('ALTER TABLE % DROP IF EXISTS extra'),
    refusals: () => this.rig.shop.refuseSome(this.settings.table ?? 'ours').then(() => this.sendNext()),
    'run with nothing new': () => this.run(),
    replay: () => this.replay({}),
    reload: async () => this.settings.table && this.replay({ reload: true }),
    'replay of an older version': async () => {
      const { outcomes } = await feedStatus(this.rig.stack.services.store, this.feed);
      if (this.sendsChanges) await this.replay({ at: this.pick(outcomes).at });
    },
    dismiss: () => this.dismiss(),
    kill: async () => {
      await this.sendNext();
      await sleep(this.rig.random() * 250);
      await this.rig.killWorker();
    },
    mend: () => this.mend(),
  };

  override async go(rounds: number, killShare: number): Promise<void> {
    await this.rig.shop.createTheirs();
    await this.apply({});
    await super.go(rounds, killShare);
  }

  /** Either the table is right, or the status says that this feed is not. */
  protected async check(): Promise<{ problems: Problem[]; isRight: boolean }> {
    const { rig, feed } = this;
    const { table } = this.settings;
    await this.settle([feed]);
    const problems = (await rig.status()).problems.filter(({ subject }) => subject === feed);
    this.log.push(...problems.map(({ kind, message }) => `    ${kind}: ${message.slice(0, 300)}`));
    for (const { kind } of problems) rig.tally(`seen: ${kind}`);
    if (!table) return { problems, isRight: true };
    const rows = await rig.shop.rowsIn(table);
    const [found, wanted] = [this.comparable(rows), this.comparable(this.model.rows)];
    const isRight = isDeepStrictEqual(found, wanted);
    const only = (rows: Row[], others: Row[]) =>
      JSON.stringify(rows.filter((row) => !others.some((other) => isDeepStrictEqual(row, other))).slice(0, 3));
    if (problems.length === 0 && !isRight)
      assert.fail(`The status is green, but the table has ${only(found, wanted)} and lacks ${only(wanted, found)}.`);
    if (!isRight) {
      const { status, stdout } = await rig.stack.run(['status', '--check']);
      assert.deepEqual({ status, isNamed: stdout.includes(`  ${feed}: `) }, { status: 1, isNamed: true });
    }
    rig.tally(
      problems.length === 0 ? 'seen: green and right' : isRight ? 'seen: red and right' : 'seen: red and wrong',
    );
    const hasExtra = rows.every(({ extra }) => extra !== undefined);
    if (this.guardsExtra && problems.length === 0) assert.ok(hasExtra, 'A column was erased without consent.');
    this.guardsExtra ||= hasExtra && problems.length === 0 && !this.sendsChanges;
    return { problems, isRight };
  }

  /** Puts the settings right and has good files sent. Beyond that, it only answers what the status asks. */
  protected async mend(): Promise<void> {
    const { key, table = 'ours' } = this.settings;
    await this.rig.shop.refuseNone();
    await this.apply({ table, address: 'right', key: key === 'mistyped' ? 'id' : key });
    if (this.sendsChanges) for (const file of this.model.owed) await this.send(file);
    await this.sendNext();
    for (let answers = 0; ; answers++) {
      const { problems } = await this.check();
      if (problems.length === 0) return;
      const message = problems.map((problem) => problem.message).join('\n');
      assert.ok(answers < 30, 'The feed does not come back to green.');
      if (/DROP TABLE/.test(message)) await this.onTable('DROP TABLE %').then(() => this.replay({ reload: true }));
      else if (/--reload` sends/.test(message)) await this.replay({ reload: true });
      else if (/would (erase|delete)/.test(message)) await this.replay({ allowDeletions: true });
      else if (this.sendsChanges && /a corrected file/.test(message)) await this.correctNamedIn(message);
      else assert.fail(`A good file and mended settings do not end this problem: ${message}`);
    }
  }

  /** A replay can bring back a damaged upload whose correction had already come. */
  private async correctNamedIn(message: string): Promise<void> {
    const file = this.model.files.find(({ name }) => message.includes(name));
    assert.ok(file && !this.model.owed.includes(file), `A corrected file does not end this problem: ${message}`);
    await this.dismiss(true);
  }

  private async apply(changes: Partial<Settings>): Promise<void> {
    const { services } = this.rig.stack;
    const { table, key, address, ignoresPrice, typesPrice } = Object.assign(this.settings, changes);
    this.log.push(`  apply ${JSON.stringify(this.settings)}`);
    if (!table) this.guardsExtra = false;
    const postgres = table && this.rig.shop.settingsOf(table);
    if (postgres && address !== 'right') {
      const url = new URL(postgres.connection_string);
      if (address === 'closed port') url.port = String(this.rig.closedPort);
      else url.password = 'not-the-password';
      postgres.connection_string = url.href;
    }
    const feed = {
      key,
      deletes: !this.sendsChanges,
      ignore: ignoresPrice ? 'price' : undefined,
      columns: { qty: { required: true }, ...(typesPrice && { price: { type: 'number' } }) },
      load: postgres && { postgres },
    };
    const source = sourceSchema.parse({ feed, retry: { attempts: 2, base_delay: '10ms' } });
    await putSource(services.vault, { name: this.feed, ...source });
    await wake(services.temporal, 'feed', this.feed);
  }

  private sendNext(damage?: Damage): Promise<void> {
    return this.send(this.partner.nextFile(), damage);
  }

  private async perhapsSend(): Promise<void> {
    if (this.pick([true, true, false])) await this.sendNext();
  }

  private async send(file: DayFile, damage: Damage = 'none'): Promise<void> {
    const upload = this.partner.upload(file, damage);
    const { content, sha256 } = upload;
    const incoming = { feed: this.feed, name: file.name, size: content.length, sha256, content };
    const { version } = await ingestVersion(this.rig.stack.services, incoming);
    this.log.push(
      `  ${file.name} (damage: ${damage}, extra: ${'extra' in file.rows[0]!}) is ${version ?? 'unchanged'}`,
    );
    if (version) this.model.received(upload);
  }

  private run(): Promise<void> {
    return afterPull(this.rig.stack.services, { source: this.feed, runAt: timestampOf(Date.now()) });
  }

  private async replay(options: ReplayOptions): Promise<void> {
    const { version } = await replayVersion(this.rig.stack.services, this.feed, options);
    this.log.push(`  replay ${JSON.stringify(options)} is ${version}`);
    if (options.allowDeletions) this.guardsExtra = false;
    this.model.received(this.model.uploads.get(await this.hashOf(version!))!);
  }

  /** An operator gives up on damaged files, and not on good ones that the settings or a guard keep out. */
  private async dismiss(isMending = false): Promise<void> {
    const { services } = this.rig.stack;
    const { gaps, block, loaded } = await feedStatus(services.store, this.feed);
    if (loaded?.refused) return;
    const open = [...gaps, ...(block ? [block] : [])];
    const uploads = await Promise.all(open.map(async ({ at }) => this.model.uploads.get(await this.hashOf(at))!));
    const isHarmless = this.sendsChanges
      ? uploads.every(({ damage }) => damage !== 'none')
      : open.every(({ failure }) => failure.type === 'FileOutOfOrder');
    if (!isHarmless) return isMending ? this.replay({ allowDeletions: true }) : undefined;
    await dismissGaps(services, this.feed);
    this.log.push(`  dismissed ${open.map(({ at }) => at).join(', ')}`);
    if (this.sendsChanges)
      for (const [place, { failure }] of open.entries())
        this.model.dismiss(uploads[place]!.sha256, failure.type === 'PartlyLoaded');
  }

  private async hashOf(at: string): Promise<string> {
    return (await describeVersion(this.rig.stack.services.store, this.feed, rawKey(this.feed, at, '.csv')))!.sha256;
  }

  private onTable(statement: string): Promise<unknown> {
    this.log.push(`  ${statement}`);
    this.guardsExtra = false;
    return this.rig.shop.query(this.settings.table ?? 'ours', statement);
  }

  private comparable(rows: Row[]): Row[] {
    const heeded = rows.map((row) => (this.settings.ignoresPrice ? { ...row, price: '' } : row));
    return heeded.sort((one, other) => (one.id + one.ean < other.id + other.ean ? -1 : 1));
  }
}
