import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import { runningPull, startPull, summaryDespite, type PullHandle } from '../../adapters/temporal/pulls.js';
import type { PullSummary } from '../../domain/pull/run.js';
import { interruption } from '../interruption.js';
import type { ProgressView } from './progress-view.js';

const POLL_EVERY_MS = 500;

/** Starts a pull, after the one that is running if there is one: that one may have listed the directory too early. */
export async function startPullInTurn(temporal: Client, source: string, taskQueue?: string): Promise<PullHandle> {
  for (let isFirstTry = true; ; isFirstTry = false) {
    const started = await startPull(temporal, source, taskQueue);
    if (started) return started;
    if (isFirstTry) process.stderr.write(`${source} is being pulled already; waiting for that run to end\n`);
    await sleep(POLL_EVERY_MS, undefined, { signal: interruption() });
  }
}

/** Shows a pull's progress until it ends. Ctrl-C cancels it, and waits for it to clean up. */
export async function followPull(
  temporal: Client,
  source: string,
  handle: PullHandle,
  view: ProgressView,
): Promise<PullSummary> {
  const ended = new AbortController();
  const watching = (async () => {
    let isCancelled = false;
    while (await sleep(POLL_EVERY_MS, true, { signal: ended.signal }).catch(() => false)) {
      if (interruption().aborted && !isCancelled)
        isCancelled = await handle.cancel().then(
          () => true,
          () => false,
        );
      const running = await runningPull(temporal, source).catch(() => undefined);
      if (running?.progress && !ended.signal.aborted) view.show(running.progress);
    }
  })();
  try {
    return await handle.result().catch(summaryDespite);
  } finally {
    ended.abort();
    await watching;
    view.close();
  }
}
