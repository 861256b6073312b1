import { randomBytes, randomUUID } from 'node:crypto';
import { existsSync, linkSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join, resolve } from 'node:path';
import { failureOf, QuaysideError } from '../domain/failures.js';
import { hideSecret } from '../domain/redaction.js';

export type Environment = Record<string, string | undefined>;

export interface StaticKeys {
  accessKey: string;
  secretKey: string;
}

/** With `aws`, the keys come from a role or a web identity, and are renewed. */
type S3Login = (StaticKeys & { credentials?: undefined }) | ({ credentials: 'aws' } & Partial<StaticKeys>);

/** How to reach an S3 server. */
export type S3Access = { endpoint: string; region: string } & S3Login;

export type StoreSettings = S3Access & { bucket: string };

/** What one process is told by its environment. */
export interface Settings {
  /** Without the variables that are set but empty, as Compose leaves them. */
  env: Environment;
  home: string;
  inputsDir: string;
  listen: { host: string; port: number };
  adminToken: string;
  /** Seals credentials; the first one for writing, any for reading. Empty for an outside store with no key given. */
  secretKeys: Buffer[];
  /** `endpoint` is absent where the local MinIO is to be used. */
  store: { endpoint?: string; region: string; bucket: string } & S3Login;
}

interface GeneratedCredentials {
  token: string;
  secretKey: string;
  minioUser: string;
  minioPassword: string;
}

export const DEFAULT_CONFIG_FILE = 'quayside.yaml';
const DEFAULT_HOME = '.quayside';
export const VERSION = (createRequire(import.meta.url)('quayside/package.json') as { version: string }).version;

const badSetting = (message: string) => new QuaysideError('BadConfiguration', message);

export const homeOf = (env: Environment): string => resolve(env.QUAYSIDE_HOME || DEFAULT_HOME);
export const inputsDirOf = (env: Environment): string => resolve(env.INPUTS_DIR || 'inputs');

/** Where the local MinIO keeps the bucket. */
export const localStoreIn = (home: string): string => join(home, 'minio');

/** An installation is its bucket: one that the environment names, or one in the home. */
export const hasInstallation = (env: Environment = process.env): boolean =>
  Boolean(env.MINIO_ENDPOINT) || existsSync(localStoreIn(homeOf(env)));

/** Call this before `readSettings`. Otherwise a command in the wrong folder would create an empty installation. */
export function requireInstallation(env: Environment = process.env): void {
  if (hasInstallation(env)) return;
  const above = env.QUAYSIDE_HOME ? undefined : installationAbove(process.cwd());
  const advice = [
    above
      ? `There is one in ${above}: run the command there.`
      : "Run the command in your installation's folder, or set QUAYSIDE_HOME or MINIO_ENDPOINT.",
    env.QUAYSIDE_URL && 'QUAYSIDE_URL is only for `status`, `events`, `token` and the `firehose` commands.',
    `To begin a new one here, run ${existsSync(DEFAULT_CONFIG_FILE) ? '`quayside apply`' : '`quayside init`'} and \`quayside up\`.`,
  ];
  throw new QuaysideError(
    'NotFound',
    `There is no Quayside installation here (looked in ${homeOf(env)}). ${advice.filter(Boolean).join(' ')}`,
  );
}

function installationAbove(folder: string): string | undefined {
  const parent = dirname(folder);
  if (parent === folder) return undefined;
  return existsSync(localStoreIn(join(parent, DEFAULT_HOME))) ? parent : installationAbove(parent);
}

/** Makes the home, with its generated credentials, if it is not there. */
export function readSettings(environment: Environment = process.env): Settings {
  const env: Environment = Object.fromEntries(Object.entries(environment).filter(([, value]) => value));
  const home = homeOf(env);
  const generated = generatedCredentials(home);
  const secretKey = env.QUAYSIDE_SECRET_KEY ?? (env.MINIO_ENDPOINT ? undefined : generated.secretKey);
  const oldSecretKeys = env.QUAYSIDE_OLD_SECRET_KEYS?.split(',') ?? [];
  [generated.token, generated.secretKey, generated.minioPassword].forEach(hideSecret);
  [env.QUAYSIDE_TOKEN, env.MINIO_SECRET_KEY, env.TEMPORAL_API_KEY, secretKey, ...oldSecretKeys].forEach(hideSecret);
  return {
    env,
    home,
    inputsDir: inputsDirOf(env),
    listen: parseListen(env.QUAYSIDE_LISTEN ?? '127.0.0.1:8470'),
    adminToken: env.QUAYSIDE_TOKEN ?? generated.token,
    secretKeys: secretKey ? [secretKey, ...oldSecretKeys].map(parseSecretKey) : [],
    store: {
      bucket: env.MINIO_BUCKET ?? 'quayside',
      region: env.MINIO_REGION ?? 'us-east-1',
      ...(outsideStore(env) ?? { accessKey: generated.minioUser, secretKey: generated.minioPassword }),
    },
  };
}

function outsideStore(env: Environment): (S3Login & { endpoint: string }) | undefined {
  const { MINIO_ENDPOINT: endpoint, MINIO_CREDENTIALS: credentials } = env;
  const { MINIO_ACCESS_KEY: accessKey, MINIO_SECRET_KEY: secretKey } = env;
  if (credentials && credentials !== 'aws') throw badSetting('MINIO_CREDENTIALS must be aws, or not set.');
  if (credentials && !endpoint)
    throw badSetting('MINIO_CREDENTIALS is set, so set MINIO_ENDPOINT too, such as https://s3.amazonaws.com.');
  if (!endpoint) return undefined;
  if (!/^https?:\/\/[^/@]+\/?$/.test(endpoint) || !URL.canParse(endpoint))
    throw badSetting('MINIO_ENDPOINT must be a URL with no path, such as http://127.0.0.1:9000.');
  if (credentials && (accessKey || secretKey))
    throw badSetting('Set either MINIO_CREDENTIALS, or MINIO_ACCESS_KEY and MINIO_SECRET_KEY, but not both.');
  if (credentials) return { endpoint, credentials: 'aws' };
  if (!accessKey || !secretKey)
    throw badSetting('MINIO_ENDPOINT is set, so set MINIO_ACCESS_KEY and MINIO_SECRET_KEY too, or MINIO_CREDENTIALS.');
  return { endpoint, accessKey, secretKey };
}

export function parseListen(text: string, variable = 'QUAYSIDE_LISTEN'): Settings['listen'] {
  const [, host, port] = /^\[?(.+?)\]?:(\d{1,5})$/.exec(text) ?? [];
  if (!host || Number(port) > 65_535)
    throw badSetting(`${variable} is "${text}". It must be host:port, such as 127.0.0.1:8470.`);
  return { host, port: Number(port) };
}

function parseSecretKey(text: string): Buffer {
  const key = Buffer.from(text, 'base64');
  if (key.length === 32) return key;
  throw badSetting(
    'QUAYSIDE_SECRET_KEY, and each of QUAYSIDE_OLD_SECRET_KEYS, must be 32 bytes in base64: `openssl rand -base64 32` makes one.',
  );
}

function generatedCredentials(home: string): GeneratedCredentials {
  const path = join(home, 'credentials.json');
  try {
    if (!existsSync(path)) generateCredentials(path);
    return JSON.parse(readFileSync(path, 'utf8')) as GeneratedCredentials;
  } catch (error) {
    // The parser's own message would quote the keys.
    const cause = error instanceof SyntaxError ? 'its credentials.json is not valid JSON' : failureOf(error).message;
    throw badSetting(`Cannot use ${home} as QUAYSIDE_HOME: ${cause}.`);
  }
}

function generateCredentials(path: string): void {
  const fresh: GeneratedCredentials = {
    token: randomBytes(24).toString('hex'),
    secretKey: randomBytes(32).toString('base64'),
    minioUser: randomBytes(8).toString('hex'),
    minioPassword: randomBytes(18).toString('hex'),
  };
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  const draft = `${path}.${randomUUID()}`;
  writeFileSync(draft, `${JSON.stringify(fresh, null, 2)}\n`, { mode: 0o600, flush: true });
  try {
    // A link fails if the file exists, unlike a rename. So commands that start together all get the same keys.
    linkSync(draft, path);
  } catch (error) {
    if (!existsSync(path)) throw error;
  } finally {
    rmSync(draft);
  }
}
