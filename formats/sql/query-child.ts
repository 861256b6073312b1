import { statSync } from 'node:fs';
import { failureOf, QuaysideError, type Failure } from '../../domain/failures.js';
import { runQuery, tooLarge, tooMuchMemory, tooSlow, type QueryRequest, type QueryResult } from './run-query.js';

/** The process that `QueryProcess` starts. DuckDB works in another thread, so this one is free to watch it. */

export interface QueryReply {
  result?: QueryResult;
  failure?: Failure;
  /** The message of an error that is not the query's fault. */
  fault?: string;
  /** The query is still running, or has left much memory behind. */
  mustEnd: boolean;
}

const WATCH_EVERY_MS = 20;
const MOST_IDLE_MB = 250;

const memoryMb = (): number => process.memoryUsage.rss() / 1e6;

function cpuSeconds(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
}

function breach({ limits, output }: QueryRequest, startedAt: number): QuaysideError | undefined {
  if (cpuSeconds() - startedAt > limits.seconds) return tooSlow(limits);
  if (memoryMb() > limits.memoryMb) return tooMuchMemory(limits);
  return (statSync(output, { throwIfNoEntry: false })?.size ?? 0) > limits.diskMb * 1e6 ? tooLarge(limits) : undefined;
}

async function answer(request: QueryRequest): Promise<QueryReply> {
  const startedAt = cpuSeconds();
  let watch: NodeJS.Timeout | undefined;
  const stopped = new Promise<QueryReply>((resolve) => {
    watch = setInterval(() => {
      const error = breach(request, startedAt);
      if (error) resolve({ failure: failureOf(error), mustEnd: true });
    }, WATCH_EVERY_MS);
  });
  const finished = runQuery(request).then(
    (result) => ({ result }),
    (error: Error) => (error instanceof QuaysideError ? { failure: failureOf(error) } : { fault: error.message }),
  );
  const reply = await Promise.race([stopped, finished]);
  clearInterval(watch);
  return { mustEnd: memoryMb() > MOST_IDLE_MB, ...reply };
}

process.on('message', (request: QueryRequest) => void answer(request).then((reply) => process.send!(reply)));
// An ordinary exit would wait for DuckDB's thread.
process.on('disconnect', () => process.kill(process.pid, 'SIGKILL'));
// A terminal or a service manager signals the whole group. The parent decides what becomes of its query.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => {});
