import type { IncomingHttpHeaders } from 'node:http';
import { BlockList, isIP } from 'node:net';
import { unescape } from 'node:querystring';
import { QuaysideError } from '../../domain/failures.js';
import { hideSecret } from '../../domain/redaction.js';

export interface Address {
  /** An IPv6 address has no brackets. */
  host: string;
  port: number;
}

export interface Proxy extends Address {
  kind: 'http' | 'https' | 'socks5';
  username: string;
  password: string;
  /** Its login, for an HTTP proxy. */
  headers: Record<string, string>;
  /** The variable or setting that names it, for messages. */
  setting: string;
}

export const PROXY_URL_FORM =
  'an http://, https:// or socks5:// URL such as http://user:password@proxy.example.com:3128, with any / ? # or % in ' +
  'the password percent-encoded';

const KINDS: Record<string, Proxy['kind']> = {
  'http:': 'http',
  'https:': 'https',
  'socks5:': 'socks5',
  'socks5h:': 'socks5',
};
const USUAL_PORTS: Record<string, number> = { 'http:': 80, 'https:': 443, 'socks5:': 1080, 'socks5h:': 1080 };
const THIS_MACHINE = ['localhost', '127.0.0.1', '::1', '0.0.0.0', '::'];

const withoutBrackets = (host: string): string => host.replace(/^\[(.*)\]$/, '$1');

export const addressIn = ({ hostname, port, protocol }: URL): Address => ({
  host: withoutBrackets(hostname),
  port: Number(port || USUAL_PORTS[protocol]),
});

export const hostAndPort = ({ host, port }: Address): string => `${isIP(host) === 6 ? `[${host}]` : host}:${port}`;

/** Undefined if `text` is not a proxy's URL. From now on, its password is kept out of logs and errors. */
export function parseProxy(text: string, setting: string): Proxy | undefined {
  const url = URL.parse(text);
  const kind = url && KINDS[url.protocol];
  // A path or a query is the rest of a password that was cut at a special character.
  if (!kind || !url.hostname || url.pathname.length > 1 || /[?#]/.test(text)) return undefined;
  const [username, password] = [unescape(url.username), unescape(url.password)];
  const login = username && Buffer.from(`${username}:${password}`).toString('base64');
  [url.password, password, login].forEach(hideSecret);
  const headers: Proxy['headers'] = login ? { 'proxy-authorization': `Basic ${login}` } : {};
  return { ...addressIn(url), kind, username, password, headers, setting };
}

/** The proxy that HTTPS_PROXY, HTTP_PROXY and NO_PROXY choose for `url`. As for curl, lower case comes first. */
export function proxyFor(url: URL, env = process.env): Proxy | undefined {
  const names = url.protocol === 'https:' ? ['https_proxy', 'HTTPS_PROXY'] : ['http_proxy', 'HTTP_PROXY'];
  const setting = names.find((name) => env[name]);
  if (!setting) return undefined;
  const exceptions = (env.no_proxy || env.NO_PROXY || '').toLowerCase().match(/[^\s,]+/g) ?? [];
  const address = addressIn(url);
  if (exceptions.some((exception) => covers(exception, address))) return undefined;
  const text = env[setting]!.trim();
  const proxy = parseProxy(text.includes('://') ? text : `http://${text}`, setting);
  if (!proxy) throw new QuaysideError('BadConfiguration', `${setting} must be ${PROXY_URL_FORM}.`);
  return proxy;
}

/** For Quayside's own store, API and Temporal. To a proxy, this machine's address would mean the proxy's machine. */
export const proxyForOwnServer = (url: URL): Proxy | undefined =>
  THIS_MACHINE.includes(addressIn(url).host) ? undefined : proxyFor(url);

/** Whether one entry of NO_PROXY names the address. No name is looked up for this. */
function covers(exception: string, { host, port }: Address): boolean {
  if (exception === '*') return true;
  const [, named = exception, onlyPort] = /^(\[.*\]|[^:]*):(\d+)$/.exec(exception) ?? [];
  if (onlyPort && Number(onlyPort) !== port) return false;
  const [name = '', bits] = withoutBrackets(named).split('/');
  if (!isIP(host)) return `.${host.replace(/\.$/, '')}`.endsWith(`.${name.replace(/^\*?\.|\.$/g, '')}`);
  const [family, allBits] = isIP(host) === 6 ? (['ipv6', 128] as const) : (['ipv4', 32] as const);
  const prefix = bits ? Number(bits) : allBits;
  if (isIP(name) !== isIP(host) || !(Number.isInteger(prefix) && prefix >= 0 && prefix <= allBits)) return false;
  const range = new BlockList();
  range.addSubnet(name, prefix, family);
  return range.check(host, family);
}

/** Proxies tunnel only to a few ports, so plain HTTP is handed to an HTTP proxy as a request with the whole URL. */
export const forwardsRequests = (proxy: Proxy, url: URL): boolean =>
  proxy.kind !== 'socks5' && url.protocol === 'http:';

/** The failure to report if the reply to a forwarded request is the proxy's own, and not the server's. */
export function proxysOwnReply(proxy: Proxy, url: URL, status: number, headers: IncomingHttpHeaders) {
  const isSigned =
    'x-squid-error' in headers ||
    /;\s*error=/.test(String(headers['proxy-status'])) ||
    /^(tinyproxy|squid|zscaler)/i.test(String(headers.server));
  return status === 407 || (status >= 400 && isSigned) ? refusalBy(proxy, addressIn(url), status) : undefined;
}

export function refusalBy(proxy: Proxy, target: Address, status: number): Error {
  // Some proxies answer a wrong password with 401.
  if (status === 407 || status === 401) return loginRefusedBy(proxy);
  const isPassing = status >= 500 || [404, 408, 429].includes(status);
  return (isPassing ? unreachableFrom : forbiddenBy)(proxy, target, `HTTP ${status}`);
}

export const nameOfProxy = (proxy: Proxy): string => `the proxy at ${hostAndPort(proxy)}`;

export const loginRefusedBy = (proxy: Proxy): Error =>
  new QuaysideError(
    'ProxyRefused',
    proxy.username
      ? `The proxy at ${hostAndPort(proxy)} refused the login. Check the user name and password in ${proxy.setting}.`
      : `The proxy at ${hostAndPort(proxy)} needs a login. Put user:password@ before the host in ${proxy.setting}.`,
  );

export class ForbiddenByProxy extends QuaysideError {}

export const forbiddenBy = (proxy: Proxy, target: Address, answer: string): Error =>
  new ForbiddenByProxy(
    'ProxyRefused',
    `The proxy at ${hostAndPort(proxy)} does not allow a connection to ${hostAndPort(target)} (${answer}). Ask its ` +
      `administrator to allow it${/^https?_proxy$/i.test(proxy.setting) ? ', or add the host to NO_PROXY' : ''}.`,
  );

// These may pass. They are plain errors, which each caller words and retries as it does any failed connection.

export const unreachableFrom = (proxy: Proxy, target: Address, answer: string): Error =>
  new Error(`${nameOfProxy(proxy)} could not reach ${hostAndPort(target)} (${answer})`);

export const noAnswerFrom = (proxy: Proxy, cause: string): Error =>
  new Error(`${nameOfProxy(proxy)}, set in ${proxy.setting}, does not answer (${cause})`);

/** A proxy that is spoken to in another protocol than its own hangs up, or waits for more. */
export const checkScheme = ({ kind, setting }: Proxy): string =>
  `Check that ${kind}:// in ${setting} is right for this proxy. ` +
  (kind === 'http' ? 'It may need socks5:// or https://' : 'Most proxies need http://');

export const notUnderstoodBy = (proxy: Proxy, cause: string): Error =>
  new Error(`${noAnswerFrom(proxy, cause).message}. ${checkScheme(proxy)}`);
