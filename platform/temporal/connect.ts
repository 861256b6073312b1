import { createSecureContext, rootCertificates } from 'node:tls';
import { Client, Connection, defaultGrpcRetryOptions, makeGrpcRetryInterceptor } from '@temporalio/client';
import { loadClientConfigProfile, toClientOptions, type ClientConnectConfig } from '@temporalio/envconfig';
import { failureOf, QuaysideError, type FailureType } from '../../domain/failures.js';
import { privateAuthorities } from '../authorities.js';
import { hostAndPort, proxyForOwnServer, type Proxy } from '../http/proxy.js';
import type { Environment } from '../settings.js';

const USUAL_PORT = 7233;
export const CLIENT_PAIR = 'TEMPORAL_TLS_CLIENT_CERT_PATH and TEMPORAL_TLS_CLIENT_KEY_PATH';

/** TLS's own alerts, as OpenSSL words them for the client and rustls for the worker. */
const TLS_FAILURES: [alert: RegExp, what: string, type?: FailureType][] = [
  [/alert:? certificate ?required/i, `asks for a client certificate. Set ${CLIENT_PAIR}`],
  [
    /alert:? (bad ?certificate|unknown ?ca|certificate ?(unknown|expired|revoked))/i,
    `did not accept a client certificate. Check ${CLIENT_PAIR}`,
  ],
  [
    /invalid peer certificate|self.signed certificate|unable to (verify|get).* certificate|ERR_TLS_CERT_ALTNAME/i,
    'showed a certificate that is not trusted. Check TEMPORAL_TLS_SERVER_CA_CERT_PATH or NODE_EXTRA_CA_CERTS, and ' +
      'TEMPORAL_TLS_SERVER_NAME',
    'CertificateNotTrusted',
  ],
];

const tlsFailureIn = (text: string) => TLS_FAILURES.find(([alert]) => alert.test(text));

/** Turns a TLS error into advice on the settings. Other errors are returned as they are. */
export function explainTls(error: unknown, address: string | undefined): unknown {
  const { type, message } = failureOf(error);
  const [, what, explainedType = 'BadConfiguration'] = (type === 'Unexpected' && tlsFailureIn(message)) || [];
  return what ? new QuaysideError(explainedType, `Temporal at ${address} ${what}.`) : error;
}

/** Temporal's standard variables, the private authority and the proxy. The client and the worker both follow it. */
export function temporalConfig(env: Environment): ClientConnectConfig & { proxy?: Proxy } {
  const config = standardConfig(env);
  const { address = 'localhost', tls, apiKey } = config.connectionOptions;
  // A Temporal without TLS is inside the company's network, where no proxy is needed.
  if (!(tls ?? apiKey)) return config;
  const given = typeof tls === 'object' ? tls : undefined;
  const authorities = given?.serverRootCACertificate ? [] : privateAuthorities();
  if (authorities.length > 0) {
    const serverRootCACertificate = Buffer.from([...rootCertificates, ...authorities].join('\n'));
    config.connectionOptions.tls = { ...given, serverRootCACertificate };
  }
  config.connectionOptions.address = /:\d+$/.test(address) ? address : `${address}:${USUAL_PORT}`;
  const url = URL.parse(`https://${config.connectionOptions.address}`);
  const proxy = url ? proxyForOwnServer(url) : undefined;
  if (proxy && proxy.kind !== 'http')
    throw new QuaysideError(
      'BadConfiguration',
      `Temporal can be reached only through an http:// proxy. Change ${proxy.setting}, or add ${url?.hostname} to NO_PROXY.`,
    );
  return { ...config, proxy };
}

/** Temporal's standard variables: address, namespace, TLS and API key. */
function standardConfig(env: Environment): ClientConnectConfig {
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
  const { connectionOptions, namespace, proxy } = temporalConfig(env);
  const { tls, apiKey, metadata } = connectionOptions;
  const address = proxy ? hostAndPort(proxy) : connectionOptions.address;
  const channelArgs = {
    'grpc.max_reconnect_backoff_ms': 3_000,
    // gRPC would read the proxy variables by rules of its own, and send even a local server's calls there.
    'grpc.enable_http_proxy': 0,
    ...(proxy && {
      'grpc.http_connect_target': `dns:${connectionOptions.address}`,
      'grpc.default_authority': connectionOptions.address,
    }),
    ...(proxy?.username && { 'grpc.http_connect_creds': `${proxy.username}:${proxy.password}` }),
  };
  const interceptors = retries ? [retryUnlessTlsFails()] : [];
  const connection = Connection.lazy({ address, tls, apiKey, metadata, channelArgs, interceptors });
  return new Client({ connection, namespace });
}

/** Temporal's own address. Behind a proxy, the connection's is the proxy's. */
export function addressOfTemporal({ connection }: Client): string {
  const { address, channelArgs } = (connection as Connection).options;
  return String(channelArgs['grpc.http_connect_target'] ?? address).replace(/^dns:/, '');
}

function retryUnlessTlsFails() {
  const options = defaultGrpcRetryOptions();
  return makeGrpcRetryInterceptor({
    ...options,
    retryableDecider: (attempt, status) => !tlsFailureIn(status.details) && options.retryableDecider(attempt, status),
  });
}
