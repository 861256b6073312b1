import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import type { ErrorEntry } from '../../domain/outcome.js';
import { counted, printable } from '../../domain/text.js';
import { fileChunks } from '../../formats/file-chunks.js';
import { fileLines } from '../../formats/line-cursor.js';
import { readRecords, type RecordsRead } from '../../formats/read-records.js';
import type { VersionSettings } from '../../jobs/sources/feed-schema.js';
import type { InboundPgp } from '../../platform/pgp/schema.js';
import { interruption } from '../interruption.js';
import { previewSettings, type PreviewOptions } from './preview-settings.js';
import { requireFile } from './require-file.js';

const SHOWN_ERRORS = 20;

export async function preview(path: string, options: PreviewOptions): Promise<void> {
  await requireFile(path);
  const { settings, pgp } = await previewSettings(options);
  const folder = mkdtempSync(join(tmpdir(), 'quayside-preview-'));
  const signal = interruption();
  try {
    const read = await readAsFeedWould(path, folder, settings, pgp);
    for (const chunk of fileChunks(read.files.records, 1 << 20)) await print(chunk, signal);
    process.stderr.write(`${remarksOn(read).map(printable).join('\n')}\n`);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

/** Resolves once the chunk's buffer may be used again. */
function print(chunk: Buffer, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const cancel = () => reject(signal.reason as Error);
    signal.addEventListener('abort', cancel);
    process.stdout.write(chunk, (error) => {
      signal.removeEventListener('abort', cancel);
      if (error) reject(error);
      else resolve();
    });
  });
}

async function readAsFeedWould(path: string, folder: string, settings: VersionSettings, pgp: InboundPgp | undefined) {
  let file = { path, name: basename(path) };
  if (pgp) file = await (await import('../../jobs/feed/decrypted.js')).decrypted(file, folder, pgp);
  const read = await readRecords({ file, folder, settings });
  if (!settings.key?.length) return read;
  const [{ withDuckDb }, { uniqueRecords }, { runHere }] = await Promise.all([
    import('../../formats/duckdb.js'),
    import('../../formats/diff/index-tables.js'),
    import('../../formats/tasks.js'),
  ]);
  return withDuckDb({ folder, signal: interruption() }, (db) => uniqueRecords(db, runHere, read, true));
}

function remarksOn({ detected, records, errors, files }: RecordsRead): string[] {
  const found = Object.entries(detected).map(([what, value]) => `${what}: ${value}`);
  const remarks = [found.join(', '), `${counted(records, 'record')}, ${counted(errors, 'error')}`];
  let shown = 0;
  for (const entry of fileLines(files.errors)) {
    if (shown++ === SHOWN_ERRORS) return [...remarks, `and ${errors - SHOWN_ERRORS} more`];
    const { line, reason } = JSON.parse(entry) as ErrorEntry;
    remarks.push(`error: line ${line}: ${reason}`);
  }
  return remarks;
}
