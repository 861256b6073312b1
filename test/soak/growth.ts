import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { INTERNAL } from '../../domain/layout.js';
import { LATE_HASHES } from '../../jobs/history/versions.js';
import type { QuaysideProcess } from '../support/quayside-process.js';
import type { Stack } from '../support/stack.js';

/** What is watched, and by how much each may rise without that meaning anything. */
const NOISE = {
  workerMb: 50,
  apiMb: 50,
  workerFiles: 50,
  apiFiles: 50,
  scratchEntries: 30,
  internalObjects: 300,
  runningWorkflows: 10,
  longestHistory: 1_100,
};

export type Sample = Record<keyof typeof NOISE, number>;

/** `worker` and `api` are processes that no fault kills. Their open files include their sockets. */
export async function takeSample(stack: Stack, worker: QuaysideProcess, api: QuaysideProcess): Promise<Sample> {
  const { temporal } = stack.services;
  const lengths: number[] = [];
  for await (const { workflowId, runId } of temporal.workflow.list({ query: 'ExecutionStatus = "Running"' })) {
    lengths.push((await temporal.workflow.getHandle(workflowId, runId).describe()).historyLength);
  }
  const scratch = ['.quayside/scratch', 'inputs/mailbox/.unfinished', 'inputs/overwritten/.unfinished'];
  const entries = await Promise.all(
    scratch.map((path) => readdir(join(stack.folder, path), { recursive: true }).catch(() => [])),
  );
  return {
    workerMb: await memoryMb(worker),
    apiMb: await memoryMb(api),
    workerFiles: (await readdir(`/proc/${worker.child.pid}/fd`)).length,
    apiFiles: (await readdir(`/proc/${api.child.pid}/fd`)).length,
    scratchEntries: entries.flat().length,
    // A hash lives exactly as long as its version, and the mailbox keeps every version.
    internalObjects: (await stack.keys(INTERNAL)).filter((key) => !key.startsWith(LATE_HASHES)).length,
    runningWorkflows: lengths.length,
    longestHistory: Math.max(0, ...lengths),
  };
}

/**
 * Each measure's mean in each third of the run. Journals fill during the first, so growth is judged between the other
 * two, where a steady leak would show as two thirds more.
 */
export function judgeGrowth(samples: Sample[]) {
  const third = Math.floor(samples.length / 3);
  return Object.entries(NOISE).map(([measure, noise]) => {
    const [first = 0, second = 0, last = 0] = [0, third, samples.length - third].map((start) =>
      Math.round(
        samples.slice(start, start + third).reduce((sum, sample) => sum + sample[measure as keyof Sample], 0) / third,
      ),
    );
    return { measure, first, second, last, grows: last > second * 1.2 + noise };
  });
}

async function memoryMb({ child }: QuaysideProcess): Promise<number> {
  return Math.round(Number(/^VmRSS:\s+(\d+)/m.exec(await readFile(`/proc/${child.pid}/status`, 'utf8'))?.[1]) / 1024);
}
