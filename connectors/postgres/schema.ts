import { z } from 'zod';
import { secret, secretsInUrl } from '../../platform/schemas/secrets.js';

export const postgresSchema = z.strictObject({
  connection_string: secret(
    z
      .string()
      .regex(/^postgres(ql)?:\/\//, 'expected a URL such as postgres://user:password@host/database')
      .describe(
        'Quayside connects to this database. Give a URL such as `postgres://user:password@host:5432/database`.',
      ),
    { texts: secretsInUrl },
  ),
  table: z
    .string()
    .regex(/^[^.\0]+(\.[^.\0]+)?$/, 'expected a table name, such as stock or public.stock')
    .describe(
      'Quayside loads this table. Write `table` or `schema.table`. If the table does not exist, Quayside ' +
        'creates it.',
    ),
  when_emptied: z
    .enum(['reload', 'ignore'])
    .optional()
    .describe(
      'This setting applies when the table is missing or empty. With `reload`, Quayside sends every record ' +
        'again. With `ignore`, it sends only the changes. Without this setting, it reloads, but it stops the load ' +
        'if a table that you created is empty, or if the feed has `deletes: false` or `append`.',
    ),
  shared: z
    .boolean()
    .optional()
    .describe(
      'With `true`, other feeds may load the same table. Set it on each of them, and only if their keys never ' +
        'overlap or they fill different columns. The default is `false`.',
    ),
});

export type PostgresSettings = z.output<typeof postgresSchema>;
