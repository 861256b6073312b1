import { randomUUID } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Rows } from '../../../connectors/contracts/input.js';
import { failureOf, isFailure, QuaysideError } from '../../../domain/failures.js';
import { wholeLines } from '../../../formats/file-chunks.js';
import { statesSeq } from '../../../formats/firehose/control-text.js';
import { untypedFieldsOf, withInferredTypes, type Table } from '../../../formats/firehose/infer-types.js';
import { KEY_LIFE_MS, MOST_PREVIEW_ROWS } from '../../../formats/firehose/limits.js';
import { requireFields, type RowFormat } from '../../../formats/firehose/row-format.js';
import { CHUNK_BYTES, writeParts } from '../../../formats/firehose/write-parts.js';
import { withScratch } from '../../../platform/scratch.js';
import type { Services } from '../../../platform/services.js';
import { BlobWriter } from '../blobs.js';
import type { Firehose } from '../firehoses.js';
import { announceFiles, announceFilesAhead } from '../ledger-journal.js';
import { nameOfPart, nameOfRows, type FileName } from '../names.js';
import { KEEP_NAMES_MS, uploadModeOf, type FeedVersion, type SealedFile } from '../outbox-file.js';
import { encrypted, rowFormatOf } from '../packing.js';
import { fileSettingsOf, type FileSettings } from '../schema.js';
import { LaneReader, untilNotOvertaken, type SeqCounter } from './lane-reader.js';

export interface Sealing {
  /** Where scratch files go. */
  home: string;
  firehose: Firehose;
  /** The settings under which the rows were accepted. */
  settings: FileSettings;
  blobs: BlobWriter;
  /** Only if the preamble or the trailer has `{seq}`. Otherwise the claim gives the numbers. */
  seq: SeqCounter | undefined;
  signal: AbortSignal | undefined;
}

/** `version` is set if they are the records of a feed's version. */
export type RowsToSend = Rows & { version?: FeedVersion };

interface RowsOfFile {
  name: FileName;
  /** The last moment at which more rows may come for this name. */
  closesMs: number;
  sections: Table[];
  /** Makes a file even if there are no rows. It has the columns of the last section, if there is one. */
  keepsEmpty?: boolean;
  /** What `{date}` shows in a preamble or a trailer. It is the time of the seal by default. */
  dateMs?: number;
  droppedFields?: string[];
  /** It makes an earlier file of its name obsolete, which a window's rows never do. */
  isSnapshot?: boolean;
}

/** Renders one file, or its parts, into blobs. Nothing is in the outbox until a claim names them. */
export async function sealRows(
  { home, firehose, settings, blobs, seq, signal }: Sealing,
  rows: RowsOfFile,
): Promise<SealedFile[]> {
  const sealedMs = Date.now();
  const { name, closesMs, droppedFields, dateMs = sealedMs } = rows;
  const sections = rows.sections.length > 0 ? rows.sections : [{ columns: [], chunks: [] }];
  const uploadMode = uploadModeOf(settings);
  // A fixed name is meant to come again, and so is that of a snapshot that should replace the last one.
  const isReused = name.template && !name.tag && (settings.fixed_name || (rows.isSnapshot && uploadMode.overwrite));
  const keepNameUntilMs = isReused ? undefined : Math.max(closesMs, sealedMs) + KEEP_NAMES_MS;
  // After this long, the ledger may have forgotten an earlier part of the same window, which must not be overwritten.
  if (!isReused && sealedMs > closesMs + KEEP_NAMES_MS) uploadMode.overwrite = false;

  const parts: Pick<SealedFile, 'content' | 'rows'>[] = [];
  const format = rowFormatOf(settings);
  async function render({ columns, types, chunks }: Table, isLast: boolean): Promise<void> {
    const keepsEmpty = rows.keepsEmpty && isLast && parts.length === 0;
    const options = {
      types,
      keepsEmpty,
      dateMs,
      firstPart: parts.length + 1,
      firstSeq: seq && seq.next + parts.length,
    };
    for await (const part of writeParts(format, columns, chunks, options)) {
      signal?.throwIfAborted();
      const content = await encrypted(home, part.content, settings, fileSettingsOf(firehose.config));
      parts.push({ content: await blobs.add(content, part.release), rows: part.rows });
    }
  }
  for (const section of sections)
    await withTypes(home, format, section, (table) => render(table, section === sections.at(-1)));
  return parts.map((part, index) => ({
    ...part,
    ...nameOfPart(seq ? { ...name, values: { ...name.values!, seq: seq.next++ } } : name, index + 1, parts.length),
    keepNameUntilMs,
    manner: uploadMode,
    sealedMs,
    droppedFields,
  }));
}

/** Gives `work` the table with a type for each field whose format needs one. */
export const withTypes = <T>(
  home: string,
  format: RowFormat,
  table: Table,
  work: (table: Table) => Promise<T>,
): Promise<T> =>
  untypedFieldsOf(format, table).length === 0
    ? work(table)
    : withScratch(home, (folder) => withInferredTypes(format, table, join(folder, 'rows'), work));

/**
 * Puts each of an input's `files` in the outbox, whole or in parts, all in one step or none. Resolves to how many of
 * them were new. It is CPU-bound: call it on the heavy queue. Throws `BadData` for a row that no file can hold.
 */
export function sendRows(
  services: Services,
  firehose: Firehose,
  files: RowsToSend[],
  signal?: AbortSignal,
): Promise<number> {
  return statesSeq(fileSettingsOf(firehose.config))
    ? withScratch(services.settings.home, (folder) => renderAndClaim(services, firehose, files, signal, folder))
    : renderAndClaim(services, firehose, files, signal);
}

/**
 * A file that holds its `{seq}` is rendered again if another takes that number first. An input can be read only once, and
 * may take long, so its rows wait in `folder`, and the number is chosen afterwards.
 */
function renderAndClaim(
  services: Services,
  firehose: Firehose,
  files: RowsToSend[],
  signal?: AbortSignal,
  folder?: string,
): Promise<number> {
  const settings = fileSettingsOf(firehose.config);
  const blobs = new BlobWriter(services.store, firehose.id);
  const rendered = new Map<Rows, SealedFile[]>();
  const saved = new Map<Rows, string>();

  async function save(rows: Rows, path: string): Promise<void> {
    await writeFile(path, rows.open(), { signal });
    saved.set(rows, path);
  }

  function chunksOf(rows: Rows): AsyncIterable<Buffer> {
    const path = saved.get(rows);
    if (path) return wholeLines(createReadStream(path, { highWaterMark: CHUNK_BYTES }), CHUNK_BYTES);
    return rows.isChunked ? rows.open() : wholeLines(rows.open(), CHUNK_BYTES);
  }

  function render(rows: Rows, seq: SeqCounter | undefined): Promise<SealedFile[]> {
    const { label, columns, types, dateMs = Date.now(), run } = rows;
    const chunks = chunksOf(rows);
    const section = { columns, types, chunks: run ? announcing(services, firehose.id, chunks) : chunks };
    // A run may hold a later state of an earlier run's rows, so it must not arrive first.
    const name: FileName = { ...nameOfRows(settings, undefined, label, dateMs), standsAlone: run ? undefined : true };
    return sealRows(
      { home: services.settings.home, firehose, settings, blobs, seq, signal },
      {
        name,
        closesMs: Date.now(),
        dateMs,
        sections: [section],
        keepsEmpty: settings.when_empty === 'send',
        isSnapshot: !run?.window,
      },
    ).catch((error: unknown) => Promise.reject(run ? withWayToRow(error, firehose.id) : error));
  }

  return untilNotOvertaken(async () => {
    const reader = await LaneReader.of(services, firehose.id, 'rows');
    const admitted: RowsToSend[] = [];
    for (const rows of files) {
      if (!(await reader.admit({ key: rows.key, lifeMs: KEY_LIFE_MS.internal }, Date.now()))) continue;
      admitted.push(rows);
      requireFields(rowFormatOf(settings), rows.columns, rows);
      if (folder && !saved.has(rows)) await save(rows, join(folder, randomUUID()));
    }
    const seq = await reader.seqCounterFor(settings);
    for (const rows of admitted) if (seq || !rendered.has(rows)) rendered.set(rows, await render(rows, seq));
    await blobs.finish();
    if (admitted.length > 0)
      await reader.claim([], {
        files: admitted.flatMap((rows) => rendered.get(rows)!.map((file) => ({ ...file, version: rows.version }))),
        inputRun: admitted.at(-1)!.run,
      });
    // The attempt that claimed them may have died before it woke the delivery.
    else await announceFiles(services, firehose.id);
    return admitted.length;
  });
}

/** The error goes into logs and workflow histories, so it cannot show any of the row's values. */
function withWayToRow(error: unknown, id: string): unknown {
  if (!isFailure(error, 'BadData')) return error;
  const { message } = failureOf(error);
  const before = Number(/^Row (\d+) /.exec(message)?.[1]) - 1;
  if (!(before > 0)) return error;
  const way =
    before <= MOST_PREVIEW_ROWS
      ? `print the rows before it with \`quayside firehose preview ${id} --rows ${before}\``
      : `run the query yourself with \`LIMIT 1 OFFSET ${before}\``;
  return new QuaysideError('BadData', `${message} To find the row, ${way}.`);
}

/** A query's size is not known before its end. One that has given this many chunks probably gives many more. */
const LARGE_RUN = { afterChunks: 20, expectedBytes: 100_000_000 };

/** Lets the delivery log in, and open its channels, while a run's rows are still coming. */
async function* announcing(services: Services, id: string, chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let count = 0;
  for await (const chunk of chunks) {
    if (++count === 1) await announceFilesAhead(services, id, chunk.length);
    if (count === LARGE_RUN.afterChunks) await announceFilesAhead(services, id, LARGE_RUN.expectedBytes);
    yield chunk;
  }
}
