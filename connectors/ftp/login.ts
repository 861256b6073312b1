import type { ConnectionOptions } from 'node:tls';
import { QuaysideError, type FailureType } from '../../domain/failures.js';
import { CHECK_FIREWALL } from '../../platform/partner-watch.js';
import { durationMs } from '../../platform/schemas/duration.js';
import { isDone, quote, TurnedAway, type Control, type Reply } from './control.js';
import { portOf, type Connection } from './schema.js';

/** What the first login of a session learns. */
export interface Server {
  /** Those whose habits Quayside knows, and relies on. */
  software: 'vsftpd' | 'proftpd' | undefined;
  hasMlsd: boolean;
  /** Where relative paths start. */
  home: string | undefined;
  /** Set once EPSV is refused. */
  needsPasv?: true;
}

const LIMIT =
  /too many|maximum|max\.? (number|conn|client|user)|limit (of|reached|exceeded)|already (logged|connected)|connection limit/i;
const FAILED_LOGINS = /fail|attempt|tries|incorrect|invalid|wrong|\bbad\b|\b(b?locked|banned)/i;

/** "Too many connections" is a limit, and "too many failed logins" is not. */
export const isLimit = ({ message }: Reply): boolean => LIMIT.test(message) && !FAILED_LOGINS.test(message);

export const pathInReply = (reply: Reply): string | undefined =>
  reply.code === 257 ? /"((?:[^"]|"")*)"/.exec(reply.message)?.[1]?.replaceAll('""', '"') : undefined;

/** Connects and logs in, and resolves to the greeting. It sends the password once, and only after the TLS handshake. */
export async function logIn(
  control: Control,
  connection: Connection,
  tls: ConnectionOptions | undefined,
  inTurn = (sendPassword: () => Promise<void>) => sendPassword(),
): Promise<Reply> {
  const { address } = control;
  const deadline = setTimeout(() => {
    const hint = connection.tls === 'implicit' ? '' : ' If the server uses implicit TLS, set tls: implicit.';
    const message = `${address} did not complete the login within ${connection.login_timeout}. ${CHECK_FIREWALL}${hint}`;
    control.end(new QuaysideError('NetworkError', message));
  }, durationMs.parse(connection.login_timeout));
  try {
    const greeted = control.request();
    await control.connect(connection.host, portOf(connection));
    if (connection.tls === 'implicit') await control.secure(tls!);
    const greeting = await greeted;
    if (greeting.code !== 220) throw notReady(address, greeting, 'refused the connection', CHECK_FIREWALL);
    if (connection.tls === 'explicit') {
      const reply = await control.request('AUTH TLS');
      const advice = 'Ask the partner to turn TLS on. With tls: none, the password and the files are not encrypted.';
      if (reply.code !== 234) throw notReady(address, reply, 'refused TLS', advice, 'BadConfiguration');
      await control.secure(tls!);
    }
    await inTurn(() => authenticate(control, connection));
    return greeting;
  } finally {
    clearTimeout(deadline);
  }
}

async function authenticate(control: Control, { username, password, tls }: Connection): Promise<void> {
  const { address } = control;
  let reply = await control.request(`USER ${username}`);
  if (reply.code === 331) {
    reply = await control.request(`PASS ${password}`).catch((error: unknown) => {
      if (error instanceof TurnedAway && FAILED_LOGINS.test(error.reply.message)) return error.reply;
      throw error;
    });
  }
  if (isDone(reply)) return;
  if (tls === 'none' && /\b(ssl|tls)\b|encrypt/i.test(reply.message))
    throw new QuaysideError('BadConfiguration', `${address} demands TLS: ${quote(reply)}. Remove tls: none.`);
  if (isLimit(reply) || ![421, 430, 530].includes(reply.code))
    throw notReady(address, reply, 'did not complete the login', 'Ask the partner to check the account.');
  throw new QuaysideError(
    'AuthenticationFailed',
    `${address} refused the login of ${username}: ${quote(reply)}. Check username and password.`,
  );
}

function notReady(
  address: string,
  reply: Reply,
  what: string,
  advice: string,
  type: FailureType = 'Unsupported',
): QuaysideError {
  if (isLimit(reply) || (reply.code >= 400 && reply.code < 500)) return new TurnedAway(address, reply);
  return new QuaysideError(type, `${address} ${what}: ${quote(reply)}. ${advice}`);
}

/** Makes a connection ready for transfers. Those must be binary, and encrypted if the login was. */
export async function prepareTransfers(control: Control, { tls }: Connection): Promise<void> {
  void control.request('OPTS UTF8 ON');
  if (tls !== 'none') void control.request('PBSZ 0');
  const needed = tls === 'none' ? ['TYPE I'] : ['PROT P', 'TYPE I'];
  const replies = await Promise.all(needed.map((command) => control.request(command)));
  const refused = replies.find((reply) => !isDone(reply));
  if (!refused) return;
  const what = needed[replies.indexOf(refused)] === 'PROT P' ? 'encrypted' : 'binary';
  throw notReady(control.address, refused, `refused ${what} transfers`, 'Ask the partner to allow them.');
}

export async function identifyServer(control: Control, greeting: Reply): Promise<Server> {
  const softwareIn = ({ message }: Reply) => /vsftpd|proftpd/.exec(message.toLowerCase())?.[0] as Server['software'];
  const [features, home, software] = await Promise.all([
    control.request('FEAT'),
    control.request('PWD'),
    // Many partners write their own greeting.
    softwareIn(greeting) ?? control.request('STAT').then(softwareIn),
  ]);
  return { software, hasMlsd: /^(211-)?\s*MLST\b/im.test(features.message), home: pathInReply(home) };
}
