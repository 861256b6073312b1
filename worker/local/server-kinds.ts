import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { SEARCH_ATTRIBUTES } from '../../domain/task-queues.js';
import { nodeResponse } from '../../platform/http/node-request.js';
import { localStoreIn, type Environment, type Settings } from '../../platform/settings.js';
import { isListening, LOOPBACK } from './ports.js';

export type ServerName = 'temporal' | 'minio';

/** The service's port, then its web interface's. */
export type Ports = [number, number];

interface ServerKind {
  usualPorts: Ports;
  stopSignal: NodeJS.Signals;
  command(settings: Settings, ports: Ports): { args: string[]; env?: Environment };
  isReady(program: string, ports: Ports): Promise<boolean>;
}

/** These take a third off what the development server spends on a pull. */
const TEMPORAL_TUNING = [
  // Our search attributes are there from its start, so it need not read them again for each request.
  'system.forceSearchAttributesCacheRefreshOnRead=false',
  'system.enableActivityEagerExecution=true',
  'matching.numTaskqueueReadPartitions=1',
  'matching.numTaskqueueWritePartitions=1',
];

export const SERVER_KINDS: Record<ServerName, ServerKind> = {
  temporal: {
    usualPorts: [7233, 8233],
    // Its orderly stop sleeps for a second, and leaves the same SQLite files as a kill does.
    stopSignal: 'SIGKILL',
    command: ({ home, env }, [port, uiPort]) => ({
      args: [
        ['server', 'start-dev', '--ip', LOOPBACK, '--port', String(port), '--ui-port', String(uiPort)],
        ['--db-filename', join(home, 'temporal.db'), '--sqlite-pragma', 'journal_mode=WAL', '--log-level', 'error'],
        ['--namespace', env.TEMPORAL_NAMESPACE ?? 'default'],
        ...SEARCH_ATTRIBUTES.map((name) => ['--search-attribute', `${name}=Keyword`]),
        ...TEMPORAL_TUNING.map((setting) => ['--dynamic-config-value', setting]),
      ].flat(),
      env: { GOGC: '400' },
    }),
    isReady: async (program, [port]) => (await isListening(port)) && keepHistoriesAWeek(program, port),
  },
  minio: {
    usualPorts: [9000, 9001],
    stopSignal: 'SIGTERM',
    command: ({ home, store }, [port, consolePort]) => ({
      args: [
        [
          'server',
          localStoreIn(home),
          '--address',
          `${LOOPBACK}:${port}`,
          '--console-address',
          `${LOOPBACK}:${consolePort}`,
        ],
        ['--certs-dir', join(home, 'minio-certs'), '--quiet'],
        // Without it MinIO spends half its time on MD5, for ETags that nothing here reads.
        ['--no-compat'],
      ].flat(),
      env: { MINIO_ROOT_USER: store.accessKey, MINIO_ROOT_PASSWORD: store.secretKey, MINIO_UPDATE: 'off', GOGC: '300' },
    }),
    // Not `fetch`, which NODE_USE_ENV_PROXY would send to a proxy.
    isReady: (_, [port]) =>
      nodeResponse(new URL(`http://${LOOPBACK}:${port}/minio/health/cluster`), undefined, {
        method: 'HEAD',
        agent: false,
        timeout: 5_000,
      }).then(
        (response) => response.resume().statusCode === 200,
        () => false,
      ),
  },
};

/** The development server's own retention is a day. The call also fails until the server really serves. */
function keepHistoriesAWeek(program: string, port: number): Promise<boolean> {
  const namespace = process.env.TEMPORAL_NAMESPACE || 'default';
  const args = ['operator', 'namespace', 'update', '--namespace', namespace, '--retention', '168h'];
  args.push('--address', `${LOOPBACK}:${port}`, '--disable-config-file');
  return promisify(execFile)(program, args, { env: {}, timeout: 10_000 }).then(
    () => true,
    () => false,
  );
}
