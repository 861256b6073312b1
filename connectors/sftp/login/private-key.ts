import { createDecipheriv, createHmac, createPrivateKey, hash } from 'node:crypto';
import ssh2, { type ParsedKey } from 'ssh2';
import { QuaysideError } from '../../../domain/failures.js';
import { Decoder, encode, type Field } from '../wire/encoding.js';

const BLOCK_BYTES = 8;
const MAX_CACHED_KEYS = 1_000;
/** Unlocking one of OpenSSH's keys holds the event loop for half a second, so each is read once. */
const parsedKeys = new Map<string, ParsedKey>();

/** Throws `BadConfiguration`, naming the setting (after `prefix`) and never its content. */
export function readPrivateKey(saved: string, passphrase: string | undefined, prefix: string): ParsedKey {
  const id = hash('sha256', JSON.stringify([saved, passphrase]));
  const key = parsedKeys.get(id) ?? parse(tidy(saved), passphrase, prefix);
  if (parsedKeys.size >= MAX_CACHED_KEYS) parsedKeys.clear();
  parsedKeys.set(id, key);
  return key;
}

function parse(text: string, passphrase: string | undefined, prefix: string): ParsedKey {
  const unusable = (why: string): QuaysideError => new QuaysideError('BadConfiguration', `${prefix}private_key ${why}`);
  if (/^(ssh-|ecdsa-|-+ ?BEGIN [A-Z\d ]*PUBLIC KEY)/.test(text))
    throw unusable('is a public key. Give the private one: usually the file without .pub.');
  if (!/^(-----BEGIN [A-Z ]*PRIVATE KEY|PuTTY-User-Key-File)/m.test(text))
    throw unusable("is not a key in OpenSSH, PEM, PKCS#8 or PuTTY format. Give the key's text, not its file name.");
  if (/^Key-Derivation: Argon2/m.test(text))
    throw unusable(
      'is a PuTTY version 3 key with a passphrase. Convert it with `puttygen key.ppk -O private-openssh -o key`, or ' +
        'in PuTTYgen with Conversions, Export OpenSSH key.',
    );
  try {
    const parsed = ssh2.utils.parseKey(inKnownFormat(text, passphrase ?? ''), passphrase);
    if (parsed instanceof Error) throw parsed;
    return parsed;
  } catch (error) {
    if (!isLocked(text)) throw unusable('is damaged, or of a type other than RSA, ECDSA and Ed25519.');
    if (!passphrase) throw unusable(`is encrypted. Set ${prefix}passphrase.`);
    throw unusable(`does not open with ${prefix}passphrase (${(error as Error).message}).`);
  }
}

/** Undoes what editors and variables do to a key: a byte-order mark, CRLF, indentation, line ends written out or lost. */
const tidy = (text: string): string =>
  (text.trim().includes('\n') ? text : onLines(text))
    .split('\n')
    .map((line) => (line.startsWith('Comment: ') ? line.replace(/\r$/, '') : line.trim()))
    .join('\n')
    .trim();

const onLines = (text: string): string =>
  text.replace(/(\\r)?\\n/g, '\n').replace(/(KEY-----)(.+)(-----END)/, '$1\n$2\n$3');

function isLocked(text: string): boolean {
  const openSshBody = /OPENSSH PRIVATE KEY-----([^-]*)/.exec(text)?.[1];
  if (openSshBody) return Buffer.from(openSshBody, 'base64').includes('bcrypt');
  return /ENCRYPTED|^Encryption: aes/m.test(text);
}

/** ssh2 reads OpenSSH's format and traditional PEM, but not PKCS#8, and only some of PuTTY's keys. */
function inKnownFormat(text: string, passphrase: string): string {
  if (text.startsWith('PuTTY')) return convertPuttyKey(text, passphrase);
  if (/BEGIN (OPENSSH|DSA) PRIVATE KEY/.test(text)) return text;
  const key = createPrivateKey({ key: text, passphrase });
  if (key.asymmetricKeyType !== 'ed25519')
    return key.export({ format: 'pem', type: key.asymmetricKeyType === 'ec' ? 'sec1' : 'pkcs1' }).toString();
  const { x = '', d = '' } = key.export({ format: 'jwk' });
  const [point, seed] = [Buffer.from(x, 'base64url'), Buffer.from(d, 'base64url')];
  return openSshKey(encode(['ssh-ed25519', point]), ['ssh-ed25519', point, Buffer.concat([seed, point])]);
}

/** Rewrites a .ppk file of version 2, or of version 3 without a passphrase, in OpenSSH's format. */
function convertPuttyKey(text: string, passphrase: string): string {
  const header = (name: string): string => new RegExp(`^${name}: ?(.*)$`, 'm').exec(text)?.[1] ?? '';
  const lines = (name: string): Buffer =>
    Buffer.from(new RegExp(`^${name}-Lines: \\d+\\n((?:[\\w+/=]+\\n)+)`, 'm').exec(text)?.[1] ?? '', 'base64');
  const [type, encryption] = [header('PuTTY-User-Key-File-\\d'), header('Encryption')];
  const locked = encryption !== 'none';
  const publicBlob = lines('Public');
  const privateBlob = locked ? decrypt(lines('Private'), passphrase) : lines('Private');
  const mac = text.startsWith('PuTTY-User-Key-File-2')
    ? createHmac('sha1', sha1(`putty-private-key-file-mac-key${locked ? passphrase : ''}`))
    : createHmac('sha256', '');
  mac.update(encode([type, encryption, header('Comment'), publicBlob, privateBlob]));
  if (mac.digest('hex') !== header('Private-MAC')) throw new Error('its checksum does not match');
  return openSshKey(publicBlob, inOpenSshOrder(new Decoder(publicBlob), new Decoder(privateBlob)));
}

const sha1 = (text: string): Buffer => hash('sha1', text, 'buffer');

function decrypt(blob: Buffer, passphrase: string): Buffer {
  const key = Buffer.concat([sha1(`\0\0\0\0${passphrase}`), sha1(`\0\0\0\x01${passphrase}`)]).subarray(0, 32);
  return createDecipheriv('aes-256-cbc', key, Buffer.alloc(16)).setAutoPadding(false).update(blob);
}

function inOpenSshOrder(open: Decoder, secret: Decoder): Field[] {
  const type = open.text();
  if (type === 'ssh-rsa') {
    const [e, n] = [open.bytes(), open.bytes()];
    const [d, p, q, inverse] = [secret.bytes(), secret.bytes(), secret.bytes(), secret.bytes()];
    return [type, n, e, d, inverse, p, q];
  }
  if (type === 'ssh-ed25519') {
    const point = open.bytes();
    // Some versions of PuTTY drop the seed's trailing zeros.
    return [type, point, Buffer.concat([Buffer.concat([secret.bytes()], 32), point])];
  }
  const fields: Field[] = [type];
  while (!open.finished) fields.push(open.bytes());
  return [...fields, secret.bytes()];
}

/** The text of an unencrypted key in OpenSSH's format (its PROTOCOL.key), from the key's type and numbers. */
function openSshKey(publicBlob: Buffer, privateFields: Field[]): string {
  const secret = encode([0, 0, ...privateFields, '']);
  const padding = Buffer.from([1, 2, 3, 4, 5, 6, 7]).subarray(0, -secret.length & (BLOCK_BYTES - 1));
  const body = encode(['none', 'none', '', 1, publicBlob, Buffer.concat([secret, padding])]);
  const base64 = Buffer.concat([Buffer.from('openssh-key-v1\0'), body]).toString('base64');
  return `-----BEGIN OPENSSH PRIVATE KEY-----\n${base64}\n-----END OPENSSH PRIVATE KEY-----`;
}
