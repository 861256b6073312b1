import type { Context } from '@temporalio/activity';
import { ApplicationFailure } from '@temporalio/common';
import type { ActivityInterceptorsFactory } from '@temporalio/worker';
import { heartbeat } from '../activities/activity-context.js';
import type { Log } from '../adapters/log.js';
import { failureOf, isTransient } from '../domain/failures.js';
import { redact } from '../domain/redaction.js';

export const HEARTBEAT_EVERY_MS = 500;
const SLOWEST_HEARTBEAT_MS = 5_000;
const HEARTBEATS_PER_SECOND = 10;
const LONGEST_MESSAGE = 4_000;

let running = 0;

/**
 * A quick beat shows progress and brings a cancellation soon. But each is a write for Temporal, and hundreds of activities
 * that wait their turn would swamp it, so they share one rate. Returns the function that stops it.
 */
function startHeartbeats(context: Context): () => void {
  let beatMs = performance.now();
  const timer = setInterval(() => {
    const dueMs = Math.min(SLOWEST_HEARTBEAT_MS, (running * 1_000) / HEARTBEATS_PER_SECOND);
    if (performance.now() - beatMs < dueMs) return;
    beatMs = performance.now();
    heartbeat(context);
  }, HEARTBEAT_EVERY_MS);
  running++;
  return () => {
    running--;
    clearInterval(timer);
  };
}

/**
 * Heartbeats for every activity, and turns what it throws into a typed failure without secrets. The heartbeat only says
 * that the worker lives: a stall is caught where it happens, by the deadline on each socket.
 */
export const activityInterceptor =
  (log: Log): ActivityInterceptorsFactory =>
  (context) => ({
    inbound: {
      async execute(input, next) {
        const stopHeartbeats = startHeartbeats(context);
        try {
          return await next(input);
        } catch (error) {
          context.cancellationSignal.throwIfAborted();
          const failure = failureOf(error);
          const message = redact(failure.message).slice(0, LONGEST_MESSAGE);
          const { activityType, workflowExecution } = context.info;
          const workflowId = workflowExecution?.workflowId;
          const stack = failure.type === 'Unexpected' && error instanceof Error ? error.stack : undefined;
          log.warn(
            { workflowId, activityType, type: failure.type, stack },
            `${workflowId}: ${failure.type}: ${message}`,
          );
          throw ApplicationFailure.create({ type: failure.type, message, nonRetryable: !isTransient(failure) });
        } finally {
          stopHeartbeats();
        }
      },
    },
  });
