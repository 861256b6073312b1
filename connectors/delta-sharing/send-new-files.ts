import { join } from 'node:path';
import { pMapIterable } from 'p-map';
import { isFailure, isTransient, QuaysideError } from '../../domain/failures.js';
import { groupBy, inLots } from '../../domain/grouping.js';
import { filesHolding } from '../../formats/parquet/digests.js';
import { readParquet } from '../../formats/parquet/read-parquet.js';
import type { PollStep } from '../contracts/input.js';
import { DownloadFailed, FileSource } from './file-source.js';
import { markFiles, withWorkbench, type Poll } from './poll.js';
import { changesBySettings, isWaiting, openFiles, type Change, type KnownFile } from './progress.js';
import { sendLot } from './send-lot.js';

/** Small files share their statements, one write to the store and one wake-up. */
const LOT = { bytes: 4_000_000, files: 200 };
const LOTS_AT_ONCE = 2;
/** Other heavy work gets its turn. */
const LONGEST_TURN_MS = 5 * 60_000;
/** So many mean that the storage is down, and not that some files are. */
const MOST_NETWORK_FAILURES = 16;

/** Sends the oldest waiting files: those that one query lists, for as long as one turn lasts. */
export async function sendNewFiles(poll: Poll): Promise<PollStep> {
  const { journal, settings, client } = poll;
  const { position } = journal.state;
  if (
    position?.name !== client.name.toLowerCase() ||
    JSON.stringify(position.filter) !== JSON.stringify(settings.filter)
  )
    return 'changed';
  const endMs = Date.now() + LONGEST_TURN_MS;
  const waiting = () => openFiles(journal.state).filter(isWaiting);
  const queryOf = ({ id }: KnownFile) => journal.state.queries.get(id)!;
  const [oldest] = waiting();
  if (oldest) {
    const query = queryOf(oldest);
    const source = new FileSource(poll, query);
    await source.find(oldest.id);
    const listed = () => waiting().filter((file) => JSON.stringify(queryOf(file)) === JSON.stringify(query));

    const suspects = listed().filter(({ stage }) => stage === 'suspect');
    for (const rewrite of groupBy(suspects, ({ replaces }) => replaces!)) await settleRewrite(poll, source, rewrite);
    await markFiles(journal, (progress) => changesBySettings(progress, settings));
    await sendInLots(poll, source, listed(), endMs);
  }
  if (await poll.hasChanged()) return 'changed';
  if (waiting().length > 0) return 'more';

  const open = openFiles(journal.state);
  const held = open.filter(({ stage }) => stage === 'held').length;
  if (held > 0) poll.warn(`holds ${held} rewritten files back`);
  const failure = open.find((file) => file.failure && isTransient(file.failure))?.failure;
  if (failure) throw new QuaysideError(failure.type, failure.message);
  return 'done';
}

async function sendInLots(poll: Poll, source: FileSource, files: KnownFile[], endMs: number): Promise<void> {
  const sized = await Promise.all(files.map(async (file) => ({ file, size: (await source.find(file.id)).size })));
  async function* lots(): AsyncGenerator<KnownFile[]> {
    for (const lot of inLots(sized, LOT.bytes, ({ size }) => Math.max(size, LOT.bytes / LOT.files))) {
      if (Date.now() > endMs || (await poll.hasChanged())) return;
      yield lot.map(({ file }) => file);
    }
  }
  let last: Promise<unknown> = Promise.resolve();
  const started: Promise<unknown>[] = [];
  const send = (lot: KnownFile[]) => {
    const turn = last;
    const sent = sendLot(poll, source, lot, turn);
    (last = Promise.all([turn, sent])).catch(() => {});
    started.push(sent);
    return sent;
  };
  let networkFailures = 0;
  try {
    for await (const failures of pMapIterable(lots(), send, { concurrency: LOTS_AT_ONCE })) {
      for (const failure of failures.filter(isTransient))
        if (++networkFailures === MOST_NETWORK_FAILURES) throw new QuaysideError(failure.type, failure.message);
    }
  } finally {
    // The poll's connections close when it returns.
    await Promise.allSettled(started);
  }
}

/**
 * Decides on the files that came into a partition while others vanished. If some of them hold exactly the vanished
 * rows, that was a compaction, and only the rest are new. Otherwise old and new rows cannot be told apart.
 */
async function settleRewrite(poll: Poll, source: FileSource, suspects: KnownFile[]): Promise<void> {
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
