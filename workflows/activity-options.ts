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

/** For a quick look in the bucket. Its retries are timers, or an outage would hold the workflow's task, and its worker. */
export const QUICK: LocalActivityOptions = {
  startToCloseTimeout: '5 minutes',
  retry: PATIENT.retry,
  localRetryThreshold: '1 second',
};
