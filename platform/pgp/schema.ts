import { z } from 'zod';
import { secret } from '../schemas/secrets.js';

const keyText = z.string().min(1);

export const inboundPgpSchema = z
  .strictObject({
    private_key: secret(keyText).optional().describe('Our armoured private key, which the partner encrypts to.'),
    passphrase: secret(z.string()).optional().describe('Unlocks private_key.'),
    verify_key: keyText.optional().describe("The partner's armoured public key. Every file must then be signed by it."),
  })
  .refine(({ private_key, verify_key }) => private_key ?? verify_key, 'expected private_key, verify_key or both');

export const outboundPgpSchema = z.strictObject({
  public_key: keyText.describe("The partner's armoured public key, which files are encrypted to."),
  sign_key: secret(keyText).optional().describe('Our armoured private key, which signs each file.'),
  passphrase: secret(z.string()).optional().describe('Unlocks sign_key.'),
});

export type InboundPgp = z.output<typeof inboundPgpSchema>;
export type OutboundPgp = z.output<typeof outboundPgpSchema>;
