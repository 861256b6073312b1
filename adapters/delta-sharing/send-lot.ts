import { hash } from 'node:crypto';
import { join } from 'node:path';
import pLimit from 'p-limit';
import type { Change, KnownFile } from '../../domain/delta-sharing/progress.js';
import { failureOf, type Failure } from '../../domain/failures.js';
import { ParquetFile } from '../../formats/parquet/parquet-file.js';
import { sendRows, type Rows } from '../firehose/send-rows.js';
import { DownloadFailed, type FileSource } from './file-source.js';
import type { Poll } from './poll.js';
import { markFiles } from './progress-journal.js';
import { withWorkbench } from './workbench.js';

const DOWNLOADS_AT_ONCE = 8;

/**
 * Puts some files in the outbox together, and resolves to why others were set aside. It downloads and converts at once,
 * and waits for `turn` only to render, so that lots overlap and still arrive in order.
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
    // A bad file can take the lot's DuckDB down with it, so its neighbours start again.
    const failures: Failure[] = [];
    const middle = lot.length >> 1;
    for (const half of [lot.slice(0, middle), lot.slice(middle)])
      failures.push(...(await sendLot(poll, source, half, turn)));
    return failures;
  }
}

function sendTogether(poll: Poll, source: FileSource, lot: KnownFile[], turn: Promise<unknown>): Promise<Failure[]> {
  const { services, firehose, journal, client, signal } = poll;
  return withWorkbench(poll, async (folder, db) => {
    const pathAt = (place: number) => join(folder, `${place}.parquet`);
    const limit = pLimit(DOWNLOADS_AT_ONCE);
    const downloads = await Promise.allSettled(
      lot.map(({ id }, place) => limit(() => source.download(id, pathAt(place)))),
    );

    const refused: (Change & { failure: Failure })[] = [];
    const ready: { id: string; digest?: string; rows: Rows }[] = [];
    for (const [place, { id, day, stage }] of lot.entries()) {
      const download = downloads[place]!;
      if (download.status === 'rejected') {
        if (!(download.reason instanceof DownloadFailed)) throw download.reason;
        refused.push({ id, stage, failure: failureOf(download.reason) });
        continue;
      }
      const { table, partitionValues } = await source.find(id);
      const file = await ParquetFile.open(db, pathAt(place), table, partitionValues);
      await file.prepare();
      const rows: Rows = {
        key: `${client.name.toLowerCase()}/${id}`,
        label: `${inName(id)}-${day}`,
        columns: table.columns.map(({ name }) => name),
        open: () => file.rows(),
      };
      ready.push({ id, rows, digest: journal.state.position?.hasHistory ? undefined : await file.digest() });
    }
    await setAside(poll, refused);

    await turn;
    await markFiles(journal, () => ready.map(({ id, digest }) => ({ id, digest, stage: 'started' })));
    if (ready.length > 0)
      await sendRows(
        services,
        firehose,
        ready.map(({ rows }) => rows),
        signal,
      );
    await markFiles(journal, () => ready.map(({ id }) => ({ id, stage: 'done' })));
    return refused.map(({ failure }) => failure);
  });
}

async function setAside({ services, firehose, journal }: Poll, changes: (Change & { failure: Failure })[]) {
  await markFiles(journal, () => changes);
  for (const { id, failure } of changes)
    services.log.warn(
      { firehose: firehose.id },
      `Firehose ${firehose.id} set the file ${id} aside: ${failure.message}`,
    );
}

/** The provider chooses ids, and one may hold anything. */
const inName = (id: string): string => (/^[\w.-]{1,64}$/.test(id) ? id : hash('sha256', id).slice(0, 32));
