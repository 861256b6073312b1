import { createHash } from 'node:crypto';
import { createReadStream, existsSync } from 'node:fs';
import { open, rename } from 'node:fs/promises';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { pipeline } from 'node:stream/promises';
import { z } from 'zod';
import { QuaysideError } from '../../domain/failures.js';
import { inLots } from '../../domain/grouping.js';
import { INTERNAL } from '../../domain/layout.js';
import { HOMES, nameIn } from '../firehose/keys.js';

/**
 * A backup on disk. Files are named by a digest, since a key may be too long for a file's name, or differ from another in
 * letter case alone. The manifest is written last: a summary, and then a line for each object.
 */

export const MANIFEST = 'manifest.jsonl';
export const OBJECTS = 'objects';

const summarySchema = z.object({ id: z.string(), at: z.string(), format: z.int(), objects: z.int(), bytes: z.int() });
export const copySchema = z.object({
  key: z.string(),
  file: z.string().regex(/^[\da-f]{2}\/[\da-f]{62}$/),
  size: z.int(),
  sha256: z.string(),
  metadata: z.record(z.string(), z.string()),
});

export type BackupSummary = z.output<typeof summarySchema>;
export type Copy = z.output<typeof copySchema>;
export interface Manifest {
  summary: BackupSummary;
  copies: Copy[];
}

export const COPIES_AT_ONCE = 16;
const LINES_AT_ONCE = 1_000;

/** Objects that are rewritten constantly, even when idle, and are worthless a minute later. Backups skip them. */
export const isTransientKey = (key: string): boolean =>
  ['probes', 'sweeps', 'partner-queues', 'record-index'].some((folder) => key.startsWith(`${INTERNAL}${folder}/`)) ||
  (key.startsWith(HOMES) && nameIn(key) === 'progress.json');

export const pathOf = (folder: string, { file }: Pick<Copy, 'file'>): string => join(folder, OBJECTS, file);

export const linesOf = (path: string): AsyncIterable<string> => createInterface(createReadStream(path));

export async function sha256Of(path: string): Promise<string> {
  const hash = createHash('sha256');
  await pipeline(createReadStream(path), hash);
  return hash.digest('hex');
}

export async function writeManifest(folder: string, { summary, copies }: Manifest): Promise<void> {
  const draft = join(folder, OBJECTS, MANIFEST);
  const file = await open(draft, 'w');
  try {
    for (const lot of inLots([summary, ...copies], LINES_AT_ONCE, () => 1))
      await file.appendFile(lot.map((line) => `${JSON.stringify(line)}\n`).join(''));
    await file.sync();
  } finally {
    await file.close();
  }
  await rename(draft, join(folder, MANIFEST));
}

export async function readManifest(folder: string): Promise<Manifest> {
  const path = join(folder, MANIFEST);
  if (!existsSync(path))
    throw new QuaysideError('NotFound', `${folder} holds no finished backup: it has no ${MANIFEST}.`);
  let summary: BackupSummary | undefined;
  const copies: Copy[] = [];
  try {
    for await (const line of linesOf(path)) {
      if (summary) copies.push(copySchema.parse(JSON.parse(line)));
      else summary = summarySchema.parse(JSON.parse(line));
    }
  } catch (error) {
    if (!(error instanceof SyntaxError || error instanceof z.ZodError)) throw error;
  }
  if (summary?.objects !== copies.length) throw damagedBackup(folder, `${MANIFEST} is cut short or was changed`);
  return { summary, copies };
}

export const damagedBackup = (folder: string, fault: string): QuaysideError =>
  new QuaysideError('BadData', `The backup in ${folder} is damaged: ${fault}. Nothing was restored. Use another copy.`);
