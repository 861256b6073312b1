import { hash } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Failure } from '../../../domain/failures.js';
import { foldName } from '../../../domain/text.js';
import type { Baseline } from '../../../formats/diff/baseline.js';
import { batchPrefix } from '../../../formats/diff/change.js';
import { compare, openBaseline, writeChanges } from '../../../formats/diff/compare.js';
import type { RecordsRead } from '../../../formats/read-records.js';
import { ignoredFields } from '../../../formats/read-settings.js';
import type { PendingVersion } from '../../history/versions.js';
import type { FeedReader } from '../feed-reader.js';
import { mends } from '../gaps.js';
import { fetchBatch } from '../load/plan-reload.js';
import type { Batch, Loaded } from '../state.js';
import { presentFields } from '../target.js';
import { actionFor, findEarlier, held, isFixedName, type Action, type Earlier } from './resent.js';

/** Under `append`, only a file whose name or bytes have come before is compared, and only with that one. */
export class AppendComparison {
  constructor(
    private readonly work: FeedReader,
    private readonly version: PendingVersion,
    private readonly read: RecordsRead,
  ) {}

  /** A file with no rows changes nothing, unless it says that the file of its own, unique name had none. */
  earlierIn(batches: Batch[]): Earlier | undefined {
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

  /** Fetches the earlier batch and the refused changes. Most versions have neither, and need no baseline. */
  async openEarlier(loaded: Loaded | undefined, batch: Batch | undefined): Promise<Baseline | undefined> {
    const { work } = this;
    const { folder } = work;
    if (!batch && !loaded?.refused) return undefined;
    const none = join(folder, 'none');
    await writeFile(none, '');
    const records = (batch && (await fetchBatch(work, batch))) ?? { records: none, index: none };
    const refused = loaded?.refused && (await work.fetch(loaded.refused.changesKey, join(folder, 'refused.tsv')));
    const baseline = { ...records, refused };
    await openBaseline(work.run, baseline);
    return baseline;
  }

  /** `baseline` is from `openEarlier`. */
  async decide(earlier: Earlier, baseline: Baseline): Promise<Action | 'skip' | Failure> {
    const { work, version, read } = this;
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
    const indexes = { fresh: read.files.index, loaded: baseline.index };
    const overlap = {
      ...(await work.run('countShared', indexes)),
      isInOrder: await work.run('extendsLoaded', indexes),
      isAwaited: work.journal.state.gaps.some((gap) => gap.failure.type === 'PartlyLoaded' && mends(version, gap)),
      isSameShape: batch.shape === this.shape(),
    };
    return actionFor(feed, version, earlier, overlap, settings);
  }

  /** What decides whether equal rows give equal records. */
  shape(): string {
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

  /** Without a key, PostgreSQL can only remove a file's rows all together. A new id makes all the rows new. */
  idAfter(action: Action, earlier: Batch | undefined): Batch['id'] {
    const { work, version } = this;
    const keepsRows = action === 'extend' || (earlier?.name === version.name && Boolean(work.readSettings.key?.length));
    return earlier && keepsRows ? earlier.id : version.at;
  }

  /** `earlier` is the batch whose place the version takes, if any. */
  async changesFrom(baseline: Baseline, id: Batch['id'], earlier: Batch | undefined) {
    const { work, version, read } = this;
    const { readSettings: settings, folder, run } = work;
    const none = join(folder, 'none');
    async function inBatch(from: string, batch: Pick<Batch, 'name' | 'id'>): Promise<string> {
      await run('copyIndex', { from, to: `${from}.in-batch`, keyPrefix: batchPrefix(batch) });
      return `${from}.in-batch`;
    }
    const index = await inBatch(read.files.index, { name: version.name, id });
    const request = {
      // A correction takes the place of the whole file, so a bad row spares no earlier record.
      read: { ...read, unkeyed: undefined, files: { ...read.files, index, badKeys: none } },
      baseline: { ...baseline, index: earlier ? await inBatch(baseline.index, earlier) : none },
      settings,
      keepsAll: false,
      resend: undefined,
      folder,
    };
    const comparison = await compare(run, request);
    const { count, files } = await writeChanges(run, request, comparison);
    return { path: files.changes, changes: count, deleted: comparison.deleted };
  }
}
