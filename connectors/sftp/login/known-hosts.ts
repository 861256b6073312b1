import { createHash, createHmac } from 'node:crypto';
import type { HostKey } from '../../contracts/place.js';
import { Decoder } from '../wire/encoding.js';

export const hostKeyOf = (blob: Buffer): HostKey => ({
  type: new Decoder(blob).text(),
  fingerprint: `SHA256:${createHash('sha256').update(blob).digest('base64').replace(/=+$/, '')}`,
});

/** The key in a line such as `ssh-ed25519 AAAA… comment`, whatever stands before it. */
export function keyInLine(line: string): HostKey | undefined {
  const [, type, base64] = /(?:^|\s)((?:ssh|ecdsa)-\S+)\s+(AAAA[\w+/]{40,}=*)(?:\s|$)/.exec(line) ?? [];
  const blob = Buffer.from(base64 ?? '', 'base64');
  return type && blob.toString('latin1', 4, 4 + blob.readUInt32BE()) === type ? hostKeyOf(blob) : undefined;
}

/** What a known_hosts file says of one server. Like OpenSSH, it passes over the lines that it cannot read. */
export function lookUpKnownHost(file: string, host: string, port: number): { keys: HostKey[]; revoked: HostKey[] } {
  const name = (port === 22 ? host : `[${host}]:${port}`).toLowerCase();
  const keys: HostKey[] = [];
  const revoked: HostKey[] = [];
  for (const line of file.split('\n')) {
    const [, marker, patterns] = /^(?:(@\S+)\s+)?([^#\s]\S*)\s/.exec(line.trim()) ?? [];
    const key = patterns && namesHost(patterns, name) && keyInLine(line);
    if (key && marker === undefined) keys.push(key);
    if (key && marker === '@revoked') revoked.push(key);
  }
  return { keys, revoked };
}

function namesHost(patterns: string, name: string): boolean {
  if (patterns.startsWith('|1|')) {
    const [salt = '', hash] = patterns.slice(3).split('|');
    return createHmac('sha1', Buffer.from(salt, 'base64')).update(name).digest('base64') === hash;
  }
  const matching = patterns.split(',').filter((pattern) => matches(pattern.replace(/^!/, '').toLowerCase(), name));
  return matching.length > 0 && !matching.some((pattern) => pattern.startsWith('!'));
}

/** `*` and `?` only, since brackets are literal here. It never backtracks past the last `*`, so no pattern is slow. */
function matches(pattern: string, name: string): boolean {
  let [at, star, resumeAt] = [0, -1, 0];
  for (let index = 0; index < name.length;) {
    if (pattern[at] === '*') [star, resumeAt] = [at++, index];
    else if (pattern[at] === '?' || pattern[at] === name[index]) [at, index] = [at + 1, index + 1];
    else if (star < 0) return false;
    else [at, index] = [star + 1, ++resumeAt];
  }
  return /^\**$/.test(pattern.slice(at));
}
