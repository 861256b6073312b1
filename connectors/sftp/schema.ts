import { z } from 'zod';
import { durationMs } from '../../platform/schemas/duration.js';

const text = z.string().min(1);

/** Stays text, so that the parsed form can be stored and parsed again. */
const timeout = durationMs.in.refine((value) => {
  const ms = durationMs.safeParse(value).data;
  return ms === undefined || (ms >= 10 && ms <= 86_400_000);
}, 'expected between 10ms and 1d');

const accountShape = {
  host: text
    .regex(/^(?![^:]*:[^:]*$)[^\s/@]+$/, 'expected a host name or address alone, such as sftp.example.com')
    .describe("The server's name or address."),
  port: z.int('expected a port number').min(1).max(65_535).default(22).describe("The server's port."),
  username: text.describe('The account to log in to.'),
  password: z.string().optional().describe("The account's password. It also answers a keyboard-interactive prompt."),
};

const keysShape = {
  private_key: text.optional().describe('The text of a private key: OpenSSH, PEM, PKCS#8 or PuTTY.'),
  passphrase: z.string().optional().describe('Unlocks private_key.'),
  host_key: z
    .union([text, z.array(text).min(1)])
    .optional()
    .describe(
      "The server's key, or a list of them: a SHA256: fingerprint or a public key line. Without it or known_hosts, " +
        'the first key seen is pinned.',
    ),
};

/** Everything but the host, port, username and password, which the firehose API spells in its own way. */
export const connectionOptionsShape = {
  ...keysShape,
  known_hosts: text.optional().describe('The text of an OpenSSH known_hosts file, for the server and the jump host.'),
  jump: z
    .strictObject({ ...accountShape, ...keysShape })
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

export const connectionSchema = z.strictObject({ ...accountShape, ...connectionOptionsShape });

export type Connection = z.output<typeof connectionSchema>;
export type ConnectionInput = z.input<typeof connectionSchema>;

/** One SSH server and the way into it: the SFTP server itself, or its jump host. */
export type Account = NonNullable<Connection['jump']>;
