import { hash } from 'node:crypto';
import { join } from 'node:path';
import pLimit from 'p-limit';
import { failureOf, type Failure } from '../../domain/failures.js';
import { readParquet } from '../../formats/parquet/read-parquet.js';
import type { LocalFile } from '../../formats/parquet/rows-sql.js';
import { columnTypeOf } from '../../formats/parquet/table.js';
import type { Rows } from '../contracts/input.js';
import { DownloadFailed, type FileSource } from './file-source.js';
import { markFiles, withWorkbench, type Poll } from './poll.js';
import type { Change, KnownFile } from './progress.js';

type Refusal = Change & { failure: Failure };

const DOWNLOADS_AT_ONCE = 16;

/**
 * Puts a batch of files in the outbox, and resolves to the failures of the files that were set aside. Downloading and
 * converting start at once. Only rendering waits for `turn`, so batches overlap but still arrive in order.
 */
export async function sendLot(
  poll: Poll,
  source: FileSource,
  lot: KnownFile[],
  turn: Promise<unknown>,
): Promise<Failure[]> {
  try {
    return await sendTogether(poll, source, lot, turn);
  } catch (error) {
    poll.signal.throwIfAborted();
    const { type, message } = failureOf(error);
    if (type !== 'BadData') throw error;
    if (lot.length === 1) {
      const failure = { type, message: `The file cannot be converted: ${message}` };
      await setAside(poll, [{ id: lot[0]!.id, stage: 'due', failure }]);
      return [failure];
    }
    // A bad file can crash the batch's DuckDB. Each half is tried again, until the bad file is alone.
    const failures: Failure[] = [];
    const middle = lot.length >> 1;
    for (const half of [lot.slice(0, middle), lot.slice(middle)])
      failures.push(...(await sendLot(poll, source, half, turn)));
    return failures;
  }
}

function sendTogether(poll: Poll, source: FileSource, lot: KnownFile[], turn: Promise<unknown>): Promise<Failure[]> {
  const { journal, client } = poll;
  return withWorkbench(poll, async (folder, db) => {
    const { arrived, refused } = await downloadBatch(source, lot, folder);
    const started: Change[] = [];
    const outputs: Rows[] = [];
    for (const [place, file] of (await readParquet(db, arrived)).entries()) {
      const { id, day, table } = arrived[place]!;
      await file.prepare();
      const digest = journal.state.position?.hasHistory ? undefined : await file.digest();
      started.push({ id, stage: 'started', digest });
      outputs.push({
        key: `${client.name.toLowerCase()}/${id}`,
        label: `${idForFileName(id)}-${day}`,
        columns: table.columns.map(({ name }) => name),
        types: table.columns.map(columnTypeOf),
        mayLackColumns: true,
        open: () => file.rows(),
      });
    }
    await setAside(poll, refused);

    await turn;
    await markFiles(journal, () => started);
    if (outputs.length > 0) await poll.sendRows(outputs);
    await markFiles(journal, () => started.map(({ id }) => ({ id, stage: 'done' })));
    return refused.map(({ failure }) => failure);
  });
}

async function downloadBatch(source: FileSource, lot: KnownFile[], folder: string) {
  const limit = pLimit(DOWNLOADS_AT_ONCE);
  const downloads = await Promise.allSettled(
    lot.map(({ id }, place) => limit(() => source.download(id, join(folder, `${place}.parquet`)))),
  );
  const arrived: (LocalFile & Pick<KnownFile, 'id' | 'day'>)[] = [];
  const refused: Refusal[] = [];
  for (const [place, { id, day, stage }] of lot.entries()) {
    const download = downloads[place]!;
    if (download.status === 'fulfilled') arrived.push({ ...download.value, id, day });
    else if (download.reason instanceof DownloadFailed)
      refused.push({ id, stage, failure: failureOf(download.reason) });
    else throw download.reason;
  }
  return { arrived, refused };
}

async function setAside({ journal, warn }: Poll, changes: Refusal[]) {
  await markFiles(journal, () => changes);
  for (const { id, failure } of changes) warn(`set the file ${id} aside: ${failure.message}`);
}

/** The provider chooses ids, and one may hold anything. */
const idForFileName = (id: string): string => (/^[\w.-]{1,64}$/.test(id) ? id : hash('sha256', id).slice(0, 32));
