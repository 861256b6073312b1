import { z } from 'zod';
import { secret } from '../../platform/schemas/secrets.js';
import { connectionLimitsShape, hostSchema, portSchema, timeoutSchema, usernameFor } from '../connection-settings.js';
import { directoryShape } from '../directory-settings.js';

/** With another `tls` or `ca`, somebody else could read the password on its way to the same host. */
const SERVER = ['host', 'port', 'tls', 'ca'].map((name) => `output.ftp.${name}`);
const ONE_LINE = [/^[^\r\n\0]*$/, 'expected one line. Remove the line end'] as const;

/** Sources and firehoses share these settings. */
export const connectionShape = {
  host: hostSchema('ftp.example.com'),
  port: portSchema
    .optional()
    .describe('Quayside connects to this port. The default is 21, or 990 with `tls: implicit`.'),
  username: usernameFor(SERVER).regex(...ONE_LINE),
  password: secret(z.string().regex(...ONE_LINE), { sentTo: SERVER }).describe('Quayside logs in with this password.'),
  tls: z
    .enum(['explicit', 'implicit', 'none'])
    .default('explicit')
    .describe(
      'With `explicit`, Quayside asks for TLS before it logs in, and stops if the server has none. With ' +
        '`implicit`, the connection starts with TLS. With `none`, the password and the files are not encrypted.',
    ),
  ca: z
    .string()
    .regex(
      /-----BEGIN CERTIFICATE-----/,
      'expected the text of a certificate in PEM format. In quayside.yaml, give its path as ca_file',
    )
    .optional()
    .describe(
      "Quayside trusts only these certificates, in PEM format. Give the partner's authority, or the server's " +
        'self-signed certificate. The default is the public authorities, and those in `NODE_EXTRA_CA_CERTS`.',
    ),
  transfer: z
    .enum(['auto', 'cautious'])
    .default('auto')
    .describe(
      'With `auto`, Quayside uses several connections, and sends commands ahead. With `cautious`, it uses one ' +
        'connection, sends one command at a time, and reads each file only once.',
    ),
  ...connectionLimitsShape,
  login_timeout: timeoutSchema
    .default('120s')
    .describe("The server's greeting and the login may take this long. The value can be from `10ms` to `1d`."),
};

export type Connection = z.output<z.ZodObject<typeof connectionShape>>;

export const ftpSourceSchema = z.strictObject({
  ...connectionShape,
  ...directoryShape,
  directory: directoryShape.directory.unwrap().describe(directoryShape.directory.description!),
});

export const portOf = ({ port, tls }: Connection): number => port ?? (tls === 'implicit' ? 990 : 21);

export const addressOf = (connection: Connection): string => `${connection.host}:${portOf(connection)}`;
