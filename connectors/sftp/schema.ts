import { z } from 'zod';
import { parseProxy, PROXY_URL_FORM } from '../../platform/http/proxy.js';
import { nameSchema } from '../../platform/schemas/name.js';
import { secret, secretsInUrl } from '../../platform/schemas/secrets.js';
import { connectionLimitsShape, hostSchema, portSchema, timeoutSchema, usernameFor } from '../connection-settings.js';
import { directoryShape, notUrl } from '../directory-settings.js';

const text = z.string().min(1);

const PASSWORD_MEANING =
  'Quayside logs in with this password, and also uses it to answer a keyboard-interactive prompt. You can ' +
  'leave it out if you give `private_key`.';

const JUMP_HOST = ['output.sftp.jump.host', 'output.sftp.jump.port', 'output.sftp.proxy'];
/** Behind another jump host or proxy, the same name may be another server. */
const SERVER = ['output.target', ...JUMP_HOST];

const accountShape = (sentTo: string[]) => ({
  host: hostSchema('sftp.example.com'),
  port: portSchema.default(22).describe('Quayside connects to this port.'),
  username: usernameFor(sentTo),
  password: secret(z.string(), { sentTo }).optional().describe(PASSWORD_MEANING),
});

const keysShape = (sentTo: string[]) => ({
  private_key: secret(text, { sentTo })
    .optional()
    .describe(
      'Quayside logs in with this private key. Give the text of the key, in OpenSSH, PEM, PKCS#8 or PuTTY ' + 'format.',
    ),
  passphrase: secret(z.string(), { sentTo }).optional().describe('This passphrase decrypts `private_key`.'),
  host_key: z
    .union([text, z.array(text).min(1)])
    .optional()
    .describe(
      'Quayside trusts these host keys. Give each key as a `SHA256:` fingerprint or as a public key line. ' +
        'Without `host_key` and `known_hosts`, Quayside pins the first key that it sees.',
    ),
});

/** Sources and firehoses share these settings. A firehose has its own names for the host, port, username and password. */
const connectionOptionsShape = {
  ...keysShape(SERVER),
  known_hosts: text
    .optional()
    .describe(
      'Quayside trusts the keys in this text of an OpenSSH `known_hosts` file, for both the server and the jump ' +
        'host.',
    ),
  jump: z
    .strictObject({ ...accountShape(JUMP_HOST), ...keysShape(JUMP_HOST) })
    .optional()
    .describe('Quayside reaches the SFTP server through this SSH server, the jump host.'),
  proxy: secret(
    // The API takes `*` for the stored value.
    z.string().refine((url) => url === '*' || parseProxy(url, 'proxy'), `expected ${PROXY_URL_FORM}`),
    { texts: secretsInUrl },
  )
    .optional()
    .describe(
      'Quayside reaches the SFTP server, or its jump host, through this proxy. Give a `socks5://` URL, or an ' +
        '`http://` or `https://` URL for HTTP CONNECT, with `user:password@` if the proxy needs a login.',
    ),
  legacy_algorithms: z
    .boolean()
    .default(false)
    .describe(
      'With `true`, Quayside also offers old algorithms, after the modern ones: SHA-1 key exchange, `ssh-rsa` ' +
        'and `ssh-dss` host keys, CBC ciphers, and MD5 and 96-bit MACs.',
    ),
  transfer: z
    .enum(['auto', 'cautious', 'striped'])
    .default('auto')
    .describe(
      'With `auto`, Quayside transfers many files at once and adapts to the server. With `cautious`, it uses ' +
        'one connection and sends one request at a time. With `striped`, it spreads a large file over several ' +
        'channels on any server, as `auto` does on OpenSSH.',
    ),
  ...connectionLimitsShape,
  login_timeout: timeoutSchema
    .default('120s')
    .describe(
      "The server's banner and the login may take this long, including the login at the jump host. The value " +
        'can be from `10ms` to `1d`.',
    ),
};

export const connectionSchema = z.strictObject({ ...accountShape(SERVER), ...connectionOptionsShape });

export type Connection = z.output<typeof connectionSchema>;
export type ConnectionInput = z.input<typeof connectionSchema>;

/** The address and the login of one SSH server, which is either the SFTP server or its jump host. */
export type Account = NonNullable<Connection['jump']>;

export const DEFAULT_ROOT = '/data/to/startflow';

export const sftpSourceSchema = connectionSchema
  .safeExtend({
    business_unit: nameSchema
      .optional()
      .describe(
        'Use this instead of `directory` if the server has a folder for each country. For `italy_galbani`, ' +
          'Quayside reads `<root>/italy/italy_galbani`, or else `<root>/italy/italy__galbani`.',
      ),
    root: notUrl(text)
      .optional()
      .describe(`This folder contains the country folders of \`business_unit\`. The default is \`${DEFAULT_ROOT}\`.`),
    ...directoryShape,
    // Some SFTP servers expand a `~` at the start of a path.
    directory: notUrl(text).optional().describe(directoryShape.directory.description!),
  })
  .refine(
    (sftp) => (sftp.business_unit === undefined) !== (sftp.directory === undefined),
    'give either business_unit or directory',
  )
  .refine((sftp) => !(sftp.root && sftp.directory), {
    path: ['root'],
    error: 'can be used only with business_unit, not with directory',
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
    .describe('Quayside delivers to this SFTP server. Write it as `host:port`. If you leave out the port, it is 22.'),
};

export const outputSettingsShape = {
  basic_auth: z
    .strictObject({
      user_id: usernameFor(SERVER),
      password: secret(z.string(), { sentTo: SERVER }).optional().describe(PASSWORD_MEANING),
    })
    .describe("Quayside logs in to the partner's server with this account."),
  ...connectionOptionsShape,
};

/** Returns `host:port`, and the jump host if there is one. Behind two jump hosts, one address can be two machines. */
export function addressOf({ host, port, jump }: Pick<Connection, 'host' | 'port' | 'jump'>): string {
  return `${host}:${port}${jump ? ` via ${addressOf(jump)}` : ''}`;
}
