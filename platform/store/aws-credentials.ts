import http from 'node:http';
import { defaultProvider } from '@aws-sdk/credential-provider-node';
import { failureOf, QuaysideError } from '../../domain/failures.js';
import { hideToken, redact } from '../../domain/redaction.js';
import { nodeResponse } from '../http/node-request.js';
import { proxyFor } from '../http/proxy.js';
import type { StaticKeys } from '../settings.js';

export interface Keys extends StaticKeys {
  sessionToken?: string;
}

interface SdkRequest {
  protocol: string;
  hostname: string;
  port?: number;
  method: string;
  path: string;
  query?: Record<string, string>;
  headers: Record<string, string>;
  body?: string | Uint8Array;
}

const REPLY_LIMIT_MS = 20_000;
const WHERE_TO_LOOK =
  'Give this machine or container a role, or set AWS_ROLE_ARN and AWS_WEB_IDENTITY_TOKEN_FILE, or AWS_PROFILE.';

// The SDK asks the instance's metadata service through this agent, which NODE_USE_ENV_PROXY would send to a proxy.
http.globalAgent = new http.Agent();

/** Carries the SDK's calls to STS and SSO. It does not use this for a metadata or container address. */
const requestHandler = {
  async handle({ protocol, hostname, port, path, query, body, ...request }: SdkRequest, options?: object) {
    const url = Object.assign(new URL(path, `${protocol}//${hostname}`), {
      port: port ?? '',
      search: new URLSearchParams(query).toString(),
    });
    const { abortSignal: signal } = (options ?? {}) as { abortSignal?: AbortSignal };
    const sent = { method: request.method, headers: request.headers, signal, timeout: REPLY_LIMIT_MS };
    const reply = await nodeResponse(url, proxyFor(url), sent, body);
    return { response: { statusCode: reply.statusCode, headers: reply.headers, body: reply } };
  },
};

const say = (): void => {};
const newProvider = () =>
  defaultProvider({ clientConfig: { requestHandler }, logger: { debug: say, info: say, warn: say, error: say } });

/** One for the process. It keeps its keys, and renews them with one request before they expire. */
let provider = newProvider();
let latest: Keys | undefined;

/** Keys from where AWS's own tools find them. With `refused`, it asks for new ones unless it already has others. */
export async function awsKeys(refused?: Keys): Promise<Keys> {
  try {
    const asked = provider;
    let found = await asked({ forceRefresh: refused !== undefined && refused.accessKey === latest?.accessKey });
    // After a failed renewal, the SDK serves expired keys for a minute or more, and does not say why.
    if (found.expiration && found.expiration.getTime() <= Date.now()) {
      if (provider === asked) provider = newProvider();
      found = await provider();
    }
    [found.secretAccessKey, found.sessionToken].forEach(hideToken);
    return (latest = {
      accessKey: found.accessKeyId,
      secretKey: found.secretAccessKey,
      sessionToken: found.sessionToken,
    });
  } catch (error) {
    throw explain(error as Error);
  }
}

/** What may pass is a plain error, which callers retry as they do a failed connection. */
function explain(error: Error & { $metadata?: { httpStatusCode?: number }; path?: string }): Error {
  if (error instanceof QuaysideError) return error;
  const cause = redact(failureOf(error).message).replace(/\.$/, '');
  const status = error.$metadata?.httpStatusCode ?? 0;
  if (status >= 400 && status < 500 && status !== 429 && !/Throttl|IDPCommunication/.test(error.name))
    return new QuaysideError(
      'AuthenticationFailed',
      `AWS refused to give credentials (${error.name}: ${cause}). Check the role, and whom it trusts.`,
    );
  // A source that gave keys before, or that a container was told of, is only away.
  const { AWS_CONTAINER_CREDENTIALS_FULL_URI: full, AWS_CONTAINER_CREDENTIALS_RELATIVE_URI: relative } = process.env;
  if (!(latest || full || relative) && (error.name === 'CredentialsProviderError' || error.path))
    return new QuaysideError('AuthenticationFailed', `Found no AWS credentials (${cause}). ${WHERE_TO_LOOK}`);
  return new Error(`cannot get AWS credentials: ${cause}`);
}
