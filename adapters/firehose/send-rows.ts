import { KEY_LIFE_MS } from '../../domain/firehose/limits.js';
import { nameOfRows } from '../../domain/firehose/names.js';
import type { SealedFile } from '../../domain/firehose/outbox-file.js';
import { fileSettingsOf } from '../../domain/schemas/firehose.js';
import { wholeLines } from '../../formats/firehose/whole-lines.js';
import { CHUNK_BYTES } from '../../formats/firehose/write-parts.js';
import type { Services } from '../services.js';
import { BlobWriter } from './blobs.js';
import { Claimant, untilNotOvertaken } from './claimant.js';
import type { Firehose } from './firehoses.js';
import { announceFiles } from './ledgers.js';
import { sealRows } from './seal-rows.js';

export interface Rows {
  /** Of the calls with one key within 30 days, only the first makes files. */
  key: string;
  /** Stands in the name where a window would: `folder/file-<label>.csv`. Letters, digits and `-_.` only. */
  label: string;
  /** In order. `file.schema` wins over them. */
  columns: string[];
  /** One valid JSON object per line, in buffers of any size. It is not called if the key was used. */
  open: () => AsyncIterable<Buffer>;
}

/**
 * Puts an input's rows in the outbox as one file or its parts, once, and resolves to how many files this call made.
 * It fills the cores: call it on the heavy queue. Throws `BadData` for a row that no file can hold.
 */
export async function sendRows(
  services: Services,
  firehose: Firehose,
  rows: Rows,
  signal?: AbortSignal,
): Promise<number> {
  let files: SealedFile[] | undefined;
  return untilNotOvertaken(async () => {
    const claimant = await Claimant.of(services, firehose.id, 'rows');
    if (!(await claimant.admit({ key: rows.key, lifeMs: KEY_LIFE_MS.internal }, Date.now()))) {
      await announceFiles(services, firehose.id);
      return 0;
    }
    files ??= await render(services, firehose, rows, signal);
    await claimant.claim([], { files });
    return files.length;
  });
}

async function render({ store }: Services, firehose: Firehose, rows: Rows, signal: AbortSignal | undefined) {
  const settings = fileSettingsOf(firehose.config);
  const blobs = new BlobWriter(store, firehose.id);
  const columns = settings.schema?.map(({ name }) => name) ?? rows.columns;
  const name = nameOfRows(settings, undefined, rows.label);
  const sections = [{ columns, chunks: wholeLines(rows.open(), CHUNK_BYTES) }];
  const files = await sealRows({ firehose, settings, blobs, signal }, { name, closesMs: Date.now(), sections });
  await blobs.finish();
  return files;
}
