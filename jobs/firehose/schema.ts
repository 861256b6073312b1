import { z } from 'zod';
import type { Input, InputConnector } from '../../connectors/contracts/input.js';
import type { FolderPlace, OutputConnector, PlaceConnector } from '../../connectors/contracts/place.js';
import { INPUTS, PLACES } from '../../connectors/registry.js';
import { outboundPgpSchema } from '../../platform/pgp/schema.js';
import { durationMs } from '../../platform/schemas/duration.js';
import { valueAt } from '../../platform/schemas/paths.js';
import { timezoneSchema } from '../../platform/schemas/timing.js';
import { checkLayout, layoutShape } from './layout-schema.js';
import { faultOfPath } from './names.js';
import { PERIODS } from './windows.js';

const text = z.string().min(1);
const period = z
  .enum(PERIODS)
  .optional()
  .describe(
    'Quayside collects messages into one file for this long. `period` and `file.period` are the same setting, ' +
      'so give only one, or the same value in both. The default is `1d`.',
  );

export const fileSchema = z.strictObject({
  path: text
    .superRefine((path, context) => {
      const fault = faultOfPath(path);
      if (fault) context.addIssue(fault);
    })
    .describe(
      'Quayside names each file by this path, and fills in `{date:FORMAT}`, `{seq:6}` and `{part}`. To a path ' +
        'without those, it adds the times of the window. The path may be absolute, and Quayside creates missing ' +
        'folders. It can have 1,000 bytes, and 190 bytes for each name in it.',
    ),
  fixed_name: z
    .boolean()
    .optional()
    .describe(
      'With `true`, Quayside adds no window to `path`, so every file gets the same name. `on_conflict` says what ' +
        'happens if the last one is still there. The default is `false`.',
    ),
  first_seq: z
    .int()
    .min(0)
    .max(999_999_999_999_999)
    .optional()
    .describe(
      '`{seq}` starts at this number. If you raise it later, `{seq}` jumps ahead. It never goes back. The default is `1`.',
    ),
  when_empty: z
    .enum(['skip', 'send'])
    .optional()
    .describe(
      'With `send`, Quayside delivers a file with no rows when a run of the input finds none. Without an input, it ' +
        'does so for each window with no messages. The default is `skip`.',
    ),
  period,
  ...layoutShape,
  max_size_mb: z
    .int()
    .min(1)
    .max(100)
    .default(100)
    .describe(
      'A file has at most this many million bytes, after compression and encryption. A larger window is split ' +
        'into parts.',
    ),
  timezone: timezoneSchema
    .default('UTC')
    .describe(
      'Windows are counted from midnight in this IANA time zone, and file names show its local time. If the ' +
        'schedule of a query has a `timezone`, that one is the default.',
    ),
  time_separator: z
    .enum([':', '-'])
    .default(':')
    .describe(
      'This character separates hours and minutes in file names. Use `-` if the server runs Windows, which ' +
        'cannot store a colon in a name.',
    ),
  on_conflict: z
    .enum(['suffix', 'overwrite'])
    .default('suffix')
    .describe(
      'This setting applies when a file name is already taken. With `suffix`, Quayside adds the next free ' +
        'index, such as `-1`. With `overwrite`, it replaces the file, unless that file is another part of the ' +
        'same window.',
    ),
  atomic: z
    .boolean()
    .default(true)
    .describe(
      'With `true`, Quayside uploads under a hidden name, and then renames the file. Use `false` if the server ' +
        'cannot rename. The partner can then see a file while it grows, and may get a file twice.',
    ),
  gzip: z.boolean().default(false).describe('With `true`, Quayside compresses each file, and adds `.gz` to its name.'),
  pgp: outboundPgpSchema.optional().describe('Quayside encrypts each file with PGP, and adds `.pgp` to its name.'),
  done_file: z
    .string()
    .regex(/^[._-][\w.-]{1,15}$/, 'expected an ending such as .done')
    .optional()
    .describe('After each file, Quayside writes an empty file with the same name plus this ending, such as `.done`.'),
});

/** Every output has these settings, in addition to those of its connector. */
export const deliveryShape = {
  period,
  file: fileSchema
    .superRefine(checkLayout)
    .describe('These settings control the names and the format of the delivered files.'),
  retention: durationMs.in.default('30d').describe('You can resend a delivered file for this long.'),
};

export const OUTPUTS = Object.entries<PlaceConnector>(PLACES).flatMap(([kind, { output }]) =>
  output ? [{ kind, ...output }] : [],
);
const INPUT_CONNECTORS: Record<string, InputConnector> = INPUTS;

const typeOf = (section: 'input' | 'output', kind: string) =>
  z
    .literal(kind.toUpperCase())
    .describe(`This value selects the ${section} whose settings are under \`${section}.${kind}\`.`);

const outputSchemas = OUTPUTS.map(({ kind, shape, settingsShape }) =>
  z.strictObject({
    type: typeOf('output', kind),
    ...shape,
    [kind]: z
      .strictObject({ ...settingsShape, ...deliveryShape })
      .refine(({ period, file }) => !period || !file.period || period === file.period, {
        path: ['file', 'period'],
        error: `differs from output.${kind}.period. Give only one of them, or the same value in both`,
      })
      .describe('These settings say how Quayside logs in, and which files it delivers.'),
  }),
);

export const inputSchemas = Object.entries(INPUT_CONNECTORS).map(([kind, { schema, shape }]) =>
  z.strictObject({ type: typeOf('input', kind), [kind]: schema, ...shape }),
);

// These types describe the schemas above, with one alternative for each connector in the registry.
type Section<Kind extends string, Shape extends z.ZodRawShape, Settings extends z.ZodType> = z.ZodObject<
  { type: z.ZodLiteral<Uppercase<Kind>> } & Shape & Record<Kind, Settings>
>;
type OutputSchema = {
  [Kind in keyof typeof PLACES]: (typeof PLACES)[Kind]['output'] extends OutputConnector<infer Shape, infer Settings>
    ? Section<Kind, Shape, z.ZodObject<Settings & typeof deliveryShape>>
    : never;
}[keyof typeof PLACES];
type InputSchema = {
  [Kind in keyof typeof INPUTS]: Section<Kind, (typeof INPUTS)[Kind]['shape'], (typeof INPUTS)[Kind]['schema']>;
}[keyof typeof INPUTS];

const byType = <Schema extends z.ZodType>(options: z.ZodObject[]) =>
  (options.length > 1 ? z.discriminatedUnion('type', options as [z.ZodObject]) : options[0]) as z.ZodType as z.ZodType<
    z.output<Schema>,
    z.input<Schema>
  >;

export const firehoseSchema = z.strictObject({
  id: z
    .string()
    .optional()
    .describe('Quayside assigns this id when you create the firehose. You may repeat it in a `PUT`.'),
  name: text.max(200).optional().describe('This name labels the firehose in lists.'),
  input: byType<InputSchema>(inputSchemas)
    .optional()
    .describe('The firehose reads rows from this input, and delivers them in addition to the messages that you send.'),
  output: byType<OutputSchema>(outputSchemas).describe(
    'These settings say where the firehose delivers its files, and what the files contain.',
  ),
});

/** The configuration as the user sent it, without defaults. */
export type FirehoseDocument = z.input<typeof firehoseSchema>;
export type FirehoseConfig = z.output<typeof firehoseSchema>;
/** The settings that decide the content and the names of a window's files. */
export type FileSettings = Required<Pick<z.output<typeof fileSchema>, 'period'>> &
  z.output<typeof fileSchema> & {
    /** Set when a path with braces or `fixed_name` is stored. Release 0.1.0 stored braces as plain text. */
    isTemplate?: true;
  };

type Delivery = z.output<z.ZodObject<typeof deliveryShape>>;
const settingsIn = (section: { type: string }): unknown => valueAt(section, [section.type.toLowerCase()]);

export function fileSettingsOf({ output }: FirehoseConfig): FileSettings {
  const { file, period } = settingsIn(output) as Delivery;
  return { ...file, period: file.period ?? period ?? '1d' };
}

/** Sets what follows from other settings. This changes `config`. */
export function amendFileSettings({ output }: FirehoseConfig, settings: Partial<FileSettings>): void {
  Object.assign((settingsIn(output) as Delivery).file, settings);
}

/** A query has its own defaults: a run at 00:30 must not be named for the day before, and a JSON column stays JSON. */
export function defaultsOfQuery(document: FirehoseDocument, config: FirehoseConfig): Partial<FileSettings> {
  const { runs, timing } = inputOfFirehose(config) ?? {};
  if (!runs) return {};
  const { file } = settingsIn(document.output) as { file: Partial<FileSettings> };
  const timezone = file.timezone === undefined && timing && 'cron' in timing ? timing.timezone : undefined;
  return { nested: file.nested ?? 'json', ...(timezone && { timezone }) };
}

export const retentionMsOf = ({ output }: FirehoseConfig): number =>
  durationMs.parse((settingsIn(output) as Delivery).retention);

export function placeOfFirehose({ output }: FirehoseConfig): FolderPlace {
  const { period: _period, file: _file, retention: _retention, ...settings } = settingsIn(output) as Delivery;
  return OUTPUTS.find(({ kind }) => kind === output.type.toLowerCase())!.placeOfOutput(output, settings);
}

export const inputOfFirehose = ({ input }: FirehoseConfig): Input | undefined =>
  input && INPUT_CONNECTORS[input.type.toLowerCase()]!.inputOf(settingsIn(input), input);
