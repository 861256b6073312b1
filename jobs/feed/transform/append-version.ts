import { hash } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { DuckDBConnection } from '@duckdb/node-api';
import type { TableLook } from '../../../connectors/contracts/target.js';
import type { Failure } from '../../../domain/failures.js';
import { jsonKey } from '../../../domain/layout.js';
import { counted, foldName } from '../../../domain/text.js';
import type { Baseline } from '../../../formats/diff/baseline.js';
import { batchPrefix } from '../../../formats/diff/change.js';
import { compare, extendsLoaded, openBaseline } from '../../../formats/diff/compare.js';
import { countOf, prefixKeys } from '../../../formats/diff/index-tables.js';
import { writeChanges } from '../../../formats/diff/write-changes.js';
import type { RecordsRead } from '../../../formats/read-records.js';
import { ignoredFields } from '../../../formats/read-settings.js';
import type { PendingVersion } from '../../history/versions.js';
import type { FeedWork } from '../feed-work.js';
import { mends, sentMsOf, type Gap } from '../gaps.js';
import { tooManyDeletions, tooManyErrors } from '../guards.js';
import { checkTarget, whyUntraceable } from '../load/check-target.js';
import { doubtsAfter } from '../load/plan-load.js';
import { fetchBatch, removalOfDoubted } from '../load/plan-reload.js';
import { planRepair } from '../load/plan-repair.js';
import { doubtsAbout, recordsIn, recordsTaken, type Batch, type Loaded } from '../state.js';
import { firehoseForVersions, leftOutOf, presentFields, targetIdentity } from '../target.js';
import { findFollowers, joinFollowers } from './followers.js';
import { orderedFileIn } from './not-loaded.js';
import { actionFor, findEarlier, held, isFixedName, type Action, type Earlier } from './resent.js';
import type { ResultStage } from './result-stage.js';

/** Adds a version's rows to the feed. Only a file whose name or bytes have come before is compared, and only with that one. */
export class AppendStage {
  constructor(
    private readonly work: FeedWork,
    private readonly db: DuckDBConnection,
    private readonly version: PendingVersion,
    private readonly read: RecordsRead,
    private readonly stage: ResultStage,
  ) {}

  async run(loaded: Loaded | undefined, batches: Batch[], look: TableLook | undefined): Promise<void> {
    const { work, version, read, stage } = this;
    const isWhole = firehoseForVersions(work.settings) !== undefined;
    const isDoubted = !isWhole && doubtsAbout(work.journal.state, targetIdentity(work.settings)).length > 0;
    const check = loaded && (await checkTarget(work, loaded, look));
    // The version stays pending, and is read again once the target has the earlier files.
    if (loaded && !isWhole && recordsIn(loaded) > 0 && (check?.resend || isDoubted)) return planRepair(work, loaded);
    const clearKey = isDoubted ? await removalOfDoubted(work, look) : undefined;
    // An earlier attempt may have written it with other settings, and history is never rewritten.
    const isJsonOurs = !(await work.store.stat(jsonKey(work.feed, version.at)));
    if (!(await stage.begin())) return;

    const earlier = this.earlierIn(batches);
    const baseline = await this.openEarlier(loaded, earlier?.batch);
    if (!(await stage.passesGuards(loaded && { loaded, look }))) return;
    const action = earlier ? await this.decide(earlier, look) : 'add';
    if (action === 'skip') return stage.finishUnloaded(undefined);
    if (typeof action === 'object') return stage.finishUnloaded(action);

    const succeeded = action === 'add' ? undefined : earlier?.batch;
    const batch = await this.batchAfter(action, succeeded, isJsonOurs);
    const { path, changes, deleted } = await this.listChanges(batch, succeeded, baseline);
    const conclusion = {
      ...stage.conclusion(),
      mends: work.journal.state.gaps.filter((gap) => this.closes(gap, action)).map(({ at }) => at),
      doubts: await doubtsAfter(work, loaded),
    };
    const leader = { version, read, batch, earlier: batches };
    const waiting = baseline || isWhole ? [] : await findFollowers(work, leader);
    const changesPath = (stage.sendsChanges || waiting.length > 0) && changes > 0 && (await path());
    const joined = changesPath ? await joinFollowers(work, this.db, leader, waiting, changesPath) : [];
    const joinedRecords = joined.reduce((sum, { count }) => sum + count, 0);
    const next: Loaded = {
      ...stage.asLoaded(),
      keptRecords: (loaded ? recordsIn(loaded) : 0) - (succeeded?.records ?? 0) + joinedRecords,
      added:
        read.records > 0 || succeeded
          ? { turn: work.turn, batches: [batch, ...joined.map((each) => each.batch)] }
          : undefined,
      reloadNumber: work.journal.state.reload?.number,
      ...work.seen(look),
      ...(loaded && stage.carriedOver(loaded)),
    };
    const last = joined.at(-1)?.version;
    if (last) Object.assign(next, { at: last.at, file: orderedFileIn(work, last) });
    if (changesPath) {
      const survivors = loaded ? recordsTaken(loaded) - deleted : 0;
      const followers = joined.map(({ at, start, count }) => ({ at, start, count }));
      const plan = { changes: changes + joinedRecords, survivors, conclusion, clearKey, replaced: deleted, followers };
      return stage.plan(changesPath, Promise.resolve(next), plan, isDoubted);
    }
    await stage.sendWhole(changes > 0 || (action === 'add' && !version.replayOf) || check?.resend === 'created');
    const results = await (baseline ? stage.writeResults(await path()) : stage.resultsOfAllNew());
    await stage.finish(results, { ...conclusion, loaded: next }, { left_out: leftOutOf(look, read.memory) });
  }

  /** A file with no rows changes nothing, unless it says that the file of its own, unique name had none. */
  private earlierIn(batches: Batch[]): Earlier | undefined {
    const { work, version, read } = this;
    const { readSettings: settings } = work;
    if (read.records > 0) return findEarlier(batches, version, settings);
    if (isFixedName(version.name, settings.match) || (read.isBlank && !settings.trailer)) return undefined;
    return findEarlier(
      batches.filter(({ name }) => name === version.name),
      version,
      settings,
    );
  }

  /** Puts the earlier batch and the refused changes into the database. Most versions have neither, and need no baseline. */
  private async openEarlier(loaded: Loaded | undefined, batch: Batch | undefined): Promise<Baseline | undefined> {
    const { work, db } = this;
    const { folder, readSettings: settings } = work;
    if (!batch && !loaded?.refused) return undefined;
    const none = join(folder, 'none');
    await writeFile(none, '');
    const records = (batch && (await fetchBatch(work, batch))) ?? { records: none, index: none };
    const refused = loaded?.refused && (await work.fetch(loaded.refused.changesKey, join(folder, 'refused.tsv')));
    const baseline = { ...records, refused };
    await openBaseline(db, work.run, { baseline, settings, folder });
    return baseline;
  }

  private async decide(earlier: Earlier, look: TableLook | undefined): Promise<Action | 'skip' | Failure> {
    const { work, db, version } = this;
    const { feed, readSettings: settings } = work;
    const { batch, by } = earlier;
    if (!(await work.store.stat(batch.recordsKey))) {
      if (by === 'version' && version.sha256 === batch.sha256) return 'skip';
      if (by === 'variant' || (by !== 'version' && settings.resent === 'add')) return 'add';
      return held(
        `${version.name} came again, and retention has removed the earlier file, so the two cannot be compared`,
        `To load it, delete the earlier rows yourself, set \`resent: add\`, and run \`quayside apply\` and \`quayside replay ${feed}\`. ` +
          `To go on without it, run \`quayside dismiss ${feed}\`.`,
      );
    }
    const overlap = {
      equal: await countOf(db, 'loaded SEMI JOIN fresh USING (key, fingerprint)'),
      known: await countOf(db, 'loaded SEMI JOIN fresh USING (key)'),
      isInOrder: await extendsLoaded(db),
      isAwaited: work.journal.state.gaps.some((gap) => gap.failure.type === 'PartlyLoaded' && mends(version, gap)),
      isSameShape: batch.shape === this.shape(),
    };
    const action = actionFor(feed, version, earlier, overlap, settings);
    return action === 'replace' ? ((await this.whyNotReplace(earlier, look)) ?? action) : action;
  }

  private async whyNotReplace(
    { batch, namesakes }: Earlier,
    look: TableLook | undefined,
  ): Promise<Failure | undefined> {
    const { work, version, read } = this;
    const { feed, readSettings: settings } = work;
    const finding = `${version.name} should replace the ${counted(batch.records, 'row')} of ${batch.name}`;
    const dismiss = `To go on without it, run \`quayside dismiss ${feed}\`.`;
    if (look && namesakes > 1 && !settings.key?.length)
      return held(
        `${finding}, but the table has rows of ${namesakes} files with that name, and no key to tell them apart`,
        dismiss,
      );
    const untraceable = await whyUntraceable(work, look);
    if (untraceable)
      return held(finding, `${untraceable} Then run \`quayside apply\` and \`quayside replay ${feed}\`. ${dismiss}`);
    if (version.allowDeletions) return undefined;
    const losses = { records: read.records, badRows: read.errors - read.setAside };
    if (tooManyErrors(feed, version.at, losses, settings))
      return held(
        `${finding}, but it has ${counted(losses.badRows, 'bad row')}`,
        `\`quayside get ${feed} --stage error --at ${version.at}\` gives the reasons. To load its good rows, run \`quayside replay ${feed} --allow-deletions\`.`,
      );
    const shrinkage = {
      before: batch.records,
      after: read.records,
      deleted: Math.max(0, batch.records - read.records),
    };
    return tooManyDeletions(feed, shrinkage, settings.max_deletions);
  }

  /** What decides whether equal rows give equal records. */
  private shape(): string {
    const { readSettings: settings } = this.work;
    const { columns, key, sql, decimal, date_format, trim, encoding, lists } = settings;
    const fields = presentFields(this.read.memory).map(foldName).sort();
    const text = JSON.stringify([
      fields,
      ignoredFields(settings),
      columns,
      key,
      sql,
      decimal,
      date_format,
      trim,
      encoding,
      lists,
    ]);
    return hash('sha256', text, 'base64url').slice(0, 11);
  }

  private async batchAfter(action: Action, earlier: Batch | undefined, isJsonOurs: boolean): Promise<Batch> {
    const { work, version, read } = this;
    const { name, sha256, at, replayOf: received = at } = version;
    // Without a key, PostgreSQL can only remove a file's rows all together. A new id makes all the rows new.
    const keepsRows = action === 'extend' || (earlier?.name === name && Boolean(work.readSettings.key?.length));
    const times = [received, ...(earlier?.name === name ? [earlier.since, earlier.until] : [])].sort();
    const recordsKey = isJsonOurs ? jsonKey(work.feed, at) : work.journal.newBatchKey();
    if (!isJsonOurs) await work.store.putFile(recordsKey, read.files.records);
    return {
      id: earlier && keepsRows ? earlier.id : at,
      replaces: keepsRows ? undefined : earlier?.id,
      name,
      since: times[0]!,
      until: times.at(-1)!,
      sha256,
      sentMs: sentMsOf(version),
      recordsKey,
      records: read.records,
      shape: this.shape(),
    };
  }

  private async listChanges(batch: Batch, earlier: Batch | undefined, baseline: Baseline | undefined) {
    const { work, db, read, stage } = this;
    if (!baseline) return { path: () => stage.listAsCreated(batchPrefix(batch)), changes: read.records, deleted: 0 };
    await prefixKeys(db, 'fresh', batchPrefix(batch));
    await (earlier ? prefixKeys(db, 'loaded', batchPrefix(earlier)) : db.run('DELETE FROM loaded'));
    // A correction takes the place of the whole file, so a bad row spares no earlier record.
    const whole = { ...read, unkeyed: undefined, files: { ...read.files, badKeys: join(work.folder, 'none') } };
    const { readSettings: settings, folder } = work;
    const request = { read: whole, baseline, settings, keepsAll: false, resend: undefined, folder };
    const { deleted } = await compare(db, request);
    const { count, files } = await writeChanges(db, work.run, request);
    return { path: async () => files.changes, changes: count, deleted };
  }

  /** The next file of a name does not bring what an earlier file of that name lacked. */
  private closes(gap: Gap, action: Action): boolean {
    const { version, read } = this;
    if (version.replayOf) return mends(version, gap);
    if (read.records === 0 && action === 'add' && gap.failure.type !== 'BadData') return false;
    return mends(version, gap) && (action !== 'add' || !['FileResent', 'PartlyLoaded'].includes(gap.failure.type));
  }
}
