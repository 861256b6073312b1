import { condition, continueAsNew, defineSignal, setHandler, workflowInfo } from '@temporalio/workflow';
import { WAKE_SIGNAL } from '../domain/task-queues.js';

/** What a step found: more to do now, nothing, or something that is due later. A wake-up cuts that wait short. */
export type DrainStep = 'again' | 'idle' | { waitMs: number };

const LONGEST_HISTORY = 1_000;

/**
 * The shape of every workflow that works off what the bucket shows as pending. It repeats `step` until one that began
 * after the last wake-up finds nothing, and continues as new, with `id` alone, when its history grows long.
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
