import { ApplicationFailure } from '@temporalio/common';
import type { ActivityInterceptorsFactory } from '@temporalio/worker';
import { failureOf, isTransient } from '../domain/failures.js';
import { redact } from '../domain/redaction.js';
import type { Log } from '../platform/log.js';
import { startHeartbeats } from './heartbeats.js';

const LONGEST_MESSAGE = 4_000;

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
          // It is from `failIfFailed`, so the job has redacted and logged it.
          if (error instanceof ApplicationFailure && error.details?.length) throw error;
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
