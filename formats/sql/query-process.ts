import { fork, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { QuaysideError } from '../../domain/failures.js';
import type { QueryReply } from './query-child.js';
import type { QueryRequest, QueryResult } from './run-query.js';

/**
 * A query runs in a process of its own. DuckDB cannot interrupt one call of a function, and its memory limit does not
 * count the lists and texts that functions build. So only ending a process enforces a limit.
 */

const KEEP_IDLE_MS = 30_000;
const idle = new Map<ChildProcess, NodeJS.Timeout>();

function start(): ChildProcess {
  const child = fork(new URL('query-child.js', import.meta.url), {
    execArgv: [],
    serialization: 'advanced',
    stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
  });
  return child.on('exit', () => take(child)).on('error', () => take(child));
}

function take(child: ChildProcess): ChildProcess {
  clearTimeout(idle.get(child));
  idle.delete(child);
  return child;
}

function keepIdle(child: ChildProcess): void {
  child.unref();
  child.channel?.unref();
  idle.set(child, setTimeout(() => take(child).kill('SIGKILL'), KEEP_IDLE_MS).unref());
}

/** Lets a process load DuckDB while the file is still being read. */
export function prepareQueryProcess(): void {
  if (idle.size === 0) keepIdle(start());
}

export async function inQueryProcess(request: QueryRequest, signal: AbortSignal): Promise<QueryResult> {
  signal.throwIfAborted();
  const [waiting] = idle.keys();
  const child = waiting ? take(waiting) : start();
  child.ref();
  child.channel?.ref();
  const done = new AbortController();
  const listening = { signal: AbortSignal.any([signal, done.signal]) };
  let reply: QueryReply | undefined;
  try {
    child.send(request);
    [reply] = (await Promise.race([
      once(child, 'message', listening),
      once(child, 'exit', listening).then(([code, cause]) => {
        throw new Error(`the process that runs \`sql\` ended with ${cause ?? `status ${code}`}`);
      }),
    ])) as [QueryReply];
  } catch (error) {
    signal.throwIfAborted();
    throw error;
  } finally {
    done.abort();
    if (reply && !reply.mustEnd) keepIdle(child);
    // The caller may remove the folder next, so nothing must write there any longer.
    else if (child.kill('SIGKILL')) await once(child, 'exit');
  }
  if (reply.failure) throw new QuaysideError(reply.failure.type, reply.failure.message);
  if (!reply.result) throw new Error(reply.fault);
  return reply.result;
}
