import { join } from 'node:path';
import { filesHolding } from '../../domain/delta-sharing/digests.js';
import type { Change, KnownFile } from '../../domain/delta-sharing/progress.js';
import { isFailure } from '../../domain/failures.js';
import { readParquet } from '../../formats/parquet/read-parquet.js';
import { DownloadFailed, type FileSource } from './file-source.js';
import type { Poll } from './poll.js';
import { markFiles } from './progress-journal.js';
import { withWorkbench } from './workbench.js';

/**
 * Decides on the files that came into a partition while others vanished. If some of them hold exactly the vanished
 * rows, that was a compaction, and only the rest are new. Otherwise old and new rows cannot be told apart.
 */
export async function settleRewrite(poll: Poll, source: FileSource, suspects: KnownFile[]): Promise<void> {
  const read: { id: string; size: number; digest: string }[] = [];
  for (const { id } of suspects) {
    try {
      const { size } = await source.find(id);
      const digest = await withWorkbench(poll, async (folder, db) => {
        const [file] = await readParquet(db, [await source.download(id, join(folder, 'suspect.parquet'))]);
        return file!.digest();
      });
      read.push({ id, size, digest });
    } catch (error) {
      if (isFailure(error, 'BadData')) continue;
      if (!(error instanceof DownloadFailed)) throw error;
      const failure = { type: error.type, message: error.message };
      return markFiles(poll.journal, () => suspects.map(({ id, stage }) => ({ id, stage, failure })));
    }
  }
  read.sort((one, other) => other.size - one.size);
  const compacted = filesHolding(read, suspects[0]!.replaces!);
  const digests = new Map(read.map(({ id, digest }) => [id, digest]));
  const old = new Set(compacted?.map(({ id }) => id));
  await markFiles(poll.journal, () =>
    suspects.map(({ id }): Change => ({
      id,
      digest: digests.get(id),
      stage: !compacted ? 'held' : old.has(id) ? 'done' : 'due',
    })),
  );
}
