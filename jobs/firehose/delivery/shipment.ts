import pLimit from 'p-limit';
import type { PlaceSession } from '../../../connectors/contracts/place.js';
import { groupCommit } from '../../../domain/concurrency.js';
import { failureOf, ignoreFileRefused, isFailure, QuaysideError } from '../../../domain/failures.js';
import { groupBy, sumOf } from '../../../domain/grouping.js';
import { quoted } from '../../../domain/text.js';
import type { Services, StoreServices } from '../../../platform/services.js';
import { blobReader } from '../blobs.js';
import { listFirehoses, type Firehose } from '../firehoses.js';
import { deliveriesIn } from '../ledger-events.js';
import type { Ledger, Outcome } from '../ledger.js';
import { ledgerOf, retryStateOf, type LedgerJournal } from '../ledger-journal.js';
import { faultOfFilePath, folderOf, pathOf } from '../names.js';
import type { Intent, OutboxFile } from '../outbox-file.js';
import { fileSettingsOf, placeOfFirehose } from '../schema.js';
import { Overtaken } from '../seal/lane-reader.js';
import { CreateOnly, requireCreateOnly } from './create-only.js';
import { NameClaimer } from './name-claimer.js';
import * as remote from './remote-steps.js';

/** How many earlier tries' temporary files are looked for. Each try removes those before it, unless it dies first. */
const TRIES_TO_TIDY = 5;
/** How often a file is tried while other firehoses may be the reason for its refusal: for about four minutes. */
const TRIES_BESIDE_OTHERS = 8;

/** Files that must appear in order: the windows of one path, the parts of one file, or documents of one name. */
const seriesOf = ({ name }: OutboxFile): string =>
  // Only a template makes a name without a tag from `file.path`.
  name.follows === 'path' && !name.tag
    ? ''
    : name.base + (name.follows === 'folder' || name.standsAlone ? name.tag : '') + name.extension;

const noFreeName = ({ name }: OutboxFile): QuaysideError =>
  new QuaysideError(
    'FileRefused',
    `The server says that ${pathOf(name)} exists, and so does every name with an index that was tried. ` +
      'If the server reports every name as existing, set file.on_conflict to "overwrite".',
  );

/** A partner's name must not lead out of the folder, or into `.ssh` and its like. */
function refusalOfName({ source, name, number, version }: OutboxFile): QuaysideError | undefined {
  const path = name.tag + name.extension;
  const fault = source && faultOfFilePath(path);
  if (!fault) return undefined;
  const command = `quayside get ${asShellWord(version?.feed ?? source)} --stage raw --at ${version?.at}`;
  const advice = `Take it from history with \`${command}\`, and dismiss it here, as file ${number}.`;
  return new QuaysideError(
    'FileRefused',
    `${quoted(path)} of ${source} cannot be forwarded: its path ${fault}. ${advice}`,
  );
}

/** A person pastes the command, and the partner chose the name. */
const asShellWord = (text: string): string => (/^[\w%./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`);

/**
 * One attempt at some files of the outbox. It uploads them under temporary names, and claims their final names. Then
 * one ledger entry records, for each file, the only upload that may be renamed. Then it renames them. So a file appears
 * once, even if several attempts run at the same time. Where there is no rename, a create-only write takes its place.
 */
export class Shipment {
  private readonly ledger: LedgerJournal;
  private readonly contentOf;
  /** What stopped a file without settling it. */
  private readonly errors = new Map<OutboxFile, unknown>();
  private readonly settled = new Set<number>();
  private readonly startedMs = Date.now();
  private readonly createOnly: CreateOnly | undefined;
  private hasOtherSenders: Promise<boolean> | undefined;
  private readonly settle = groupCommit<Outcome>((outcomes) => this.record(outcomes));
  private readonly recordIntent = groupCommit<[number, Intent]>((all) =>
    this.ledger.append((ledger) => {
      const intents = all.filter(([number]) => this.isOurs(ledger, number));
      return intents.length > 0 ? { type: 'intend', intents } : undefined;
    }),
  );

  private constructor(
    private readonly services: Services,
    private readonly firehose: Firehose,
    private readonly session: PlaceSession,
    /** As they were when this try began. */
    private readonly files: Map<number, OutboxFile>,
  ) {
    this.ledger = ledgerOf(services.store, firehose.id);
    this.contentOf = blobReader(
      services.store,
      firehose.id,
      [...files.values()].map(({ content }) => content),
    );
    const note = (number: number, intent: Intent) => this.note(number, intent);
    this.createOnly =
      session.conditional && new CreateOnly(session, session.conditional, firehose.id, this.contentOf, note);
  }

  /** Settles every file that it can, and then throws the first transient failure. */
  static async send(
    services: Services,
    firehose: Firehose,
    session: PlaceSession,
    choose: (ledger: Ledger) => OutboxFile[],
  ) {
    let files: OutboxFile[] = [];
    await ledgerOf(services.store, firehose.id).append((ledger) => {
      files = choose(ledger).map((file) => ({ ...file, tries: file.tries + 1 }));
      return files.length > 0 ? { type: 'try', numbers: files.map(({ number }) => number) } : undefined;
    });
    await new Shipment(services, firehose, session, new Map(files.map((file) => [file.number, file]))).run(files);
  }

  private async run(files: OutboxFile[]): Promise<void> {
    this.session.expect({ files: files.length, bytes: sumOf(files, ({ content }) => content.size), upload: true });
    const folders = [
      ...new Set(files.filter((file) => !refusalOfName(file)).map(({ name }) => folderOf(pathOf(name)))),
    ];
    // If a folder is refused, its files are too, each with its own reason.
    await Promise.all(folders.map((folder) => this.session.makeDirectories(folder).catch(ignoreFileRefused)));
    const { config } = this.firehose;
    if (fileSettingsOf(config).on_conflict !== 'overwrite')
      await requireCreateOnly(this.services.store, placeOfFirehose(config).name, this.session, folders[0] ?? '');
    await Promise.all(files.map((file) => this.attempt(file, () => this.prepare(file))));

    const series = groupBy(
      files.filter(({ number }) => !this.settled.has(number)),
      seriesOf,
    );
    const ready = series.map((group) => {
      const stopped = group.findIndex((file) => this.errors.has(file));
      return stopped < 0 ? group : group.slice(0, stopped);
    });
    const intents = await this.intend(ready.flat());
    await Promise.all(ready.map((group) => this.publishInOrder(group, intents)));
    if (this.errors.size === 0) return;
    // Removes unused temporary files, so that they do not keep a full disk full.
    const unused = series.flat().filter((file) => !file.intent && !intents.has(file.number));
    await Promise.allSettled(unused.map((file) => this.removeTemporary(this.temporaryPathOf(file))));
    throw this.errors.values().next().value;
  }

  /** Gets the file as far as its temporary name, or finds out what became of an earlier try. */
  private async prepare(file: OutboxFile): Promise<Outcome | undefined> {
    const refusal = refusalOfName(file);
    if (refusal) return remote.setAside(file, refusal);
    const session = this.sessionFor(file);
    const { intent, content, manner: uploadMode } = file;
    const earlier = Array.from({ length: Math.min(TRIES_TO_TIDY, file.tries - 1) }, (_, back) =>
      this.temporaryPathOf(file, file.tries - 1 - back),
    ).filter((path) => path !== intent?.temporaryPath);
    await Promise.all(earlier.map((path) => this.removeTemporary(path)));

    const isSamePlace = intent?.target === placeOfFirehose(this.firehose.config).name;
    if (intent?.temporaryPath) {
      if (await remote.look(session, intent.temporaryPath)) return undefined;
      if (isSamePlace) return remote.afterLostReply(session, file, intent);
      return { number: file.number, fate: 'unconfirmed', intent };
    }
    if (intent && !isSamePlace && (intent.write === 'sent' || intent.write === 'created'))
      return { number: file.number, fate: 'unconfirmed', intent };
    if (this.createOnly) return intent && isSamePlace ? this.createOnly.recover(file, intent) : undefined;
    if (intent || !uploadMode.atomic) return undefined;
    try {
      await remote.uploadWhole(session, this.temporaryPathOf(file), await this.contentOf(content), content.size);
      return undefined;
    } catch (error) {
      return remote.setAside(file, error);
    }
  }

  private async intend(files: OutboxFile[]): Promise<Map<number, Intent>> {
    if (files.length === 0) return new Map();
    const intents = await new NameClaimer(this.services.store, this.firehose, this.session).nameAll(files);
    const recorded = await this.ledger.append((ledger) =>
      files.every(({ number }) => this.isOurs(ledger, number)) ? { type: 'intend', intents: [...intents] } : undefined,
    );
    if (recorded) return intents;
    await Promise.allSettled(files.map((file) => this.removeTemporary(this.temporaryPathOf(file))));
    throw new Overtaken();
  }

  /** Records how far a create-only write has come, unless a later attempt has taken the file over. */
  private async note(number: number, intent: Intent): Promise<void> {
    await this.recordIntent([number, intent]);
    if (!this.isOurs(this.ledger.state, number)) throw new Overtaken();
  }

  private async publishInOrder(files: OutboxFile[], intents: Map<number, Intent>): Promise<void> {
    for (const file of files) {
      await this.attempt(file, () => this.publish(file, intents.get(file.number)));
      if (!this.settled.has(file.number)) return;
    }
  }

  private async publish(file: OutboxFile, intent: Intent | undefined): Promise<Outcome | undefined> {
    if (!intent) return remote.setAside(file, noFreeName(file));
    if (this.createOnly) return this.createOnly.publish(file, intent);
    const session = this.sessionFor(file);
    const { temporaryPath } = intent;
    if (temporaryPath) return remote.rename(session, file, { ...intent, temporaryPath }, file.intent !== undefined);
    try {
      return await remote.writeInPlace(session, file, intent, await this.contentOf(file.content));
    } catch (error) {
      return remote.setAside(file, error);
    }
  }

  /**
   * A server that limits an account's open files may just say "permission denied". The session tries such a file again
   * alone, but cannot hold back the other firehoses of the account. While they send, a refusal is not final.
   */
  private sessionFor(file: OutboxFile): PlaceSession {
    const { services, firehose, session } = this;
    if (file.tries >= TRIES_BESIDE_OTHERS) return session;
    const doubt = async (error: unknown): Promise<never> => {
      if (!isFailure(error, 'FileRefused')) throw error;
      if (!(await (this.hasOtherSenders ??= isAccountBusy(services, firehose, this.startedMs)))) throw error;
      const reason = 'Other firehoses were sending through the same account, and the server may limit its open files.';
      throw new QuaysideError('NetworkError', `${failureOf(error).message} ${reason}`);
    };
    return { ...session, upload: (path, content) => session.upload(path, content).catch(doubt) };
  }

  private async attempt(file: OutboxFile, step: () => Promise<Outcome | undefined>): Promise<void> {
    try {
      const outcome = await step();
      if (!outcome) return;
      await this.settle(outcome);
      if (outcome.fate !== 'set_aside' || !this.settled.has(file.number) || refusalOfName(file)) return;
      await this.removeTemporary(file.intent?.temporaryPath ?? this.temporaryPathOf(file));
    } catch (error) {
      this.errors.set(file, error);
    }
  }

  /** An overtaken attempt records only deliveries, because the later attempt may have caused its other outcomes. */
  private async record(seen: Outcome[]): Promise<void> {
    const entry = await this.ledger.append((ledger) => {
      const outcomes = seen.filter(({ number, fate }) => fate === 'delivered' || this.isOurs(ledger, number));
      return outcomes.length > 0 ? { type: 'settle', atMs: Date.now(), outcomes } : undefined;
    }, deliveriesIn(this.firehose.id));
    const { id } = this.firehose;
    for (const { number, fate, intent, failure } of entry?.outcomes ?? []) {
      this.settled.add(number);
      const path = intent?.path ?? pathOf(this.files.get(number)!.name);
      const message = `Firehose ${id}: ${path} is ${fate.replace('_', ' ')}${failure ? `: ${failure.message}` : ''}`;
      this.services.log[fate === 'delivered' ? 'info' : 'warn']({ firehose: id, file: number }, message);
    }
  }

  private isOurs({ outbox }: Ledger, number: number): boolean {
    return outbox.get(number)?.tries === this.files.get(number)!.tries;
  }

  private async removeTemporary(path: string): Promise<void> {
    if (!this.createOnly) await this.session.remove(path).catch(ignoreFileRefused);
  }

  private temporaryPathOf(file: OutboxFile, tries?: number): string {
    return remote.temporaryPathOf(this.firehose.id, file, tries);
  }
}

/** Whether another firehose may have had files open through this one's account since `sinceMs`, on any worker. */
async function isAccountBusy({ store, vault }: StoreServices, firehose: Firehose, sinceMs: number) {
  const place = placeOfFirehose(firehose.config);
  const server = await place.identifyServer(store);
  const sameUsername = (await listFirehoses(vault)).filter(
    ({ id, config }) => id !== firehose.id && placeOfFirehose(config).username === place.username,
  );
  const verdicts = await pLimit(8).map(sameUsername, async (other) => {
    if ((await placeOfFirehose(other.config).identifyServer(store)) !== server) return false;
    const ledger = await ledgerOf(store, other.id).refresh();
    const retryState = retryStateOf(ledger, other);
    const isAtRest = retryState !== undefined && Date.now() < (retryState.nextTryMs ?? Infinity);
    return (ledger.outbox.size > 0 && !isAtRest) || ledger.recent.some(({ settledMs }) => settledMs >= sinceMs);
  });
  return verdicts.includes(true);
}
