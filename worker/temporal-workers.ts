import { fileURLToPath } from 'node:url';
import {
  makeTelemetryFilterString,
  NativeConnection,
  Runtime,
  Worker,
  type Logger,
  type WorkerOptions,
} from '@temporalio/worker';
import { allOf } from '../domain/concurrency.js';
import { failureOf, QuaysideError } from '../domain/failures.js';
import { hostAndPort, nameOfProxy } from '../platform/http/proxy.js';
import type { Log } from '../platform/log.js';
import type { Settings } from '../platform/settings.js';
import { CLIENT_PAIR, explainTls, temporalConfig } from '../platform/temporal/connect.js';
import { activityInterceptor } from './activity-interceptor.js';
import { QUICKEST_HEARTBEAT_MS } from './heartbeats.js';

export interface RunningWorkers {
  /** Settles once all have stopped, and rejects if one failed. */
  finished: Promise<void>;
  /** Takes no new work, lets activities finish for a while, then cancels them so that another worker takes over. */
  stop(): Promise<void>;
}

type QueueOptions = Pick<WorkerOptions, 'taskQueue' | 'activities' | 'maxConcurrentActivityTaskExecutions'> & {
  runsWorkflows: boolean;
};

export const WORKFLOW_BUNDLE = { codePath: fileURLToPath(new URL('../workflow-bundle.js', import.meta.url)) };
const SHUTDOWN_GRACE_MS = 20_000;

/** Starts one Temporal worker for each task queue. Call it once in a process. */
export async function startTemporalWorkers(
  settings: Settings,
  log: Log,
  queues: QueueOptions[],
): Promise<RunningWorkers> {
  // Temporal's own signal handlers would stop the worker before a cancellation reached it.
  Runtime.install({
    shutdownSignals: [],
    logger: sdkLogger(log),
    telemetryOptions: {
      logging: { filter: makeTelemetryFilterString({ core: 'ERROR', other: 'ERROR' }), forward: {} },
    },
  });
  const { connectionOptions, namespace, proxy } = temporalConfig(settings.env);
  const tunnel = proxy && {
    type: 'http-connect' as const,
    targetHost: hostAndPort(proxy),
    basicAuth: proxy.username ? { username: proxy.username, password: proxy.password } : undefined,
  };
  const connection = await NativeConnection.connect({ ...connectionOptions, proxy: tunnel }).catch((error: unknown) => {
    const explained = explainTls(error, connectionOptions.address);
    if (explained !== error) throw explained;
    // In TLS 1.3 the server refuses a client after the handshake, and its alert can be lost when the connection closes.
    const { message } = failureOf(error);
    const mayBeRefused = connectionOptions.tls && /connection (closed|reset)|broken pipe/i.test(message);
    const advice = mayBeRefused ? `. If it asks for a client certificate, check ${CLIENT_PAIR}.` : '';
    throw new QuaysideError(
      'NotRunning',
      `Cannot reach Temporal at ${connectionOptions.address}${proxy ? ` through ${nameOfProxy(proxy)}` : ''}: ${message}${advice}`,
    );
  });
  const workers = await Promise.all(
    queues.map(({ runsWorkflows, ...queue }) =>
      Worker.create({
        ...queue,
        connection,
        namespace,
        ...(runsWorkflows && {
          workflowBundle: WORKFLOW_BUNDLE,
          maxCachedWorkflows: 1_000,
          stickyQueueScheduleToStartTimeout: 3_000,
        }),
        interceptors: { activity: [activityInterceptor(log)] },
        maxHeartbeatThrottleInterval: QUICKEST_HEARTBEAT_MS,
        shutdownGraceTime: SHUTDOWN_GRACE_MS,
      }),
    ),
  ).catch((error: unknown) => {
    throw explainNamespace(error, namespace);
  });
  const runs = workers.map((worker) => worker.run());
  const shutDown = () => {
    for (const worker of workers) if (worker.getState() === 'RUNNING') worker.shutdown();
  };
  // If one worker fails, all stop. A process that serves only half its queues would still look healthy.
  const finished = allOf(runs.map((run) => run.finally(shutDown))).then(() => connection.close());
  return {
    finished,
    stop() {
      shutDown();
      return finished;
    },
  };
}

/** The SDK's message is a dump of the gRPC status. */
function explainNamespace(error: unknown, namespace = 'default'): unknown {
  const [, reason] =
    /^Namespace .* (?:NotFound|PermissionDenied|Unauthenticated), message: "(.*?)"/.exec(failureOf(error).message) ??
    [];
  if (!reason) return error;
  const advice = 'Check TEMPORAL_NAMESPACE, and the API key or certificate.';
  return new QuaysideError('BadConfiguration', `Temporal refused the namespace ${namespace}: ${reason} ${advice}`);
}

/** Workflows' own lines pass at their level. The SDK's pass only as errors: its warnings repeat ours, unredacted. */
function sdkLogger(log: Log): Logger {
  const write: Logger['log'] = (level, message, meta = {}) => {
    const { workflowId, sdkComponent, error } = meta as { workflowId?: string; sdkComponent?: string; error?: unknown };
    const cause = error ? `: ${failureOf(error).message}` : '';
    if (sdkComponent === 'workflow') log[level === 'WARN' ? 'warn' : 'info']({ workflowId }, message);
    else if (level === 'ERROR' || message.startsWith('Workflow task'))
      log.error({ workflowId }, `Temporal: ${message}${cause}`);
    else if (level === 'WARN') log.debug({ workflowId }, `Temporal: ${message}${cause}`);
  };
  return {
    log: write,
    trace: (message, meta) => write('TRACE', message, meta),
    debug: (message, meta) => write('DEBUG', message, meta),
    info: (message, meta) => write('INFO', message, meta),
    warn: (message, meta) => write('WARN', message, meta),
    error: (message, meta) => write('ERROR', message, meta),
  };
}
