import type { readRecords, RecordsRead } from './read-records.js';
import type { RunTask } from './tasks.js';

export type ReadRequest = Parameters<typeof readRecords>[0];

/** Turns a file into a feed's records: reads it, and runs the feed's `sql` if it has one. Repeated keys are still there. */
export async function readFeedFile(run: RunTask, request: ReadRequest, signal: AbortSignal): Promise<RecordsRead> {
  if (!request.settings.sql) return run('readRecords', request);
  return (await import('./sql/query-records.js')).queryRecords(run, request, signal);
}
