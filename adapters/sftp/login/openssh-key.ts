import { encode, type Field } from '../wire/encoding.js';

const BLOCK_BYTES = 8;

/** The text of an unencrypted key in OpenSSH's format (its PROTOCOL.key), from the key's type and numbers. */
export function openSshKey(publicBlob: Buffer, privateFields: Field[]): string {
  const secret = encode([0, 0, ...privateFields, '']);
  const padding = Buffer.from([1, 2, 3, 4, 5, 6, 7]).subarray(0, -secret.length & (BLOCK_BYTES - 1));
  const body = encode(['none', 'none', '', 1, publicBlob, Buffer.concat([secret, padding])]);
  const base64 = Buffer.concat([Buffer.from('openssh-key-v1\0'), body]).toString('base64');
  return `-----BEGIN OPENSSH PRIVATE KEY-----\n${base64}\n-----END OPENSSH PRIVATE KEY-----`;
}
