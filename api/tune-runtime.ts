import { executionAsyncResource } from 'node:async_hooks';
import { setFlagsFromString } from 'node:v8';
import type { Client, Connection } from '@temporalio/client';

const keptAlive: object[] = [];

/** Keeps the intake out of three slow modes of Node. Nothing but speed depends on it. */
export function tuneRuntime(temporal: Client): void {
  // V8 can take requests that wait for a write for long-lived objects, and from then on collects them the slow way.
  setFlagsFromString('--no-allocation-site-pretenuring');
  // When a full collection finds no tick alive, V8 forgets their shape, and each `nextTick` costs five times as much.
  process.nextTick(() => keptAlive.push(executionAsyncResource()));
  restAsyncHooks(temporal);
}

/**
 * Temporal's client carries deadlines in an AsyncLocalStorage. Before Node 24, its first use makes every later promise
 * in the process dearer. This turns it off whenever no call needs it.
 */
function restAsyncHooks(temporal: Client): void {
  const storage = (temporal.connection as Connection).callContextStorage;
  const run = storage.run.bind(storage);
  let calls = 0;
  storage.run = (async (context: Parameters<typeof run>[0], call: () => Promise<unknown>) => {
    calls++;
    try {
      return await run(context, call);
    } finally {
      if (--calls === 0) storage.disable();
    }
  }) as typeof run;
}
