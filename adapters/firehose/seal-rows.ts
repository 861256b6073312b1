import type { FileName } from '../../domain/firehose/names.js';
import { KEEP_NAMES_MS, mannerOf, type SealedFile } from '../../domain/firehose/outbox-file.js';
import { fileSettingsOf, type FileSettings } from '../../domain/schemas/firehose.js';
import { writeParts } from '../../formats/firehose/write-parts.js';
import type { BlobWriter } from './blobs.js';
import type { Firehose } from './firehoses.js';
import { encrypted, rowFormatOf } from './packing.js';

export interface Sealing {
  /** Where scratch files go. */
  home: string;
  firehose: Firehose;
  /** Those under which the rows were accepted. */
  settings: FileSettings;
  blobs: BlobWriter;
  signal: AbortSignal | undefined;
}

export interface RowsOfFile {
  name: FileName;
  /** The last moment at which more rows may come for this name. */
  closesMs: number;
  sections: { columns: string[]; chunks: AsyncIterable<Buffer> }[];
  droppedFields?: string[];
}

/** Renders one file, or its parts, into blobs. Nothing is in the outbox until a claim names them. */
export async function sealRows(
  { home, firehose, settings, blobs, signal }: Sealing,
  rows: RowsOfFile,
): Promise<SealedFile[]> {
  const { name, closesMs, sections, droppedFields } = rows;
  const sealedMs = Date.now();
  const keepNameUntilMs = Math.max(closesMs, sealedMs) + KEEP_NAMES_MS;
  const manner = mannerOf(settings);
  // So late, the ledger may have forgotten an earlier part of the same window.
  if (sealedMs > closesMs + KEEP_NAMES_MS) manner.overwrite = false;

  const parts: Pick<SealedFile, 'content' | 'rows'>[] = [];
  for (const { columns, chunks } of sections) {
    for await (const part of writeParts(rowFormatOf(settings), columns, chunks)) {
      signal?.throwIfAborted();
      const content = await encrypted(home, part.content, settings, fileSettingsOf(firehose.config));
      parts.push({ content: await blobs.add(content), rows: part.rows });
    }
  }
  const firstIndex = parts.length > 1 ? 1 : 0;
  return parts.map((part) => ({ ...part, name, firstIndex, keepNameUntilMs, manner, sealedMs, droppedFields }));
}
