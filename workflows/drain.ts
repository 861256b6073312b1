import { condition, continueAsNew, defineSignal, setHandler, workflowInfo } from '@temporalio/workflow';
import { WAKE_SIGNAL } from '../domain/task-queues.js';

/** What a step found: more to do now, nothing, or something that is due later. A wake-up cuts that wait short. */
type DrainStep = 'again' | 'idle' | { waitMs: number };

const LONGEST_HISTORY = 1_000;

/**
 * The loop of every workflow that processes pending work from the bucket. It repeats `step` until a step that began
 * after the last wake-up finds nothing. When its history grows long, it continues as new with `id` as the only
 * argument.
 */
export async function drain(id: string, step: () => Promise<DrainStep>): Promise<void> {
  let woken = false;
  setHandler(defineSignal(WAKE_SIGNAL), () => void (woken = true));
  for (;;) {
    woken = false;
    const found = await step();
    if (found === 'idle' && !woken) return;
    if (typeof found === 'object') await condition(() => woken, Math.max(1, found.waitMs));
    const { historyLength, continueAsNewSuggested } = workflowInfo();
    if (continueAsNewSuggested || historyLength > LONGEST_HISTORY) await continueAsNew(id);
  }
}
