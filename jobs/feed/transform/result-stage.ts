import { appendFile, link } from 'node:fs/promises';
import { join } from 'node:path';
import type { TableLook } from '../../../connectors/contracts/target.js';
import type { Failure } from '../../../domain/failures.js';
import type { ErrorEntry, Outcome } from '../../../domain/outcome.js';
import { counted, foldName } from '../../../domain/text.js';
import type { Baseline } from '../../../formats/diff/baseline.js';
import { compare, writeChanges } from '../../../formats/diff/compare.js';
import type { Results } from '../../../formats/diff/write-results.js';
import { LIMITS } from '../../../formats/limits.js';
import type { RecordsRead } from '../../../formats/read-records.js';
import { addsOnly } from '../../../formats/read-settings.js';
import { errorEntry } from '../../../formats/records/json-array.js';
import type { FeedMemory } from '../../../formats/records/reading.js';
import { storeResults } from '../../history/result-files.js';
import type { PendingVersion } from '../../history/versions.js';
import type { FeedWork } from '../feed-work.js';
import { isUnsent, type Gap } from '../gaps.js';
import { cameLate, partlyLoaded, tooLateToSend, type Losses } from '../guards.js';
import { checkTarget } from '../load/check-target.js';
import { commitPlan, doubtsAfter, type Draft } from '../load/plan-load.js';
import { keepsDateOf, sendVersion } from '../load/send-version.js';
import { doubtsAbout, hasNoPlan, recordsTaken, wasSent, type Conclusion, type Loaded } from '../state.js';
import { firehoseForVersions, keyedBy, leftOutOf, presentFields, targetIdentity } from '../target.js';
import { FileRanks } from './file-ranks.js';
import { whyHeld, type Compared } from './hold-version.js';
import { blockFeed, gapOf, gapsClosedBy, gapsClosedByWhole, gapsPassedTo, orderedFileIn } from './not-loaded.js';
import { openLoaded } from './open-loaded.js';
import { publishRecords } from './publish-records.js';

/** Compares a version's records with the loaded ones, applies the guards, and writes the results or plans the load. */
export class ResultStage {
  /** Settles when the version's `json` objects are uploaded. */
  private published: Promise<void> | undefined;
  /** All the version's records, for those objects. `read.files.records` loses the outdated ones. */
  private allRecords: string;
  private outdated = 0;
  private sent: boolean | undefined;
  private ranks: FileRanks | undefined;

  constructor(
    private readonly work: FeedWork,
    private readonly version: PendingVersion,
    private readonly read: RecordsRead,
  ) {
    this.allRecords = read.files.records;
  }

  /** Starts to write the `json` stage. Resolves to whether this attempt may. */
  async begin(): Promise<boolean> {
    const { work, version } = this;
    if (this.published) return true;
    const mayWrite = await work.begin(version.at);
    if (mayWrite)
      this.published = work.meanwhile(publishRecords(work, version.at, this.allRecords, version.superseded));
    return mayWrite;
  }

  async finishLate(): Promise<void> {
    const { work, version } = this;
    const { olderThan } = version;
    if (firehoseForVersions(work.settings)) return this.sendLate();
    const failure = olderThan && !work.readSettings.order ? cameLate(work.feed, version, olderThan) : undefined;
    await this.finishUnloaded(failure, { superseded: true });
  }

  /** Under `records: all`, a late snapshot is sent if it is replayed, or corrects an unsent one. What is loaded stays. */
  private async sendLate(): Promise<void> {
    const { work, version, read } = this;
    const { loaded } = work.journal.state;
    const isCorrection = this.mendedUnsent().some(({ failure }) => failure.type !== 'FileOutOfOrder');
    if (!version.replayOf && !(isCorrection && (await keepsDateOf(work, version.name))))
      return this.finishUnloaded(tooLateToSend(work.feed, version, version.olderThan), { superseded: true });
    const failure =
      !version.allowDeletions && (await whyHeld(work, version, read, loaded && { loaded, look: undefined }));
    if (failure) return this.finishUnloaded(failure, { superseded: true });
    await this.sendWhole(false);
    const conclusion = { ...this.conclusion(), mends: gapsClosedBy(work, version) };
    await this.finish(await this.writeResults(), conclusion, { superseded: true });
  }

  /** For a feed that has loaded nothing yet. */
  async loadAsAllNew(): Promise<void> {
    const { work } = this;
    const { records, files } = this.read;
    await this.openRanks();
    if (!(await this.passesGuards())) return;
    const conclusion = this.conclusion();
    const rest = { reloadNumber: work.journal.state.reload?.number };
    const next = work.meanwhile(this.firstIndex().then((index) => this.keepAsLoaded(index, rest)));
    if (this.sendsChanges && records > 0) {
      const isDoubted = doubtsAbout(work.journal.state, targetIdentity(work.settings)).length > 0;
      return this.plan(files.index, next, { changes: records, survivors: 0, conclusion, isAllNew: true }, isDoubted);
    }
    await this.sendWhole(true);
    await this.finish(await this.resultsOfAllNew(), { ...conclusion, loaded: await next });
  }

  private async firstIndex(): Promise<string> {
    const [from, to] = [this.read.files.index, join(this.work.folder, 'next-index')];
    if (this.ranks) await this.work.run('copyIndex', { from, to, setBy: this.ranks.number });
    return this.ranks ? to : from;
  }

  get sendsChanges(): boolean {
    return this.work.settings.load !== undefined && !firehoseForVersions(this.work.settings);
  }

  /** Under `records: all`. Without `isNews`, the partner has these records, unless the version was never sent. */
  async sendWhole(isNews: boolean): Promise<void> {
    const { work, version, read } = this;
    this.sent = firehoseForVersions(work.settings) ? isNews || this.isOwed() : undefined;
    if (!this.sent) return;
    const { at, name, replayOf: cameAt = at } = version;
    // A file with nothing in it has no header either.
    const memory =
      presentFields(read.memory).length > 0 ? read.memory : (work.journal.state.loaded?.memory ?? read.memory);
    this.sent = await sendVersion(work, { id: at, at, name, cameAt, path: this.allRecords, memory }, read.records);
  }

  /** Under `append`, the rows of a file that was never sent are news. */
  private isOwed(): boolean {
    const { journal, readSettings } = this.work;
    const { at, replayOf = at } = this.version;
    if (journal.state.block?.at === at || this.mendedUnsent().length > 0) return true;
    return !readSettings.append && !wasSent(journal.state, replayOf);
  }

  private mendedUnsent(): Gap[] {
    const closed = gapsClosedBy(this.work, this.version);
    return this.work.journal.state.gaps.filter((gap) => closed.includes(gap.at) && isUnsent(gap));
  }

  /** Writes the changes that create every record, and resolves to their path. */
  async listAsCreated(keyPrefix = ''): Promise<string> {
    const { work, read } = this;
    const [{ records, index }, changes] = [read.files, join(work.folder, 'changes.tsv')];
    await work.run('listAsCreated', { records, index, keyPrefix, changes });
    return changes;
  }

  /** The records file serves as the `_created` file. */
  async resultsOfAllNew(): Promise<Results> {
    const { files, records } = this.read;
    const empty = await this.writeResults();
    return { files: { ...empty.files, created: files.records }, counts: { ...empty.counts, created: records } };
  }

  async compareWith(loaded: Loaded, top: Baseline, look: TableLook | undefined): Promise<void> {
    const { work, read } = this;
    const { folder, run, readSettings: settings } = work;
    const { load } = work.settings;
    const [{ resend, reloadNumber }] = await Promise.all([checkTarget(work, loaded, look), this.openRanks(loaded)]);
    const { baseline, keepLayers, doubted, keepsAll, isRekeyed, unnamed } = await openLoaded(
      work,
      read,
      loaded,
      top,
      resend,
    );
    await this.dropOutdated(baseline);
    const request = { read, baseline, doubted, settings, keepsAll, resend, setBy: this.ranks?.number, folder };
    const comparison = await compare(run, request);
    if (!(await this.passesGuards({ loaded, baseline, comparison, outdated: this.outdated, look }))) return;

    const { deleted, kept, spared } = comparison;
    if (spared > 0 && read.unkeyed) {
      const cause = `the key of ${counted(read.unkeyed.count, 'row')} in error cannot be read`;
      const reason = `this version deletes nothing, because ${cause}. It lacks ${counted(spared, 'loaded record')}`;
      await this.addError({ stage: 'transform', reason, line: read.unkeyed.line });
    }
    const isTargetNew = resend === 'created';
    const isMerged =
      isRekeyed && keepsAll && (settings.key ?? []).some((part) => loaded.updatedFields?.includes(foldName(part)));
    const losses = { spared, stranded: load && !isTargetNew ? unnamed : 0, isMerged };
    const conclusion = { ...this.conclusion(losses), doubts: await doubtsAfter(work, loaded, baseline) };

    const keptLayers = keepLayers && work.meanwhile(keepLayers());
    const { count: changes, files, updatedFields } = await writeChanges(run, request, comparison);
    const learned = {
      updatedFields: keepsAll ? union(isRekeyed ? [] : loaded.updatedFields, updatedFields.map(foldName)) : undefined,
      sparseFields: union(loaded.sparseFields, this.foundSparse(loaded)),
    };
    const rest = { keptRecords: kept, reloadNumber, ...learned, ...work.seen(look), ...this.carriedOver(loaded) };
    const next = work.meanwhile(this.keepAsLoaded(files.index, rest, files.kept, keptLayers, comparison.keptFrom));
    if (this.sendsChanges && changes > 0) {
      const survivors = isTargetNew ? 0 : recordsTaken(loaded) - deleted;
      const mayBeThere = Boolean(doubted) || (isTargetNew && loaded.reloadNumber !== reloadNumber);
      return this.plan(files.changes, next, { changes, survivors, resend, conclusion }, mayBeThere);
    }
    await this.sendWhole(!this.version.replayOf || changes > 0 || isTargetNew);
    const results = await this.writeResults(files.changes);
    await this.finish(results, { ...conclusion, loaded: await next }, { left_out: leftOutOf(look, read.memory) });
  }

  private async openRanks(loaded?: Loaded): Promise<void> {
    this.ranks = await FileRanks.open(this.work, this.version, loaded);
  }

  private async dropOutdated(baseline: Baseline): Promise<void> {
    const { work, read } = this;
    const newer = this.ranks?.newer ?? [];
    if (newer.length === 0) return;
    await link(read.files.records, (this.allRecords = join(work.folder, 'all-records.json')));
    this.outdated = await work.run('dropSetBy', { files: read.files, baseline, numbers: newer });
  }

  /** Resolves to whether the version may load. If not, it has been recorded as held. */
  async passesGuards(compared?: Compared): Promise<boolean> {
    const { work, version } = this;
    const failure = version.allowDeletions ? undefined : await whyHeld(work, version, this.read, compared);
    if (!failure) return this.begin();
    if (this.published) await this.finishUnloaded(failure);
    else await blockFeed(work, version, failure);
    return false;
  }

  async finishUnloaded(failure: Failure | undefined, rest: Partial<Outcome> = {}): Promise<void> {
    const { work, version } = this;
    if (failure) await this.addError({ stage: 'load', reason: failure.message });
    const conclusion = failure && { gap: gapOf(work, version, failure), mends: gapsPassedTo(work, version) };
    await this.finish(await this.writeResults(), conclusion ?? {}, rest);
  }

  conclusion(found: Omit<Losses, 'records' | 'badRows'> = { spared: 0, stranded: 0 }): Conclusion {
    const { work, version, read } = this;
    const { records, errors, setAside, unkeyed } = read;
    const losses = { records, badRows: errors - setAside, unkeyedLine: unkeyed?.line, ...found };
    const failure = partlyLoaded(work.feed, version, losses, work.readSettings);
    const closedByWhole = firehoseForVersions(work.settings) ? gapsClosedByWhole(work, version) : undefined;
    return {
      gap: failure && {
        ...gapOf(work, version, failure),
        isLasting: found.stranded > 0 || found.isMerged || undefined,
      },
      mends: work.readSettings.deletes === false ? gapsClosedBy(work, version) : closedByWhole,
    };
  }

  private foundSparse(loaded: Loaded): string[] {
    const { isTable, records, memory, unfilled } = this.read;
    if (isTable || records === 0 || this.version.allowDeletions) return [];
    return [...presentFields(loaded.memory).filter((field) => memory.absent?.includes(field)), ...unfilled];
  }

  /** A late file and an empty one say nothing of how the partner's files look today. */
  carriedOver(loaded: Loaded): Partial<Loaded> {
    const { version, read } = this;
    const isEmptyChange = addsOnly(this.work.readSettings) && read.records === 0;
    if (!version.superseded && !isEmptyChange) return {};
    const present = presentFields(loaded.memory);
    const memory: FeedMemory = { ...read.memory, absent: read.memory.names.filter((name) => !present.includes(name)) };
    return {
      memory,
      endsInLineEnd: loaded.endsInLineEnd,
      renamed: loaded.renamed,
      ...(version.superseded && { file: loaded.file }),
    };
  }

  async plan(
    path: string,
    loaded: Promise<Loaded>,
    rest: Omit<Draft, 'at' | 'kind' | 'changesKey' | 'next'>,
    mayBeThere: boolean,
  ): Promise<void> {
    const { work, read, version } = this;
    const [changesKey, errorsKey, next] = await Promise.all([
      work.keep('changes.tsv', path),
      work.keep('errors.jsonl', read.files.errors),
      loaded,
      this.published,
    ]);
    const report = this.report();
    await commitPlan(
      work,
      { at: version.at, kind: 'version', changesKey, errorsKey, next, report, ...rest },
      mayBeThere,
    );
  }

  private report(): Pick<Outcome, 'records' | 'outdated'> {
    return { records: this.read.records, outdated: this.outdated || undefined };
  }

  private addError(entry: ErrorEntry): Promise<void> {
    return appendFile(this.read.files.errors, `${errorEntry(entry)}\n`);
  }

  writeResults(changes?: string): Promise<Results> {
    return this.work.run('writeResults', { changes, errors: this.read.files.errors, folder: this.work.folder });
  }

  private async keepAsLoaded(
    index: string,
    rest: Partial<Loaded>,
    kept = '',
    keptLayers?: Promise<Loaded['layers']>,
    keptFrom?: Set<number>,
  ): Promise<Loaded> {
    const { work, read, version, outdated } = this;
    const isOtherThanJson = outdated > 0 || work.journal.state.rereadAt === version.at;
    const [indexKey, recordsKey, keptKey, filesKey, layers] = await Promise.all([
      work.keep('index', index),
      isOtherThanJson ? work.keep('records.json', read.files.records) : undefined,
      rest.keptRecords ? work.keep('kept.jsonl', kept) : undefined,
      this.ranks?.keep(keptLayers ? undefined : keptFrom),
      keptLayers,
    ]);
    return { ...this.asLoaded(), indexKey, recordsKey, keptKey, filesKey, layers, ...rest };
  }

  /** What is loaded once the version is, as far as the version alone tells. */
  asLoaded(): Loaded {
    const { work, read, version, outdated } = this;
    const { readSettings: settings } = work;
    const renamed = Object.entries(settings.columns ?? {}).flatMap(([name, { from }]) => (from ? [[name, from]] : []));
    return {
      at: version.at,
      replayOf: version.replayOf,
      file: orderedFileIn(work, version),
      endsInLineEnd: read.ending?.hasLineEnd ?? false,
      versionRecords: read.records - outdated,
      keptRecords: 0,
      memory: read.memory,
      keyedBy: keyedBy(settings),
      ignored: settings.ignore,
      renamed: Object.fromEntries(renamed) as Record<string, string>,
      target: targetIdentity(work.settings),
    };
  }

  async finish(results: Results, conclusion: Conclusion & { loaded?: Loaded }, rest: Partial<Outcome> = {}) {
    const { at, replayOf = at } = this.version;
    await this.published;
    const outcome = {
      at,
      kind: 'version',
      ...this.report(),
      ...results.counts,
      sent: this.sent,
      failure: conclusion.gap?.failure,
      ...rest,
    } as const;
    await storeResults(this.work.store, { feed: this.work.feed, at }, results.files, outcome);
    await this.work.finish([outcome], { ...conclusion, sentVersion: this.sent ? replayOf : undefined }, hasNoPlan);
  }
}

function union(earlier: string[] = [], added: string[]): string[] | undefined {
  return earlier.length + added.length > 0 ? [...new Set([...earlier, ...added])].slice(0, LIMITS.columns) : undefined;
}
