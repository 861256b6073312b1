import { z } from 'zod';
import { headersSchema } from '../../platform/http/headers.js';
import { secret, secretsInUrl } from '../../platform/schemas/secrets.js';

const requestLine = z
  .string()
  .trim()
  .regex(/^(POST|PUT|PATCH|DELETE|GET)\s+https?:\/\/[^\s{}/?#]+([/?]\S*)?$/i, {
    error: 'expected a method and a URL, such as PUT https://cms.example.com/offers/{reference}',
    abort: true,
  })
  .refine((line) => URL.canParse(line.replace(/^\S+\s+/, '')), 'its URL is not valid')
  .transform((line) => ({ method: line.replace(/\s.*/s, '').toUpperCase(), url: line.replace(/^\S+\s+/, '') }));

const URL_OF_REQUEST = { texts: ({ url }: { url: string }) => secretsInUrl(url) };

export const httpSchema = z.strictObject({
  headers: headersSchema.optional().describe('Sent with every request'),
  create: secret(requestLine, URL_OF_REQUEST).describe('The method and URL for a new record, which is the body'),
  update: secret(requestLine, URL_OF_REQUEST)
    .optional()
    .describe('For a changed record; `{field}` takes its value. By default as `create`'),
  delete: secret(
    requestLine
      // A deletion has no body, so this one would address the whole collection.
      .refine(({ url }) => /\{[^{}]+\}/.test(url), 'expected a {field} in its URL, to say which record is deleted'),
    URL_OF_REQUEST,
  )
    .optional()
    .describe('For a deleted record. Without it, deletions are not sent'),
  concurrency: z.int().min(1).max(256).default(16).describe('How many requests are in flight at once'),
});

export type HttpSettings = z.output<typeof httpSchema>;
