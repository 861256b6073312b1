import { KEY_LIFE_MS } from '../../domain/firehose/limits.js';
import { nameOfRows, type FileName } from '../../domain/firehose/names.js';
import type { SealedFile } from '../../domain/firehose/outbox-file.js';
import { fileSettingsOf } from '../../domain/schemas/firehose.js';
import { wholeLines } from '../../formats/whole-lines.js';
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
 * Puts each of an input's `files` in the outbox, whole or in parts, all in one step or none. Resolves to how many of them
 * were new. It fills the cores: call it on the heavy queue. Throws `BadData` for a row that no file can hold.
 */
export function sendRows(services: Services, firehose: Firehose, files: Rows[], signal?: AbortSignal): Promise<number> {
  const settings = fileSettingsOf(firehose.config);
  const blobs = new BlobWriter(services.store, firehose.id);
  const rendered = new Map<Rows, SealedFile[]>();

  function render({ label, columns, open }: Rows): Promise<SealedFile[]> {
    const section = {
      columns: settings.schema?.map(({ name }) => name) ?? columns,
      chunks: wholeLines(open(), CHUNK_BYTES),
    };
    const name: FileName = { ...nameOfRows(settings, undefined, label), standsAlone: true };
    return sealRows(
      { home: services.settings.home, firehose, settings, blobs, signal },
      { name, closesMs: Date.now(), sections: [section] },
    );
  }

  return untilNotOvertaken(async () => {
    const claimant = await Claimant.of(services, firehose.id, 'rows');
    const admitted: Rows[] = [];
    for (const rows of files) {
      if (!(await claimant.admit({ key: rows.key, lifeMs: KEY_LIFE_MS.internal }, Date.now()))) continue;
      admitted.push(rows);
      if (!rendered.has(rows)) rendered.set(rows, await render(rows));
    }
    await blobs.finish();
    if (admitted.length > 0) await claimant.claim([], { files: admitted.flatMap((rows) => rendered.get(rows)!) });
    // The attempt that claimed them may have died before it said so.
    else await announceFiles(services, firehose.id);
    return admitted.length;
  });
}
