import { z } from 'zod';
import { secret } from '../schemas/secrets.js';

export const tokenUrlSchema = z
  .url({ protocol: /^https?$/, error: 'expected an http or https URL' })
  .refine((url) => !/^[^/]*\/\/[^/]*@/.test(url), 'must not contain a user name or a password');

export const oauth2Schema = z.strictObject({
  token_url: tokenUrlSchema.describe('Quayside asks this URL for an access token, with the client credentials grant.'),
  client_id: z.string().min(1).describe('Quayside asks for the token as the client with this id.'),
  client_secret: secret(z.string().min(1)).describe("This is the client's secret. It is sent only to `token_url`."),
  scope: z
    .string()
    .min(1)
    .optional()
    .describe('Quayside asks for these scopes, separated by spaces. Without this setting, the server chooses.'),
  client_auth: z
    .enum(['basic', 'body'])
    .optional()
    .describe(
      'With `basic`, Quayside sends the id and the secret in an `Authorization` header. With `body`, it sends them ' +
        'as form fields. The default is `basic`.',
    ),
});

export type OAuth2Settings = z.output<typeof oauth2Schema>;
