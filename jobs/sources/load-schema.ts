import { z } from 'zod';
import { headersSchema } from '../../platform/schemas/headers.js';

/** The field is called `url` so that its value is hidden from logs and errors. */
const requestLine = z
  .string()
  .trim()
  .regex(/^(POST|PUT|PATCH|DELETE|GET)\s+https?:\/\/[^\s{}/?#]+([/?]\S*)?$/i, {
    error: 'expected a method and a URL, such as PUT https://cms.example.com/offers/{reference}',
    abort: true,
  })
  .refine((line) => URL.canParse(line.replace(/^\S+\s+/, '')), 'its URL is not valid')
  .transform((line) => ({ method: line.replace(/\s.*/s, '').toUpperCase(), url: line.replace(/^\S+\s+/, '') }));

const httpSchema = z.strictObject({
  headers: headersSchema.optional().describe('Sent with every request'),
  create: requestLine.describe('The method and URL for a new record, which is the body'),
  update: requestLine.optional().describe('For a changed record; `{field}` takes its value. By default as `create`'),
  delete: requestLine
    // A deletion has no body, so this one would address the whole collection.
    .refine(({ url }) => /\{[^{}]+\}/.test(url), 'expected a {field} in its URL, to say which record is deleted')
    .optional()
    .describe('For a deleted record. Without it, deletions are not sent'),
  concurrency: z.int().min(1).max(256).default(16).describe('How many requests are in flight at once'),
});

const postgresSchema = z.strictObject({
  connection_string: z
    .string()
    .regex(/^postgres(ql)?:\/\//, 'expected a URL such as postgres://user:password@host/database')
    .describe('postgres://user:password@host:5432/database'),
  table: z
    .string()
    .regex(/^[^.\0]+(\.[^.\0]+)?$/, 'expected a table, or schema.table')
    .describe('A table, or schema.table. It is created if it does not exist'),
  when_emptied: z
    .enum(['reload', 'ignore'])
    .optional()
    .describe('What to do when the table is found missing or empty: send every record again, or only the changes'),
  shared: z
    .boolean()
    .optional()
    .describe('With true, other feeds may load this table: their keys never overlap, or they fill other columns'),
});

export const loadSchema = z
  .strictObject({
    postgres: postgresSchema.optional().describe('Upsert and delete in a table'),
    http: httpSchema.optional().describe('One request for each change'),
    firehose: z.string().min(1).optional().describe("A firehose's id. Each change is one message"),
  })
  .refine((load) => Object.keys(load).length === 1, 'expected exactly one of postgres, http and firehose');

export type LoadSettings = z.output<typeof loadSchema>;
export type HttpSettings = z.output<typeof httpSchema>;
export type PostgresSettings = z.output<typeof postgresSchema>;
