import { proxyActivities } from '@temporalio/workflow';
import type { DeltaSharingActivities } from '../activities/delta-sharing/index.js';
import type { SweepActivities } from '../activities/sweep.js';
import { PATIENT } from './activity-options.js';

// The next sweep is the retry: a chore that tried for ever would keep it, and so the other chores, from starting.
const once = (summary: string) =>
  proxyActivities<SweepActivities & DeltaSharingActivities>({ ...PATIENT, retry: { maximumAttempts: 1 }, summary });

/** The net under every wake-up: whatever the bucket shows as pending gets its workflow, and what is wrong an alert. */
export async function sweep(): Promise<{ woken: number; alerts: number; mended: number }> {
  const chores = [
    once('Wake what has work pending').wakePending(),
    once('Send alerts').sendAlerts(),
    once("Make the shares' schedules match").mendInputSchedules(),
  ] as const;
  await Promise.allSettled(chores);
  const [woken, alerts, mended] = await Promise.all(chores);
  return { woken, alerts, mended };
}
