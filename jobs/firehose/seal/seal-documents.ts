import pLimit from 'p-limit';
import { failureOf, isTransient } from '../../../domain/failures.js';
import { inLots } from '../../../domain/grouping.js';
import { decodeSegments } from '../../../formats/firehose/segment.js';
import type { Services } from '../../../platform/services.js';
import { BlobWriter } from '../blobs.js';
import { settingsAt, type Firehose } from '../firehoses.js';
import { sourceIn, type Segment } from '../keys.js';
import { nameOfDocument } from '../names.js';
import { uploadModeOf, type SealedFile } from '../outbox-file.js';
import { compressed, encrypted } from '../packing.js';
import { fileSettingsOf } from '../schema.js';
import { LaneReader, untilNotOvertaken } from './lane-reader.js';
import { sealForwarded } from './seal-forwarded.js';

const SEGMENTS_AT_ONCE = 500;
const BYTES_AT_ONCE = 32_000_000;
/** With more files than this in the outbox, documents stay in their segments, which keeps the ledger small. */
const LONGEST_OUTBOX = 2_000;

/** A document may be 100 MB, and a worker delivers for many firehoses at once. */
const inMemory = pLimit(2);

/**
 * Moves some of the waiting documents and forwarded files into the outbox, and tells `onFile` of those on their way.
 * Resolves to what it saw. A source's notes are left out while it has more files, so that they stay.
 */
export function sealDocuments(
  services: Services,
  firehose: Firehose,
  onFile: (bytes: number) => void,
): Promise<{ notes: string[]; found: boolean }> {
  return untilNotOvertaken(async () => {
    const reader = await LaneReader.of(services, firehose.id, 'documents', SEGMENTS_AT_ONCE);
    const { notes, isComplete } = reader.pending;
    const [lot] = inLots(reader.segments, BYTES_AT_ONCE, ({ bytes }) => bytes);
    const hasRoom = () => reader.ledger.state.outbox.size < LONGEST_OUTBOX;
    const unfinished = new Set(notes.flatMap((note) => sourceIn(note) ?? []));
    let found = !lot && !isComplete;
    try {
      if (lot && hasRoom()) {
        await reader.claim(lot, { files: await inMemory(() => filesOf(services, firehose, reader, lot, onFile)) });
        found = true;
      }
      for (const source of unfinished) {
        if (!hasRoom()) break;
        const { taken, left } = await sealForwarded(services, firehose, reader, source, onFile);
        found ||= taken > 0;
        if (left === 0) unfinished.delete(source);
      }
    } catch (error) {
      if (isTransient(failureOf(error))) throw error;
      await reader.reportFailure(error);
      found = false;
    }
    // One note for each source is enough, however long its files wait.
    const standing = new Set([...unfinished].map((source) => notes.find((note) => sourceIn(note) === source)));
    return { notes: notes.filter((note) => !standing.has(note)), found };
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
        name: nameOfDocument(settings, filePath, ownName, acceptedMs),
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
