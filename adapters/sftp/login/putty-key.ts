import { createDecipheriv, createHash, createHmac } from 'node:crypto';
import { Decoder, encode, type Field } from '../wire/encoding.js';
import { openSshKey } from './openssh-key.js';

/** Rewrites a .ppk file of version 2, or of version 3 without a passphrase, in OpenSSH's format. */
export function convertPuttyKey(text: string, passphrase: string): string {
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

const sha1 = (text: string): Buffer => createHash('sha1').update(text).digest();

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
