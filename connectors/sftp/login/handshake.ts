import type { Duplex } from 'node:stream';
import ssh2, { type Algorithms, type AnyAuthMethod, type Client, type ClientErrorExtensions } from 'ssh2';
import { QuaysideError } from '../../../domain/failures.js';
import type { HostKey } from '../../contracts/place.js';
import type { Hop } from './hop.js';
import { hostKeyOf } from './known-hosts.js';
import { LoginDialogue } from './login-dialogue.js';

const KEEPALIVE_MS = 30_000;
/** The reasons for a disconnect (RFC 4253, 11.1) that speak of the account, not of the server's state. */
const LOGIN_REFUSED = { protocolError: 2, noMoreMethods: 14, illegalUser: 15 };

export interface Handshake {
  hop: Hop;
  socket: Duplex;
  algorithms: Algorithms;
  /** Throws to turn the server away. Called at every key exchange. */
  checkKey: (key: HostKey) => void;
  /** Awaited once the server has proved its key, before any credential is sent. */
  beforeLogin: () => Promise<void>;
  /** Called for every failure, during the login or after it. The caller closes the socket. */
  onFailure: (error: unknown) => void;
  trace: ((line: string) => void) | undefined;
}

/** Starts SSH on a socket. The client emits `ready` once it is logged in. */
export function startHandshake(handshake: Handshake): Client {
  const { hop, socket, algorithms, checkKey, beforeLogin, onFailure, trace } = handshake;
  const client = new ssh2.Client();
  const dialogue = new LoginDialogue(hop, onFailure);
  const hungUp = (said = ''): void => {
    if (!dialogue.isPasswordPending) return onFailure(lost(hop, 'the server closed the connection'));
    dialogue.refuse(`it hung up on the password${said && ` (${said})`}`, 'Check the username and password.');
  };
  client.on('ready', () => (dialogue.isPasswordPending = false));
  client.on('change password', () => dialogue.expired());
  client.on('end', () => hungUp()).on('close', () => hungUp());
  // Never removed: a reset can come after the end.
  client.on('error', (error: Error & ClientErrorExtensions & { code?: unknown }) => {
    if (dialogue.isPasswordPending && Object.values<unknown>(LOGIN_REFUSED).includes(error.code)) hungUp(error.message);
    else if (/too many authentication failures/i.test(error.message))
      dialogue.refuse(`it said "${error.message}"`, 'Check the username and credentials.');
    else onFailure(/no matching/i.test(error.message) ? noCommonAlgorithm(hop, error) : lost(hop, describe(error)));
  });
  // An SSH server may print lines of any kind before its version.
  socket.once('data', (start: Buffer) => {
    if (/^220[ -](?!.*\nSSH-)/s.test(start.toString('latin1'))) onFailure(speaksFtp(hop));
  });
  const proceed = (allowed: string[] | null, partly: boolean | null, next: (method: AnyAuthMethod) => void): void => {
    const method = dialogue.next(allowed, partly);
    if (method && !socket.destroyed) next(method);
  };
  return client.connect({
    sock: socket,
    username: hop.username,
    algorithms,
    readyTimeout: 0,
    keepaliveInterval: KEEPALIVE_MS,
    // Keepalives only keep firewalls open. Late replies are no error: on a slow link they queue behind data.
    keepaliveCountMax: Infinity,
    debug: trace && ((line) => /CHANNEL_(DATA|WINDOW_ADJUST)/.test(line) || trace(line)),
    // Must not be async: ssh2 treats any promise as `true`.
    hostVerifier: (blob: Buffer): boolean => {
      try {
        checkKey(hostKeyOf(blob));
        return true;
      } catch (error) {
        onFailure(error);
        return false;
      }
    },
    authHandler: (allowed, partly, next) => {
      if (allowed) proceed(allowed, partly, next);
      else
        beforeLogin()
          .then(() => proceed(null, null, next))
          .catch(onFailure);
    },
  });
}

/** If every address of a host name refuses the connection, Node throws one AggregateError without a message. */
const describe = (error: Error): string =>
  error instanceof AggregateError ? (error.errors as Error[]).map(describe).join(', ') : error.message;

const lost = ({ address }: Hop, why: string): QuaysideError =>
  new QuaysideError('NetworkError', `The connection to ${address} failed: ${why}.`);

const speaksFtp = ({ address }: Hop): QuaysideError =>
  new QuaysideError(
    'BadConfiguration',
    `${address} greets as an FTP server, not as an SFTP server. Use ftp in place of sftp, or check the port.`,
  );

const noCommonAlgorithm = ({ address }: Hop, error: Error): QuaysideError =>
  new QuaysideError(
    'Unsupported',
    `${address} has no algorithm in common with Quayside (${error.message}). If it is an old server, set ` +
      'legacy_algorithms: true.',
  );
