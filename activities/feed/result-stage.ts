import { appendFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { DuckDBConnection } from '@duckdb/node-api';
import { objectionOfTarget, targetIdentity } from '../../adapters/load/open-target.js';
import { tooManyDeletions } from '../../domain/feed/deletion-guard.js';
import type { ErrorEntry, Outcome } from '../../domain/feed/outcome.js';
import { hasNoPlan, type Loaded, type Plan } from '../../domain/feed/state.js';
import { counted } from '../../domain/quantities.js';
import type { PendingVersion } from '../../domain/versions.js';
import type { Baseline } from '../../formats/diff/baseline.js';
import { compare } from '../../formats/diff/compare.js';
import { toTsv, writeIndex } from '../../formats/diff/index-tables.js';
import { writeChanges } from '../../formats/diff/write-changes.js';
import type { Results } from '../../formats/diff/write-results.js';
import type { RecordsRead } from '../../formats/read-records.js';
import { errorEntry } from '../../formats/records/error-entry.js';
import type { FeedWork } from './feed-work.js';
import { keyedBy } from './fetch-baseline.js';

/** What follows once a version's records are known. Its `json` objects are on their way up, until `published`. */
export class ResultStage {
  constructor(
    private readonly work: FeedWork,
    private readonly db: DuckDBConnection,
    private readonly version: PendingVersion,
    private readonly read: RecordsRead,
    private readonly published: Promise<void>,
  ) {}

  async finishUnloaded(why: Pick<Outcome, 'failure' | 'superseded'>): Promise<void> {
    await this.finish(await this.writeResults(), undefined, why);
  }

  /** For a feed that has loaded nothing yet. With nowhere to send them, the records are the `_created` file as they stand. */
  async finishAsAllNew(): Promise<void> {
    const { work, db } = this;
    const { records, files } = this.read;
    const pathOf = (name: string) => join(work.folder, name);
    const [index, keys, changes] = [pathOf('index.parquet'), pathOf('keys.tsv'), pathOf('changes.tsv')];
    const keepIndex = () => writeIndex(db, 'fresh', index).then(() => this.keepAsLoaded(index));
    if (work.settings.load && records > 0) {
      await db.run(`COPY (SELECT key, line FROM fresh ORDER BY start) ${toTsv(keys)}`);
      const next = work.meanwhile(keepIndex());
      await work.run('listAsCreated', { records: files.records, keys, changes });
      return this.plan(changes, records, next);
    }
    const empty = await this.writeResults();
    const results = {
      files: { ...empty.files, created: files.records },
      counts: { ...empty.counts, created: records },
    };
    await this.finish(results, await keepIndex());
  }

  async compareWith(loaded: Loaded, baseline: Baseline): Promise<void> {
    const { work, read, version } = this;
    const { feed, folder, readSettings: settings } = work;
    const { load } = work.settings;
    const sendsAll = Boolean(load) && loaded.target !== targetIdentity(work.settings);
    const request = { read, baseline, settings, sendsAll, folder };
    const { deleted, kept, spared } = await compare(this.db, work.run, request);

    const shrinkage = {
      before: loaded.versionRecords + loaded.keptRecords,
      deleted,
      after: read.records + kept,
    };
    const failure = version.allowDeletions
      ? undefined
      : (tooManyDeletions(feed, shrinkage, settings.max_deletions) ??
        (await objectionOfTarget({ feed, settings: work.settings, before: loaded.memory, after: read.memory })));
    if (failure) {
      await this.addError({ stage: 'load', reason: failure.message });
      return this.finishUnloaded({ failure });
    }
    if (spared > 0 && read.unkeyed) {
      const cause = `the key of ${counted(read.unkeyed.count, 'row')} in error cannot be read`;
      const reason = `this version deletes nothing, because ${cause}. It lacks ${counted(spared, 'loaded record')}`;
      await this.addError({ stage: 'transform', reason, line: read.unkeyed.line });
    }

    const { count: changes, files } = await writeChanges(this.db, work.run, request);
    const next = work.meanwhile(this.keepAsLoaded(files.index, kept, files.kept));
    if (!load || changes === 0) return this.finish(await this.writeResults(files.changes), await next);
    await this.plan(files.changes, changes, next);
  }

  private async plan(path: string, changes: number, loaded: Promise<Loaded>): Promise<void> {
    const { work, read, version } = this;
    const [changesKey, errorsKey, next] = await Promise.all([
      work.keep('changes.tsv', path),
      work.keep('errors.jsonl', read.files.errors),
      loaded,
      this.published,
    ]);
    const plan: Plan = {
      at: version.at,
      kind: 'version',
      changesKey,
      errorsKey,
      changes,
      sent: 0,
      refusalKeys: [],
      next,
    };
    await work.commit({ type: 'planned', plan }, hasNoPlan);
  }

  private addError(entry: ErrorEntry): Promise<void> {
    return appendFile(this.read.files.errors, `${errorEntry(entry)}\n`);
  }

  private writeResults(changes?: string): Promise<Results> {
    return this.work.run('writeResults', { changes, errors: this.read.files.errors, folder: this.work.folder });
  }

  private async keepAsLoaded(index: string, keptRecords = 0, kept = ''): Promise<Loaded> {
    const { work, read } = this;
    const [indexKey, keptKey] = await Promise.all([
      work.keep('index.parquet', index),
      keptRecords > 0 ? work.keep('kept.jsonl', kept) : undefined,
    ]);
    return {
      at: this.version.at,
      versionRecords: read.records,
      keptRecords,
      indexKey,
      keptKey,
      memory: read.memory,
      keyedBy: keyedBy(work.readSettings),
      target: targetIdentity(work.settings),
    };
  }

  private async finish(results: Results, loaded?: Loaded, rest: Partial<Outcome> = {}): Promise<void> {
    const { at } = this.version;
    await this.published;
    await this.work.publish(at, results);
    await this.work.finish(
      { at, kind: 'version', records: this.read.records, ...results.counts, ...rest },
      loaded,
      hasNoPlan,
    );
  }
}
