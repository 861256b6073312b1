import { proxyActivities } from '@temporalio/workflow';
import type { SweepActivities } from '../activities/sweep.js';
import { PATIENT } from './activity-options.js';

const { wakePending } = proxyActivities<SweepActivities>(PATIENT);

/** The net under every wake-up: whatever the bucket shows as pending gets its workflow. */
export async function sweep(): Promise<{ woken: number }> {
  return { woken: await wakePending() };
}
