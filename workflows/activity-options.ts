import type { ActivityOptions, LocalActivityOptions } from '@temporalio/workflow';
import { HEAVY_QUEUE } from '../domain/task-queues.js';

/**
 * For work of any length. A dead worker is noticed by its heartbeats, and transient failures are retried for ever:
 * giving up is a decision for the workflow.
 */
export const PATIENT: ActivityOptions = {
  startToCloseTimeout: '24 hours',
  heartbeatTimeout: '15 seconds',
  cancellationType: 'WAIT_CANCELLATION_COMPLETED',
  retry: { initialInterval: '1 second', maximumInterval: '30 seconds' },
};

export const HEAVY: ActivityOptions = { ...PATIENT, taskQueue: HEAVY_QUEUE };

/** For a quick read of the bucket. Retries use timers, so that an outage does not block the workflow task. */
export const QUICK: LocalActivityOptions = {
  startToCloseTimeout: '5 minutes',
  retry: PATIENT.retry,
  localRetryThreshold: '1 second',
};
