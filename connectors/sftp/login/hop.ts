import type { ParsedKey } from 'ssh2';
import { QuaysideError } from '../../../domain/failures.js';
import { parseProxy, PROXY_URL_FORM, type Proxy } from '../../../platform/http/proxy.js';
import type { HostKey } from '../../contracts/place.js';
import { addressOf, type Account, type Connection } from '../schema.js';
import { keyInLine, lookUpKnownHost } from './known-hosts.js';
import { readPrivateKey } from './private-key.js';

/** A fingerprint in the settings does not tell its key's type. */
export type TrustedKey = Pick<HostKey, 'fingerprint'> & Partial<HostKey>;

/** One SSH server on the way, with its settings read and checked. */
export interface Hop {
  host: string;
  port: number;
  /** Names it in messages and among the pins. */
  address: string;
  username: string;
  password: string | undefined;
  key: ParsedKey | undefined;
  /** From the settings. When it is empty, the pins decide. */
  trusted: TrustedKey[];
  revoked: HostKey[];
}

interface Route {
  proxy: Proxy | undefined;
  jump: Hop | undefined;
  server: Hop;
}

/** Throws `BadConfiguration`. */
export function routeOf(connection: Connection): Route {
  const { jump, known_hosts } = connection;
  const proxy = connection.proxy === undefined ? undefined : parseProxy(connection.proxy, 'proxy');
  if (connection.proxy && !proxy) throw badSetting(`proxy must be ${PROXY_URL_FORM}.`);
  return { proxy, jump: jump && hopOf(jump, known_hosts, 'jump.'), server: hopOf(connection, known_hosts, '') };
}

function hopOf(account: Account, knownHosts: string | undefined, prefix: string): Hop {
  const { port, username, password, private_key, passphrase } = account;
  const host = account.host.replace(/^\[(.*)\]$/, '$1');
  const address = addressOf(account);
  if (password === undefined && private_key === undefined)
    throw badSetting(`There is no way to log in to ${address}. Set ${prefix}password or ${prefix}private_key.`);
  const known = lookUpKnownHost(knownHosts ?? '', host, port);
  const trusted = [...[account.host_key ?? []].flat().flatMap((text) => readHostKeys(text, prefix)), ...known.keys];
  if (knownHosts !== undefined && trusted.length === 0)
    throw badSetting(
      `known_hosts has no key for ${address} (@cert-authority lines are not used). Add the output of ` +
        `\`ssh-keyscan -p ${port} ${host}\`, or set ${prefix}host_key.`,
    );
  const key = private_key === undefined ? undefined : readPrivateKey(private_key, passphrase, prefix);
  return { host, port, address, username, password, key, trusted, revoked: known.revoked };
}

/** Takes what `ssh-keygen -l` and `ssh-keyscan` print, as it is pasted. */
function readHostKeys(text: string, prefix: string): TrustedKey[] {
  const lines = text.split('\n').filter((line) => /^\s*[^#\s]/.test(line));
  return (lines.length > 0 ? lines : ['']).map((line) => {
    const fingerprint = /(?:^|\s)(SHA256:[A-Za-z\d+/]{43})=?(?:\s|$)/.exec(line)?.[1];
    const key = fingerprint ? { fingerprint } : keyInLine(line);
    if (key) return key;
    throw badSetting(
      `${prefix}host_key cannot be read. Give a fingerprint as \`ssh-keygen -l\` prints it (SHA256: and 43 ` +
        'characters), or a public key line (ssh-ed25519 AAAA…).',
    );
  });
}

const badSetting = (message: string): QuaysideError => new QuaysideError('BadConfiguration', message);
