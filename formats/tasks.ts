import { failureOf, QuaysideError, type Failure } from '../domain/failures.js';
import { assembleChanges } from './diff/assemble-changes.js';
import { copyIndex, countFilled, indexOfList, listDoubted, rekey } from './diff/baseline.js';
import { listAsCreated, sampleFiles } from './diff/change-lists.js';
import { copyRecords, keyRangeOf, layersWithKeys, pickRecords, writeLayer } from './diff/layers.js';
import { countShared, dropSetBy, extendsLoaded, recordOn } from './diff/overlap.js';
import { pairRecords } from './diff/pairs.js';
import { dropRepeats, dropUnnamed } from './diff/repeats.js';
import { recordsThatMayDiffer } from './diff/sift.js';
import { writeResults } from './diff/write-results.js';
import { readRecords } from './read-records.js';
import { writeQueryInput } from './sql/write-input.js';
import { writeQueryResult } from './sql/write-result.js';

/** The work that blocks its thread. Each task takes and gives plain data, and leaves anything large in files. */
const TASKS = {
  readRecords,
  writeQueryInput,
  writeQueryResult,
  dropRepeats,
  dropUnnamed,
  dropSetBy,
  countShared,
  extendsLoaded,
  recordOn,
  keyRangeOf,
  layersWithKeys,
  writeLayer,
  pickRecords,
  copyRecords,
  sampleFiles,
  rekey,
  copyIndex,
  indexOfList,
  listDoubted,
  countFilled,
  recordsThatMayDiffer,
  pairRecords,
  assembleChanges,
  listAsCreated,
  writeResults,
};

type Tasks = typeof TASKS;

export type RunTask = <Name extends keyof Tasks>(
  name: Name,
  input: Parameters<Tasks[Name]>[0],
) => Promise<Awaited<ReturnType<Tasks[Name]>>>;

export interface TaskReply {
  result?: unknown;
  failure?: Failure;
}

/** Runs tasks in the calling thread. This suits a command, which has nothing else to do meanwhile. */
export const runHere = (async (name, input) => TASKS[name](input as never)) as RunTask;

/** What a worker thread runs. An error would lose its type on the way out of it. */
export default async function runForPool({ name, input }: { name: keyof Tasks; input: never }): Promise<TaskReply> {
  try {
    return { result: await runHere(name, input) };
  } catch (error) {
    if (error instanceof QuaysideError) return { failure: failureOf(error) };
    throw error;
  }
}
