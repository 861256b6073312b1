import { join } from 'node:path';
import type { RecordsRead } from '../read-records.js';
import { ignoredFields, type ReadSettings } from '../read-settings.js';
import type { RunTask } from '../tasks.js';
import type { Assembled } from './assemble-changes.js';
import type { Baseline } from './baseline.js';
import type { Resend } from './change.js';
import type { Comparison } from './pairs.js';

export interface CompareRequest {
  /** After `uniqueRecords`. */
  read: Pick<RecordsRead, 'files' | 'unkeyed' | 'detected'>;
  /** After `openBaseline`. */
  baseline: Baseline;
  /** Records that the target may or may not hold, after `rekey`. Each is sent, or deleted if the feed lacks it. */
  doubted?: Baseline;
  settings: ReadSettings;
  /** A record that the version lacks is kept. */
  keepsAll: boolean;
  resend: Resend | undefined;
  /** The number of the version's file. With it, the next baseline has ranks. */
  setBy?: number;
  folder: string;
}

interface ChangesWritten extends Assembled {
  /** `kept` and `index` describe what is loaded once the changes are. */
  files: Record<'changes' | 'kept' | 'index', string>;
}

const pairsIn = (folder: string): string => join(folder, 'pairs');

/** Keeps only the first record for each key. In a feed without a key, it gives each record one. */
export async function uniqueRecords(run: RunTask, read: RecordsRead, isKeyed: boolean): Promise<RecordsRead> {
  const count = await run('dropRepeats', { files: read.files, isKeyed });
  return { ...read, records: read.records - count, errors: read.errors + count };
}

/** Leaves out of a baseline's index the records that a new key cannot name, and resolves to their number. */
export async function openBaseline(run: RunTask, { index, isRekeyed }: Baseline): Promise<number> {
  return isRekeyed ? run('dropUnnamed', { index }) : 0;
}

/** Joins two indexes on their keys. Only the records whose fingerprints differ are ever read again. */
export async function compare(run: RunTask, request: CompareRequest): Promise<Comparison> {
  const { read, baseline, settings, doubted, keepsAll, resend, folder } = request;
  if (doubted) await openBaseline(run, doubted);
  return run('pairRecords', {
    fresh: read.files.index,
    loaded: baseline.index,
    doubted: doubted?.index,
    hasRanks: Boolean(baseline.hasRanks),
    refused: baseline.refused,
    badKeys: read.files.badKeys,
    keepsAll,
    sparesAll: read.unkeyed !== undefined,
    resendsAll: Boolean(resend),
    doubtsOnlyLoaded: settings.deletes === false,
    pairs: pairsIn(folder),
  });
}

/** Follows `compare`, which gave `kept`. */
export async function writeChanges(
  run: RunTask,
  { read, baseline, settings, resend, setBy, doubted, folder }: CompareRequest,
  { kept }: Comparison,
): Promise<ChangesWritten> {
  const files = { changes: join(folder, 'changes.tsv'), kept: join(folder, 'kept.jsonl') };
  const nextIndex = kept > 0 || setBy ? { fresh: read.files.index, setBy, to: join(folder, 'next-index') } : undefined;
  const assembled = await run('assembleChanges', {
    pairs: pairsIn(folder),
    sources: {
      fresh: read.files.records,
      loaded: baseline.records,
      refused: baseline.refused ?? '',
      doubted: doubted?.records ?? '',
    },
    ignore: ignoredFields(settings),
    isXml: read.detected.format === 'xml',
    resend,
    files,
    nextIndex,
  });
  return { ...assembled, files: { ...files, index: nextIndex?.to ?? read.files.index } };
}
