import pLimit from 'p-limit';
import { failureOf, isTransient } from '../../../domain/failures.js';
import { inLots } from '../../../domain/grouping.js';
import { decodeSegments } from '../../../formats/firehose/segment.js';
import type { Services } from '../../../platform/services.js';
import { BlobWriter } from '../blobs.js';
import { settingsAt, type Firehose } from '../firehoses.js';
import type { Segment } from '../keys.js';
import { nameOfDocument } from '../names.js';
import { uploadModeOf, type SealedFile } from '../outbox-file.js';
import { compressed, encrypted } from '../packing.js';
import { fileSettingsOf } from '../schema.js';
import { LaneReader, untilNotOvertaken } from './lane-reader.js';

const SEGMENTS_AT_ONCE = 500;
const BYTES_AT_ONCE = 32_000_000;
/** With more files than this in the outbox, documents stay in their segments, which keeps the ledger small. */
const LONGEST_OUTBOX = 2_000;

/** A document may be 100 MB, and a worker delivers for many firehoses at once. */
const inMemory = pLimit(2);

/** Moves some of the waiting documents into the outbox, and tells `onFile` of each on its way. Resolves to what it saw. */
export function sealDocuments(
  services: Services,
  firehose: Firehose,
  onFile: (bytes: number) => void,
): Promise<{ notes: string[]; found: boolean }> {
  return untilNotOvertaken(async () => {
    const reader = await LaneReader.of(services, firehose.id, 'documents', SEGMENTS_AT_ONCE);
    const { notes, isComplete } = reader.pending;
    const [lot] = inLots(reader.segments, BYTES_AT_ONCE, ({ bytes }) => bytes);
    if (!lot || reader.ledger.state.outbox.size >= LONGEST_OUTBOX) return { notes, found: !lot && !isComplete };
    try {
      await reader.claim(lot, { files: await inMemory(() => filesOf(services, firehose, reader, lot, onFile)) });
      return { notes, found: true };
    } catch (error) {
      if (isTransient(failureOf(error))) throw error;
      await reader.reportFailure(error);
      return { notes, found: false };
    }
  });
}

async function filesOf(
  { store, vault, settings: { home } }: Services,
  firehose: Firehose,
  reader: LaneReader,
  segments: Segment[],
  onFile: (bytes: number) => void,
) {
  const blobs = new BlobWriter(store, firehose.id);
  const files: SealedFile[] = [];
  let index = 0;
  for await (const bytes of reader.read(segments)) {
    const settings = await settingsAt(vault, firehose, segments[index++]!.revision);
    for (const { body, filePath, ownName = '', idempotency, acceptedMs } of decodeSegments(bytes)) {
      if (idempotency && !(await reader.admit(idempotency, acceptedMs))) continue;
      const content = await encrypted(
        home,
        [await compressed(settings, body)],
        settings,
        fileSettingsOf(firehose.config),
      );
      onFile(body.length);
      files.push({
        name: nameOfDocument(settings, filePath, ownName),
        firstIndex: 0,
        content: await blobs.add(content),
        manner: uploadModeOf(settings),
        sealedMs: acceptedMs,
      });
    }
  }
  await blobs.finish();
  return files;
}
