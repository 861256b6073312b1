import type { TableLook } from '../../../connectors/contracts/target.js';
import type { Failure } from '../../../domain/failures.js';
import { jsonKey } from '../../../domain/layout.js';
import { counted } from '../../../domain/text.js';
import type { Baseline } from '../../../formats/diff/baseline.js';
import { batchPrefix } from '../../../formats/diff/change.js';
import type { RecordsRead } from '../../../formats/read-records.js';
import type { PendingVersion } from '../../history/versions.js';
import type { FeedWork } from '../feed-work.js';
import { mends, sentMsOf, type Gap } from '../gaps.js';
import { tooManyDeletions, tooManyErrors } from '../guards.js';
import { checkTarget, whyUntraceable } from '../load/check-target.js';
import { doubtsAfter } from '../load/plan-load.js';
import { removalOfDoubted } from '../load/plan-reload.js';
import { planRepair } from '../load/plan-repair.js';
import { doubtsAbout, recordsIn, recordsTaken, type Batch, type Loaded } from '../state.js';
import { firehoseForVersions, leftOutOf, targetIdentity } from '../target.js';
import { AppendComparison } from './append-comparison.js';
import { findFollowers, joinFollowers } from './followers.js';
import { orderedFileIn } from './not-loaded.js';
import { held, type Action, type Earlier } from './resent.js';
import type { ResultStage } from './result-stage.js';

/** Adds a version's rows to the feed. */
export class AppendStage {
  private readonly comparison: AppendComparison;

  constructor(
    private readonly work: FeedWork,
    private readonly version: PendingVersion,
    private readonly read: RecordsRead,
    private readonly stage: ResultStage,
  ) {
    this.comparison = new AppendComparison(work, version, read);
  }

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

    const earlier = this.comparison.earlierIn(batches);
    const baseline = await this.comparison.openEarlier(loaded, earlier?.batch);
    if (!(await stage.passesGuards(loaded && { loaded, look }))) return;
    const action = earlier && baseline ? await this.decide(earlier, baseline, look) : 'add';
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
    const joined = changesPath ? await joinFollowers(work, leader, waiting, changesPath) : [];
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

  private async decide(
    earlier: Earlier,
    baseline: Baseline,
    look: TableLook | undefined,
  ): Promise<Action | 'skip' | Failure> {
    const action = await this.comparison.decide(earlier, baseline);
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

  private async batchAfter(action: Action, earlier: Batch | undefined, isJsonOurs: boolean): Promise<Batch> {
    const { work, version, read } = this;
    const { name, sha256, at, replayOf: received = at } = version;
    const id = this.comparison.idAfter(action, earlier);
    const times = [received, ...(earlier?.name === name ? [earlier.since, earlier.until] : [])].sort();
    const recordsKey = isJsonOurs ? jsonKey(work.feed, at) : work.journal.newBatchKey();
    if (!isJsonOurs) await work.store.putFile(recordsKey, read.files.records);
    return {
      id,
      replaces: id === earlier?.id ? undefined : earlier?.id,
      name,
      since: times[0]!,
      until: times.at(-1)!,
      sha256,
      sentMs: sentMsOf(version),
      recordsKey,
      records: read.records,
      shape: this.comparison.shape(),
    };
  }

  private async listChanges(batch: Batch, earlier: Batch | undefined, baseline: Baseline | undefined) {
    const { read, stage } = this;
    if (!baseline) return { path: () => stage.listAsCreated(batchPrefix(batch)), changes: read.records, deleted: 0 };
    const { path, ...counts } = await this.comparison.changesFrom(baseline, batch.id, earlier);
    return { path: async () => path, ...counts };
  }

  /** The next file of a name does not bring what an earlier file of that name lacked. */
  private closes(gap: Gap, action: Action): boolean {
    const { version, read } = this;
    if (version.replayOf) return mends(version, gap);
    if (read.records === 0 && action === 'add' && gap.failure.type !== 'BadData') return false;
    return mends(version, gap) && (action !== 'add' || !['FileResent', 'PartlyLoaded'].includes(gap.failure.type));
  }
}
