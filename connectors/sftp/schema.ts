import { z } from 'zod';
import { durationMs } from '../../platform/schemas/duration.js';
import { nameSchema } from '../../platform/schemas/name.js';
import { secret } from '../../platform/schemas/secrets.js';
import { directoryShape } from '../directory-settings.js';

const text = z.string().min(1);

/** Stays text, so that the parsed form can be stored and parsed again. */
const timeout = durationMs.in.refine((value) => {
  const ms = durationMs.safeParse(value).data;
  return ms === undefined || (ms >= 10 && ms <= 86_400_000);
}, 'expected between 10ms and 1d');

const JUMP_HOST = ['output.sftp.jump.host', 'output.sftp.jump.port'];
/** Behind another jump host, the same name may be another server. */
const SERVER = ['output.target', ...JUMP_HOST];
/** Replies mask it. Messages name it, as they must to be of use. */
const usernameFor = (sentTo: string[]) =>
  secret(text, { sentTo, texts: () => [] }).describe('The account to log in to.');

const accountShape = (sentTo: string[]) => ({
  host: text
    .regex(/^(?![^:]*:[^:]*$)[^\s/@]+$/, 'expected a host name or address alone, such as sftp.example.com')
    .describe("The server's name or address."),
  port: z.int('expected a port number').min(1).max(65_535).default(22).describe("The server's port."),
  username: usernameFor(sentTo),
  password: secret(z.string(), { sentTo })
    .optional()
    .describe("The account's password. It also answers a keyboard-interactive prompt."),
});

const keysShape = (sentTo: string[]) => ({
  private_key: secret(text, { sentTo })
    .optional()
    .describe('The text of a private key: OpenSSH, PEM, PKCS#8 or PuTTY.'),
  passphrase: secret(z.string(), { sentTo }).optional().describe('Unlocks private_key.'),
  host_key: z
    .union([text, z.array(text).min(1)])
    .optional()
    .describe(
      "The server's key, or a list of them: a SHA256: fingerprint or a public key line. Without it or known_hosts, " +
        'the first key seen is pinned.',
    ),
});

/** Everything but the host, port, username and password, which the firehose API spells in its own way. */
const connectionOptionsShape = {
  ...keysShape(SERVER),
  known_hosts: text.optional().describe('The text of an OpenSSH known_hosts file, for the server and the jump host.'),
  jump: z
    .strictObject({ ...accountShape(JUMP_HOST), ...keysShape(JUMP_HOST) })
    .optional()
    .describe('An SSH server through which the SFTP server is reached.'),
  legacy_algorithms: z.boolean().default(false).describe('Also offer SHA-1, DSA, CBC and MD5, for an old server.'),
  transfer: z
    .enum(['auto', 'cautious', 'striped'])
    .default('auto')
    .describe(
      'auto adapts to the server. cautious uses one connection and one request at a time, and no stat after open. ' +
        'striped spreads one file over several channels on any server, as auto does on OpenSSH.',
    ),
  max_connections: z
    .int()
    .min(1)
    .max(64)
    .default(4)
    .describe('The most connections that one worker opens to this server, over all sources and firehoses.'),
  stall_timeout: timeout.default('60s').describe('How long the server may leave requests unanswered.'),
  login_timeout: timeout.default('120s').describe('How long the banner and the login may take.'),
};

export const connectionSchema = z.strictObject({ ...accountShape(SERVER), ...connectionOptionsShape });

export type Connection = z.output<typeof connectionSchema>;
export type ConnectionInput = z.input<typeof connectionSchema>;

/** One SSH server and the way into it: the SFTP server itself, or its jump host. */
export type Account = NonNullable<Connection['jump']>;

export const DEFAULT_ROOT = '/data/to/startflow';

export const sftpSourceSchema = connectionSchema
  .safeExtend({
    business_unit: nameSchema.optional().describe('Reads <root>/<country>/<business unit>'),
    root: text.optional().describe(`Goes with business_unit; ${DEFAULT_ROOT} by default`),
    ...directoryShape,
  })
  .refine(
    (sftp) => (sftp.business_unit === undefined) !== (sftp.directory === undefined),
    'give either business_unit or directory',
  )
  .refine((sftp) => !(sftp.root && sftp.directory), {
    path: ['root'],
    error: 'root goes with business_unit, not with directory',
  });

export type SftpSource = z.output<typeof sftpSourceSchema>;

const TARGET = /^(?:\[([\da-f:.]+)\]|([^\s/@:[\]]+))(?::(\d{1,5}))?$/i;

export function parseTarget(target: string): { host: string; port: number } | undefined {
  const [, address, name, port = 22] = TARGET.exec(target) ?? [];
  const host = address ?? name;
  return host && Number(port) >= 1 && Number(port) <= 65_535 ? { host, port: Number(port) } : undefined;
}

export const outputShape = {
  target: text
    .refine((target) => parseTarget(target), 'expected host:port, such as sftp.example.com:22')
    .describe("The partner's server, as host:port."),
};

export const outputSettingsShape = {
  basic_auth: z.strictObject({
    user_id: usernameFor(SERVER),
    password: secret(z.string(), { sentTo: SERVER }).optional().describe('May be left out where private_key is given.'),
  }),
  ...connectionOptionsShape,
};

/** `host:port`. One private address can be different machines behind different jump hosts, so those are named too. */
export function addressOf({ host, port, jump }: Pick<Connection, 'host' | 'port' | 'jump'>): string {
  return `${host}:${port}${jump ? ` via ${addressOf(jump)}` : ''}`;
}
