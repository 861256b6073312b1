import type { Piscina } from 'piscina';
import { QuaysideError } from '../domain/failures.js';
import type { RunTask, TaskReply } from './tasks.js';

const KEEP_IDLE_THREAD_MS = 60_000;
let pool: Promise<Piscina> | undefined;

async function startPool(): Promise<Piscina> {
  const { Piscina } = await import('piscina');
  return new Piscina({
    filename: new URL('tasks.js', import.meta.url).href,
    minThreads: 0,
    maxThreads: 8,
    idleTimeout: KEEP_IDLE_THREAD_MS,
    atomics: 'disabled',
  });
}

/** Runs tasks in worker threads, so that heartbeats go on. `signal` ends the thread. */
export const inThreads = (signal: AbortSignal): RunTask =>
  (async (name, input) => {
    const { result, failure } = (await (await (pool ??= startPool())).run({ name, input }, { signal })) as TaskReply;
    if (failure) throw new QuaysideError(failure.type, failure.message);
    return result;
  }) as RunTask;
