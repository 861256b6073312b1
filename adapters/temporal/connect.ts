import { Client, Connection } from '@temporalio/client';
import { loadClientConnectConfig, type ClientConnectConfig } from '@temporalio/envconfig';
import type { Environment } from '../settings.js';

/** Temporal's standard variables: address, namespace, TLS and API key. */
export function temporalConfig(env: Environment): ClientConnectConfig {
  return loadClientConnectConfig({
    disableFile: !env.TEMPORAL_CONFIG_FILE && !env.TEMPORAL_PROFILE,
    overrideEnvVars: env as Record<string, string>,
  });
}

/**
 * Connects on first use, so that the API starts and takes messages while Temporal is down. A server does without the
 * SDK's `retries`: its activities and the sweep retry anyway, and a retry that fires after a close ends the process.
 */
export function createTemporalClient(env: Environment, { retries }: { retries: boolean }): Client {
  const { connectionOptions, namespace } = temporalConfig(env);
  const { address, tls, apiKey, metadata } = connectionOptions;
  const channelArgs = { 'grpc.max_reconnect_backoff_ms': 3_000 };
  return new Client({
    connection: Connection.lazy({
      address,
      tls,
      apiKey,
      metadata,
      channelArgs,
      interceptors: retries ? undefined : [],
    }),
    namespace,
  });
}
