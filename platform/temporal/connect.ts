import { createSecureContext } from 'node:tls';
import { Client, Connection, defaultGrpcRetryOptions, makeGrpcRetryInterceptor } from '@temporalio/client';
import { loadClientConfigProfile, toClientOptions, type ClientConnectConfig } from '@temporalio/envconfig';
import { failureOf, QuaysideError } from '../../domain/failures.js';
import type { Environment } from '../settings.js';

const CLIENT_PAIR = 'TEMPORAL_TLS_CLIENT_CERT_PATH and TEMPORAL_TLS_CLIENT_KEY_PATH';

/** TLS's own alerts, as OpenSSL words them for the client and rustls for the worker. */
const TLS_FAILURES: [RegExp, string][] = [
  [/alert:? certificate ?required/i, `asks for a client certificate. Set ${CLIENT_PAIR}`],
  [
    /alert:? (bad ?certificate|unknown ?ca|certificate ?(unknown|expired|revoked))/i,
    `did not accept a client certificate. Check ${CLIENT_PAIR}`,
  ],
  [
    /invalid peer certificate|self.signed certificate|unable to (verify|get).* certificate|ERR_TLS_CERT_ALTNAME/i,
    'showed a certificate that is not trusted. Check TEMPORAL_TLS_SERVER_CA_CERT_PATH and TEMPORAL_TLS_SERVER_NAME',
  ],
];

const tlsFailureIn = (text: string): string | undefined => TLS_FAILURES.find(([alert]) => alert.test(text))?.[1];

/** Turns a TLS error into advice on the settings. Other errors are returned as they are. */
export function explainTls(error: unknown, address: string | undefined): unknown {
  const { type, message } = failureOf(error);
  const what = type === 'Unexpected' && tlsFailureIn(message);
  return what ? new QuaysideError('BadConfiguration', `Temporal at ${address} ${what}.`) : error;
}

/** Temporal's standard variables: address, namespace, TLS and API key. */
export function temporalConfig(env: Environment): ClientConnectConfig {
  const profile = loadClientConfigProfile({
    disableFile: !env.TEMPORAL_CONFIG_FILE && !env.TEMPORAL_PROFILE,
    overrideEnvVars: env as Record<string, string>,
  });
  // The SDK would go on without a certificate.
  if (Boolean(profile.tls?.clientCert) !== Boolean(profile.tls?.clientKey))
    throw new QuaysideError('BadConfiguration', `A client certificate for Temporal needs both ${CLIENT_PAIR}.`);
  try {
    const config = toClientOptions(profile);
    const { tls } = config.connectionOptions;
    const pair = typeof tls === 'object' && tls?.clientCertPair;
    if (pair) createSecureContext({ cert: Buffer.from(pair.crt), key: Buffer.from(pair.key) });
    return config;
  } catch (error) {
    throw new QuaysideError('BadConfiguration', `The TEMPORAL_TLS_ files cannot be used: ${failureOf(error).message}.`);
  }
}

/**
 * Connects on first use, so that the API starts and takes messages while Temporal is down. A server does without the
 * SDK's `retries`: its activities and the sweep retry anyway, and a retry that fires after a close ends the process.
 */
export function createTemporalClient(env: Environment, { retries }: { retries: boolean }): Client {
  const { connectionOptions, namespace } = temporalConfig(env);
  const { address, tls, apiKey, metadata } = connectionOptions;
  const channelArgs = { 'grpc.max_reconnect_backoff_ms': 3_000 };
  const interceptors = retries ? [retryUnlessTlsFails()] : [];
  const connection = Connection.lazy({ address, tls, apiKey, metadata, channelArgs, interceptors });
  return new Client({ connection, namespace });
}

function retryUnlessTlsFails() {
  const options = defaultGrpcRetryOptions();
  return makeGrpcRetryInterceptor({
    ...options,
    retryableDecider: (attempt, status) => !tlsFailureIn(status.details) && options.retryableDecider(attempt, status),
  });
}
