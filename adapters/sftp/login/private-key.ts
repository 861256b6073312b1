import { createHash, createPrivateKey } from 'node:crypto';
import ssh2, { type ParsedKey } from 'ssh2';
import { QuaysideError } from '../../../domain/failures.js';
import { encode } from '../wire/encoding.js';
import { openSshKey } from './openssh-key.js';
import { convertPuttyKey } from './putty-key.js';

const MOST_KEPT = 1_000;
/** Unlocking one of OpenSSH's keys holds the event loop for half a second, so each is read once. */
const keysRead = new Map<string, ParsedKey>();

/** Throws `BadConfiguration`, naming the setting (after `prefix`) and never its content. */
export function readPrivateKey(saved: string, passphrase: string | undefined, prefix: string): ParsedKey {
  const id = createHash('sha256')
    .update(JSON.stringify([saved, passphrase]))
    .digest('base64');
  const key = keysRead.get(id) ?? parse(tidy(saved), passphrase, prefix);
  if (keysRead.size >= MOST_KEPT) keysRead.clear();
  keysRead.set(id, key);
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
