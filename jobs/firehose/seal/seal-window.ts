import { join } from 'node:path';
import { FilePlan, type Section } from '../../../formats/firehose/file-plan.js';
import { decodeSegments } from '../../../formats/firehose/segment.js';
import { Spool } from '../../../formats/firehose/spool.js';
import { withScratch } from '../../../platform/scratch.js';
import type { Services } from '../../../platform/services.js';
import { BlobWriter } from '../blobs.js';
import { settingsAt, type Firehose } from '../firehoses.js';
import { bytesOf, type Batch, type Stored } from '../keys.js';
import { announceFilesAhead } from '../ledger-journal.js';
import { nameOfRows } from '../names.js';
import type { SealedFile } from '../outbox-file.js';
import { rowFormatOf } from '../packing.js';
import type { FileSettings } from '../schema.js';
import { windowLabel } from '../windows.js';
import type { LaneReader } from './lane-reader.js';
import { sealRows } from './seal-rows.js';

export interface WindowWork {
  services: Services;
  firehose: Firehose;
  reader: LaneReader;
  signal?: AbortSignal;
}

/** A smaller window is sealed before the delivery could log in, so announcing it gains nothing. */
const ANNOUNCE_AHEAD_FROM_BYTES = 4_000_000;

/** So much of a window is sorted before its columns are guessed. The rest is then taken in smaller steps. */
const ONE_PASS = { sampleBytes: 7_000_000, stepBytes: 4_000_000 };

/** By the `file-path` of the requests. */
type Plans = Map<string | undefined, FilePlan>;

/** A later request has brought another path or another field. */
class WrongGuess extends Error {}

/** Turns the runs and segments of one batch into files in the outbox. */
export async function sealWindow(work: WindowWork, sources: [Stored, ...Stored[]]): Promise<void> {
  const { services, firehose, reader } = work;
  const settings = await settingsAt(services.vault, firehose, sources[0].revision);
  const bytes = bytesOf(sources);
  const isBlocked = reader.ledger.state.lanes.messages.failure !== undefined;
  if (bytes > ANNOUNCE_AHEAD_FROM_BYTES && !isBlocked) await announceFilesAhead(services, firehose.id, bytes);
  const filesOf = (sampleBytes: number) =>
    withSpool(services, (spool) => sortAndRender(work, settings, sources, spool, sampleBytes));
  const files = await filesOf(ONE_PASS.sampleBytes).catch((error: unknown) => {
    if (!(error instanceof WrongGuess)) throw error;
    reader.forgetAdmitted();
    return filesOf(Infinity);
  });
  await reader.claim(sources, { files, sealedUntilMs: files.length > 0 ? sources[0].endMs : undefined });
}

/**
 * If the first `sampleBytes` are all for one file, the rest most likely has its path and its columns too. That file is then
 * rendered while the window is read, and nothing goes through the disk. Throws `WrongGuess` if the rest differs.
 */
async function sortAndRender(
  work: WindowWork,
  settings: FileSettings,
  sources: [Stored, ...Stored[]],
  spool: Spool,
  sampleBytes: number,
): Promise<SealedFile[]> {
  const plans: Plans = new Map();
  const steps = sortInSteps(work, settings, sources, spool, plans);
  /** Resolves to whether more may follow. */
  async function sortUntil(heldBytes: number): Promise<boolean> {
    while (spool.heldBytes < heldBytes) if ((await steps.next()).done) return false;
    return true;
  }
  async function* whileSorting(section: Section): AsyncGenerator<Buffer> {
    const guess = outlineOf(plans);
    for (let hasMore = true; hasMore;) {
      yield* spool.drain(section);
      hasMore = await sortUntil(ONE_PASS.stepBytes);
      if (outlineOf(plans) !== guess) throw new WrongGuess();
    }
    yield* spool.drain(section);
  }
  const hasMore = await sortUntil(sampleBytes);
  const isOneFile = [...plans.values()].flatMap(({ sections }) => sections).length === 1;
  if (hasMore && isOneFile) return render(work, settings, sources[0], new Map(plans), whileSorting);
  await sortUntil(Infinity);
  return render(work, settings, sources[0], plans, (section) => spool.chunksOf(section));
}

/** Plans only grow, so these counts show any change. */
const outlineOf = (plans: Plans): string =>
  [...plans.values()]
    .map(({ sections, droppedFields }) => [droppedFields.size, ...sections.map(({ columns }) => columns.size)].join())
    .join(';');

export const withSpool = <T>({ settings }: Services, use: (spool: Spool) => Promise<T>): Promise<T> =>
  withScratch(settings.home, (folder) => {
    const spool = new Spool(join(folder, 'spool'));
    return use(spool).finally(() => spool.close());
  });

export async function sortByFile(work: WindowWork, settings: FileSettings, sources: Stored[], spool: Spool) {
  const plans: Plans = new Map();
  for await (const _ of sortInSteps(work, settings, sources, spool, plans));
  return plans;
}

/** Each step adds one source to `plans`. Repeated requests are left out here. */
async function* sortInSteps(
  { reader, signal }: WindowWork,
  settings: FileSettings,
  sources: Stored[],
  spool: Spool,
  plans: Plans,
): AsyncGenerator<void> {
  const format = rowFormatOf(settings);
  for await (const bytes of reader.read(sources)) {
    signal?.throwIfAborted();
    let requests = 0;
    for (const { body, fields, filePath, idempotency, acceptedMs } of decodeSegments(bytes)) {
      if (idempotency && !(await reader.admit(idempotency, acceptedMs))) continue;
      let plan = plans.get(filePath);
      if (!plan) plans.set(filePath, (plan = new FilePlan(spool, format, settings.new_fields === 'drop')));
      plan.add(body, fields);
      requests++;
    }
    await spool.took(bytes.length, requests, bytes);
    yield;
  }
}

async function render(
  { services, firehose, reader, signal }: WindowWork,
  settings: FileSettings,
  batch: Batch,
  plans: Plans,
  chunksOf: (section: Section) => AsyncIterable<Buffer>,
): Promise<SealedFile[]> {
  const blobs = new BlobWriter(services.store, firehose.id);
  const label = windowLabel(batch, settings.timezone);
  const seq = await reader.seqCounterFor(settings);
  const files: SealedFile[] = [];
  for (const [filePath, plan] of plans) {
    const droppedFields = plan.droppedFields.size > 0 ? [...plan.droppedFields] : undefined;
    const name = nameOfRows(settings, filePath, label, batch.startMs);
    const sections = plan.sections.map((section) => ({
      columns: [...section.columns],
      chunks: chunksOf(section),
    }));
    files.push(
      ...(await sealRows(
        { home: services.settings.home, firehose, settings, blobs, seq, signal },
        { name, closesMs: batch.endMs, dateMs: batch.startMs, sections, droppedFields },
      )),
    );
    if (droppedFields)
      services.log.warn(
        { firehose: firehose.id },
        `Firehose ${firehose.id}: ${name.base} has no column for ${droppedFields.join(', ')}`,
      );
  }
  await blobs.finish();
  return files;
}
