import { z } from 'zod';
import { inputSchema } from '../../connectors/delta-sharing/schema.js';
import { connectionOptionsShape } from '../../connectors/sftp/schema.js';
import { MAX_FIELDS } from '../../formats/firehose/limits.js';
import { outboundPgpSchema } from '../../platform/pgp/schema.js';
import { durationMs } from '../../platform/schemas/duration.js';
import { timezoneSchema } from '../../platform/schemas/timing.js';
import { faultOfPath } from './names.js';
import { PERIODS } from './windows.js';

const text = z.string().min(1);
const period = z.enum(PERIODS).optional().describe('How long messages are gathered for one file. By default 1d.');

const fileSchema = z.strictObject({
  path: text
    .superRefine((path, context) => {
      const fault = faultOfPath(path);
      if (fault) context.addIssue(fault);
    })
    .describe('The name that files are given, with optional folders, which are created.'),
  period,
  extension: z.enum(['csv', 'json']).default('csv').describe('json is an array of the messages, unchanged.'),
  separator: z
    .string()
    .regex(/^[^"\r\n]{1,8}$/, 'expected 1 to 8 characters, with no quote or line end')
    .default(';')
    .describe('Between the cells of a row.'),
  max_size_mb: z.int().min(1).max(100).default(100).describe('Of a file as delivered, in millions of bytes.'),
  schema: z
    .array(z.strictObject({ name: text.max(200) }))
    .min(1)
    .max(MAX_FIELDS)
    .refine((columns) => new Set(columns.map(({ name }) => name)).size === columns.length, 'names a column twice')
    .optional()
    .describe('Exactly these columns, in this order. By default they come from the messages.'),
  new_fields: z
    .enum(['append', 'drop'])
    .default('append')
    .describe('What becomes of fields that the first message of a file lacks.'),
  nested: z.enum(['map', 'json']).default('map').describe("How objects and arrays are written: Go's notation or JSON."),
  formulas: z
    .enum(['escape', 'keep'])
    .default('escape')
    .describe('escape puts an apostrophe before text that a spreadsheet would run.'),
  timezone: timezoneSchema.default('UTC').describe('Windows start at its midnight, and names show its time.'),
  time_separator: z.enum([':', '-']).default(':').describe('In names. Windows servers cannot store a colon.'),
  on_conflict: z
    .enum(['suffix', 'overwrite'])
    .default('suffix')
    .describe('What to do when the name is on the server already.'),
  atomic: z
    .boolean()
    .default(true)
    .describe('false is for servers that cannot rename: files then show while they grow, and may come twice.'),
  gzip: z.boolean().default(false).describe('Compress each file, and add .gz to its name.'),
  pgp: outboundPgpSchema.optional().describe('Encrypt each file, and add .pgp to its name.'),
  done_file: z
    .string()
    .regex(/^[._-][\w.-]{1,15}$/, 'expected an ending such as .done')
    .optional()
    .describe('After each file, write an empty one with this added to its name.'),
});

const TARGET = /^(?:\[([\da-f:.]+)\]|([^\s/@:[\]]+))(?::(\d{1,5}))?$/i;

export function parseTarget(target: string): { host: string; port: number } | undefined {
  const [, address, name, port = 22] = TARGET.exec(target) ?? [];
  const host = address ?? name;
  return host && Number(port) >= 1 && Number(port) <= 65_535 ? { host, port: Number(port) } : undefined;
}

const sftpSchema = z
  .strictObject({
    period,
    basic_auth: z.strictObject({
      user_id: text.describe('The account to log in to.'),
      password: z.string().optional().describe('May be left out where private_key is given.'),
    }),
    ...connectionOptionsShape,
    file: fileSchema,
    retention: durationMs.in.default('30d').describe('How long delivered files stay available to resend.'),
  })
  .refine(({ period, file }) => !period || !file.period || period === file.period, {
    path: ['file', 'period'],
    error: 'differs from output.sftp.period: give one, or make them agree',
  });

export const firehoseSchema = z.strictObject({
  id: z.string().optional().describe('Given by Quayside. A PUT may repeat it.'),
  name: text.max(200).optional().describe('A label for people.'),
  input: inputSchema.optional().describe('A shared table whose new files are delivered too.'),
  output: z.strictObject({
    type: z.literal('SFTP'),
    target: text
      .refine((target) => parseTarget(target), 'expected host:port, such as sftp.example.com:22')
      .describe("The partner's server, as host:port."),
    sftp: sftpSchema,
  }),
});

/** As it was sent, without defaults. */
export type FirehoseDocument = z.input<typeof firehoseSchema>;
export type FirehoseConfig = z.output<typeof firehoseSchema>;
/** All that decides what a window's files hold and are called. */
export type FileSettings = Required<Pick<z.output<typeof fileSchema>, 'period'>> & z.output<typeof fileSchema>;

export const fileSettingsOf = ({ output: { sftp } }: FirehoseConfig): FileSettings => ({
  ...sftp.file,
  period: sftp.file.period ?? sftp.period ?? '1d',
});
