import { z } from 'zod';
import { headersSchema } from '../../platform/http/headers.js';
import { oauth2Schema } from '../../platform/http/oauth2-schema.js';
import { secret, secretsInUrl } from '../../platform/schemas/secrets.js';

const requestLine = z
  .string()
  .trim()
  .regex(/^(POST|PUT|PATCH|DELETE|GET)\s+https?:\/\/[^\s{}/?#]+([/?]\S*)?$/i, {
    error: 'expected a method and a URL, such as PUT https://cms.example.com/offers/{reference}',
    abort: true,
  })
  .refine((line) => URL.canParse(line.replace(/^\S+\s+/, '')), 'the URL after the method is not valid')
  .transform((line) => ({ method: line.replace(/\s.*/s, '').toUpperCase(), url: line.replace(/^\S+\s+/, '') }));

const URL_OF_REQUEST = { texts: ({ url }: { url: string }) => secretsInUrl(url) };

export const httpSchema = z.strictObject({
  headers: headersSchema.optional().describe('Quayside sends these HTTP headers with every request.'),
  oauth2: oauth2Schema
    .optional()
    .describe(
      'Quayside gets an OAuth2 access token with these settings, renews it, and sends it as the `Authorization` ' +
        'header of every request.',
    ),
  create: secret(
    requestLine.describe(
      'Quayside sends each new record as the JSON body of this request. Give a method and a URL, such as `POST ' +
        'https://cms.example.com/offers`.',
    ),
    URL_OF_REQUEST,
  ),
  update: secret(requestLine, URL_OF_REQUEST)
    .optional()
    .describe(
      'Quayside sends each updated record with this method and URL. In the URL, `{field}` is replaced by the ' +
        'value of that field. The feed needs a `key`. The default is the `create` request.',
    ),
  delete: secret(
    requestLine
      // A deletion has no body. Without a {field}, the request would address the whole collection.
      .refine(({ url }) => /\{[^{}]+\}/.test(url), 'expected a {field} in the URL, to say which record is deleted'),
    URL_OF_REQUEST,
  )
    .optional()
    .describe(
      'Quayside sends each deletion with this method and URL. The URL must contain a `{field}`. Without this ' +
        'setting, deletions are not sent.',
    ),
  concurrency: z
    .int()
    .min(1)
    .max(256)
    .default(16)
    .describe('Quayside sends up to this many requests at the same time.'),
});

export type HttpSettings = z.output<typeof httpSchema>;
