import { join } from 'node:path';
import { FilePlan } from '../../../formats/firehose/file-plan.js';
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

/** Turns the runs and segments of one batch into files in the outbox. */
export async function sealWindow(work: WindowWork, sources: [Stored, ...Stored[]]): Promise<void> {
  const { services, firehose, reader } = work;
  const settings = await settingsAt(services.vault, firehose, sources[0].revision);
  await withSpool(services, async (spool) => {
    const bytes = bytesOf(sources);
    const isBlocked = reader.ledger.state.lanes.messages.failure !== undefined;
    if (bytes > ANNOUNCE_AHEAD_FROM_BYTES && !isBlocked) await announceFilesAhead(services, firehose.id, bytes);
    const plans = await sortByFile(work, settings, sources, spool);
    const files = await render(work, settings, sources[0], spool, plans);
    await reader.claim(sources, { files, sealedUntilMs: files.length > 0 ? sources[0].endMs : undefined });
  });
}

export const withSpool = <T>({ settings }: Services, use: (spool: Spool) => Promise<T>): Promise<T> =>
  withScratch(settings.home, (folder) => {
    const spool = new Spool(join(folder, 'spool'));
    return use(spool).finally(() => spool.close());
  });

/** By the `file-path` of the requests. Repeated requests are left out here. */
export async function sortByFile(
  { reader, signal }: WindowWork,
  settings: FileSettings,
  sources: Stored[],
  spool: Spool,
) {
  const format = rowFormatOf(settings);
  const plans = new Map<string | undefined, FilePlan>();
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
    await spool.took(bytes.length, requests);
  }
  return plans;
}

async function render(
  { services, firehose, reader, signal }: WindowWork,
  settings: FileSettings,
  batch: Batch,
  spool: Spool,
  plans: Map<string | undefined, FilePlan>,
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
      chunks: spool.chunksOf(section),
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
