import { z } from 'zod';
import { secret } from '../schemas/secrets.js';

const keyText = z.string().min(1);

export const inboundPgpSchema = z
  .strictObject({
    private_key: secret(keyText)
      .optional()
      .describe(
        'Quayside decrypts the files with this key. Give your private key as ASCII-armoured text. Leave it out if ' +
          'the files are only signed.',
      ),
    passphrase: secret(z.string()).optional().describe('This passphrase decrypts `private_key`.'),
    verify_key: keyText
      .optional()
      .describe(
        "Every file must be signed with this key. Give the partner's public key as ASCII-armoured text. Without " +
          'this setting, signatures are not checked.',
      ),
  })
  .refine(({ private_key, verify_key }) => private_key ?? verify_key, 'expected private_key, verify_key or both');

export const outboundPgpSchema = z.strictObject({
  public_key: keyText.describe(
    "Quayside encrypts the files with this key. Give the partner's public key as ASCII-armoured text. You can " +
      'give up to four keys. An RSA key needs at least 2,048 bits.',
  ),
  sign_key: secret(keyText)
    .optional()
    .describe('Quayside signs each file with this key. Give your private key as ASCII-armoured text.'),
  passphrase: secret(z.string()).optional().describe('This passphrase decrypts `sign_key`.'),
});

export type InboundPgp = z.output<typeof inboundPgpSchema>;
export type OutboundPgp = z.output<typeof outboundPgpSchema>;
