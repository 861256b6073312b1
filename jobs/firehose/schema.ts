import { z } from 'zod';
import type { Input, InputConnector } from '../../connectors/contracts/input.js';
import type { FolderPlace, OutputConnector, PlaceConnector } from '../../connectors/contracts/place.js';
import { INPUTS, PLACES } from '../../connectors/registry.js';
import { MAX_FIELDS } from '../../formats/firehose/limits.js';
import { outboundPgpSchema } from '../../platform/pgp/schema.js';
import { durationMs } from '../../platform/schemas/duration.js';
import { valueAt } from '../../platform/schemas/paths.js';
import { timezoneSchema } from '../../platform/schemas/timing.js';
import { faultOfPath } from './names.js';
import { PERIODS } from './windows.js';

const text = z.string().min(1);
const period = z.enum(PERIODS).optional().describe('How long messages are gathered for one file. By default 1d.');

export const fileSchema = z.strictObject({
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

/** What every output has, beside its connector's own settings. */
const deliveryShape = {
  period,
  file: fileSchema,
  retention: durationMs.in.default('30d').describe('How long delivered files stay available to resend.'),
};

const OUTPUTS = Object.entries<PlaceConnector>(PLACES).flatMap(([kind, { output }]) =>
  output ? [{ kind, ...output }] : [],
);
const INPUT_CONNECTORS: Record<string, InputConnector> = INPUTS;

const outputSchemas = OUTPUTS.map(({ kind, shape, settingsShape }) =>
  z.strictObject({
    type: z.literal(kind.toUpperCase()),
    ...shape,
    [kind]: z
      .strictObject({ ...settingsShape, ...deliveryShape })
      .refine(({ period, file }) => !period || !file.period || period === file.period, {
        path: ['file', 'period'],
        error: `differs from output.${kind}.period: give one, or make them agree`,
      }),
  }),
);

const inputSchemas = Object.entries(INPUT_CONNECTORS).map(([kind, { schema }]) =>
  z.strictObject({ type: z.literal(kind.toUpperCase()), [kind]: schema }),
);

// The same as types, for each connector of the registry.
type Section<Kind extends string, Shape extends z.ZodRawShape, Settings extends z.ZodType> = z.ZodObject<
  { type: z.ZodLiteral<Uppercase<Kind>> } & Shape & Record<Kind, Settings>
>;
type OutputSchema = {
  [Kind in keyof typeof PLACES]: (typeof PLACES)[Kind]['output'] extends OutputConnector<infer Shape, infer Settings>
    ? Section<Kind, Shape, z.ZodObject<Settings & typeof deliveryShape>>
    : never;
}[keyof typeof PLACES];
type InputSchema = {
  [Kind in keyof typeof INPUTS]: Section<Kind, {}, (typeof INPUTS)[Kind]['schema']>;
}[keyof typeof INPUTS];

const byType = <Schema extends z.ZodType>(options: z.ZodObject[]) =>
  z.discriminatedUnion('type', options as [z.ZodObject]) as z.ZodType as z.ZodType<z.output<Schema>, z.input<Schema>>;

export const firehoseSchema = z.strictObject({
  id: z.string().optional().describe('Given by Quayside. A PUT may repeat it.'),
  name: text.max(200).optional().describe('A label for people.'),
  input: byType<InputSchema>(inputSchemas).optional().describe('Rows that are delivered beside the messages.'),
  output: byType<OutputSchema>(outputSchemas).describe('Where the files go, and what they hold.'),
});

/** As it was sent, without defaults. */
export type FirehoseDocument = z.input<typeof firehoseSchema>;
export type FirehoseConfig = z.output<typeof firehoseSchema>;
/** All that decides what a window's files hold and are called. */
export type FileSettings = Required<Pick<z.output<typeof fileSchema>, 'period'>> & z.output<typeof fileSchema>;

type Delivery = z.output<z.ZodObject<typeof deliveryShape>>;
const settingsIn = (section: { type: string }): unknown => valueAt(section, [section.type.toLowerCase()]);

export function fileSettingsOf({ output }: FirehoseConfig): FileSettings {
  const { file, period } = settingsIn(output) as Delivery;
  return { ...file, period: file.period ?? period ?? '1d' };
}

export const retentionMsOf = ({ output }: FirehoseConfig): number =>
  durationMs.parse((settingsIn(output) as Delivery).retention);

export function placeOfFirehose({ output }: FirehoseConfig): FolderPlace {
  const { period: _period, file: _file, retention: _retention, ...settings } = settingsIn(output) as Delivery;
  return OUTPUTS.find(({ kind }) => kind === output.type.toLowerCase())!.placeOfOutput(output, settings);
}

export const inputOfFirehose = ({ input }: FirehoseConfig): Input | undefined =>
  input && INPUT_CONNECTORS[input.type.toLowerCase()]!.inputOf(settingsIn(input));
