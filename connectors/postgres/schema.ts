import { z } from 'zod';
import { secret, secretsInUrl } from '../../platform/schemas/secrets.js';

export const postgresSchema = z.strictObject({
  connection_string: secret(
    z.string().regex(/^postgres(ql)?:\/\//, 'expected a URL such as postgres://user:password@host/database'),
    { texts: secretsInUrl },
  ).describe('postgres://user:password@host:5432/database'),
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

export type PostgresSettings = z.output<typeof postgresSchema>;
