import { z } from 'zod';
import { sumOf } from '../../domain/grouping.js';
import { eitherOf, quoted } from '../../domain/text.js';
import { controlTextFault, summedNamesOf } from '../../formats/firehose/control-text.js';
import { dateFormatFault } from '../../formats/firehose/date-format.js';
import { encodeText, encodingNamed, requireXmlCharacters } from '../../formats/firehose/encoder.js';
import { MAX_FIELDS } from '../../formats/firehose/limits.js';
import { EXTENSIONS, mostCopiesIn } from '../../formats/firehose/row-format.js';
import { Refusal, requireBareCell, requireWholeCharacters } from '../../formats/firehose/value-writer.js';

/** The settings that came after the first release have no default in the schema, because stored firehoses lack them. */

const LONGEST_LINE = 100_000;
const MOST_COLUMNS_OF_A_FIELD = 8;

const text = z.string().min(1);
const withoutFault = (schema: z.ZodString, faultOf: (text: string) => string | undefined) =>
  schema.superRefine((given, context) => {
    const fault = faultOf(given);
    if (fault) context.addIssue(fault);
  });
const controlLine = withoutFault(
  z.string('expected text. In YAML, put quotes around a line that starts with {').min(1).max(4_000),
  controlTextFault,
).optional();

const entrySchema = z.strictObject({
  name: text.max(200).describe('The column has this name.'),
  from: text
    .max(200)
    .optional()
    .describe(
      "The column contains this field of the row. Dots lead to a nested field, as in `buyer.city`. The default is the column's own name.",
    ),
  value: z
    .string('expected text. In YAML, put quotes around it')
    .max(1_000)
    .nullable()
    .optional()
    .describe('Every row has this text in the column, such as a record type. Use `""` or `null` for a filler.'),
  required: z
    .boolean()
    .optional()
    .describe(
      "Quayside sends nothing if a query or a feed's version lacks this field. With `false`, the column is then " +
        'empty. A message may always lack a field. The default is `true`.',
    ),
  date_format: withoutFault(z.string(), dateFormatFault)
    .optional()
    .describe(
      'Quayside writes an ISO 8601 date or time in this format, such as `DD/MM/YYYY HH:mm`. A time with an offset ' +
        'is shown in `file.timezone`.',
    ),
  width: z
    .int()
    .min(1)
    .max(LONGEST_LINE)
    .optional()
    .describe('With `extension: fixed`, the column has this many characters. A longer value is refused.'),
  align: z
    .enum(['left', 'right'])
    .optional()
    .describe(
      'With `extension: fixed`, the value stands on this side. The default is `right` for numbers and with ' +
        '`pad: "0"`, and otherwise `left`.',
    ),
  pad: z
    .union([z.string(), z.number().transform(String)], 'expected one character')
    .refine((pad) => /^[ -0:-~]$/.test(pad), 'expected one ASCII character, such as a space or 0, but no other digit')
    .meta({ title: 'character' })
    .optional()
    .describe('With `extension: fixed`, this character fills the rest of the width. The default is a space.'),
  scale: z
    .int()
    .min(0)
    .max(38)
    .optional()
    .describe(
      'With `extension: fixed`, the number has this many decimals and no decimal mark: with 2, 12.5 is `1250`. ' +
        'With `type: decimal`, the Parquet column has this many decimals. A number with more is refused.',
    ),
  type: z
    .enum(['text', 'boolean', 'integer', 'decimal', 'float', 'date', 'timestamp', 'instant'])
    .optional()
    .describe(
      'In a workbook or a Parquet file, the column has this type. Without this setting, the type comes from the ' +
        'input, or else from the values.',
    ),
});

/** The settings under `file` that say how rows are written. */
export const layoutShape = {
  extension: z
    .enum(EXTENSIONS)
    .default('csv')
    .describe(
      'The files have this format. `json` is an array of the messages, exactly as they were sent. `jsonl` has one ' +
        'JSON object on each line. `xlsx` is an Excel workbook. `fixed` has columns of a fixed width.',
    ),
  separator: z
    .string()
    .regex(/^[^"\r\n]{1,8}$/, 'expected 1 to 8 characters, with no quote or line end')
    .default(';')
    .describe('This text separates the cells of a CSV row. It can have 1 to 8 characters, with no quote or line end.'),
  newline: z.enum(['lf', 'crlf']).optional().describe('Each line ends like this. The default is `lf`.'),
  header: z
    .boolean()
    .optional()
    .describe(
      "With `true`, each file has a row of the columns' names. The default is `true`, except with `extension: fixed`.",
    ),
  quote: z
    .enum(['minimal', 'all', 'none'])
    .optional()
    .describe(
      'With `minimal`, a CSV cell has quotes only if it needs them. With `all`, every cell has quotes, unless its ' +
        'value is null. With `none`, no cell has quotes, and a value with the separator or a line end is refused. ' +
        'The default is `minimal`.',
    ),
  encoding: z
    .string()
    .refine(encodingNamed, 'expected an encoding such as utf-8, windows-1252, iso-8859-1, ascii or utf-16le')
    .optional()
    .describe(
      'The text has this encoding, such as `windows-1252`. A value that it cannot hold is refused. The default is UTF-8.',
    ),
  bom: z
    .boolean()
    .optional()
    .describe(
      'With `true`, each file starts with a byte-order mark. The default is `false`, except with `encoding: utf-16`.',
    ),
  decimal: z.enum(['.', ',']).optional().describe('Numbers have this decimal mark. The default is `.`.'),
  preamble: controlLine.describe('Each file starts with this line, before the header. Write it as for `trailer`.'),
  trailer: controlLine.describe(
    'Each file ends with this line, such as `END;{count}`. It may contain `{count}`, `{sum:FIELD}`, ' +
      '`{date:FORMAT}`, `{seq}` and `{part}`.',
  ),
  schema: z
    .array(entrySchema)
    .min(1)
    .max(MAX_FIELDS)
    .refine(
      (columns) => new Set(columns.map(({ name }) => name)).size === columns.length,
      'lists the same column twice',
    )
    .optional()
    .describe('A file has exactly these columns, in this order. Without this setting, the columns come from the rows.'),
  new_fields: z
    .enum(['append', 'drop'])
    .default('append')
    .describe(
      'This setting applies to fields that the first message of a file does not have. With `append`, each of ' +
        'them gets a new column. With `drop`, Quayside leaves them out.',
    ),
  nested: z
    .enum(['map', 'json'])
    .default('map')
    .describe(
      "With `map`, Quayside writes objects and arrays in a CSV cell in Go's notation, such as `map[a:x]`. With " +
        '`json`, it writes them as JSON. A firehose with a query has the default `json`.',
    ),
  formulas: z
    .enum(['escape', 'keep'])
    .default('escape')
    .describe(
      'With `escape`, Quayside puts an apostrophe before text that a spreadsheet would run as a formula. Use ' +
        '`keep` only if nobody opens the files in a spreadsheet.',
    ),
};

export type LayoutSettings = z.output<z.ZodObject<typeof layoutShape>>;
type Extension = LayoutSettings['extension'];
type Entry = z.output<typeof entrySchema>;
type Refuse = (path: PropertyKey[], message: string) => void;

const LINES: Extension[] = ['csv', 'jsonl', 'fixed'];
const WITH_COLUMNS = EXTENSIONS.filter((extension) => extension !== 'json');

/** The formats in which a setting has an effect. `json` has always ignored the settings that have a default. */
const FORMATS_OF: Partial<Record<keyof LayoutSettings | keyof Entry, Extension[]>> = {
  separator: ['csv', 'json'],
  newline: LINES,
  preamble: LINES,
  trailer: LINES,
  header: ['csv', 'xlsx', 'fixed'],
  quote: ['csv'],
  encoding: ['csv', 'fixed'],
  bom: ['csv', 'fixed'],
  decimal: ['csv', 'fixed'],
  from: WITH_COLUMNS,
  value: WITH_COLUMNS,
  required: WITH_COLUMNS,
  date_format: WITH_COLUMNS,
  width: ['fixed'],
  align: ['fixed'],
  pad: ['fixed'],
  scale: ['parquet', 'fixed'],
  type: ['xlsx', 'parquet'],
};

const NOT_FOR_CONSTANTS = ['from', 'required', 'date_format', 'scale', 'type'] as const;

/** Reports the settings that make no sense together. */
export function checkLayout(settings: LayoutSettings, context: z.RefinementCtx): void {
  if (context.issues.length > 0) return;
  const refuse: Refuse = (path, message) => context.addIssue({ code: 'custom', path, message });
  const { extension, separator, schema = [], encoding = 'utf-8' } = settings;
  function refuseUnused(given: object, path: PropertyKey[]): void {
    for (const [name, value] of Object.entries(given)) {
      const formats = FORMATS_OF[name as keyof Entry];
      if (value !== undefined && formats && !formats.includes(extension))
        refuse(
          [...path, name],
          `has no effect with \`extension: ${extension}\`. It is for ${eitherOf(formats.filter((format) => format !== 'json'))}`,
        );
    }
  }
  refuseUnused({ ...settings, separator: separator === ';' ? undefined : separator }, []);
  schema.forEach((entry, index) => refuseUnused(entry, ['schema', index]));
  if (context.issues.length > 0) return;

  if (settings.bom && !encodingNamed(encoding)!.startsWith('utf-')) refuse(['bom'], 'needs UTF-8 or UTF-16');
  if (mostCopiesIn(schema) > MOST_COLUMNS_OF_A_FIELD)
    refuse(['schema'], `takes more than ${MOST_COLUMNS_OF_A_FIELD} columns from one field`);
  if (settings.quote === 'none' && separator === (settings.decimal ?? '.'))
    refuse(['quote'], 'cannot be `none` if the separator is also the decimal mark');
  for (const [index, entry] of schema.entries())
    for (const name of entry.value === undefined ? [] : NOT_FOR_CONSTANTS)
      if (entry[name] !== undefined)
        refuse(['schema', index, name], 'cannot be used with `value`, which is constant text');
  if (extension === 'fixed') checkWidths(settings, refuse);
  else checkTypes(settings, refuse);
  checkSums(settings, refuse);
  checkOwnText(settings, refuse);
}

function checkWidths({ schema, header }: LayoutSettings, refuse: Refuse): void {
  if (!schema) return refuse(['schema'], 'is required with `extension: fixed`. Give each column a name and a width');
  if (sumOf(schema, ({ width = 0 }) => width) > LONGEST_LINE)
    refuse(['schema'], `makes lines of more than ${LONGEST_LINE} characters`);
  for (const [index, { name, value, width, align, pad, scale, date_format }] of schema.entries()) {
    const refuseOwn = (setting: keyof Entry, message: string) => refuse(['schema', index, setting], message);
    if (width === undefined) refuseOwn('width', 'is required with `extension: fixed`');
    else if (header && Array.from(name).length > width) refuseOwn('name', 'is too long for the header. Shorten it');
    else if (header && /[\r\n]/.test(name)) refuseOwn('name', 'must be one line');
    else if (date_format && date_format.length > width) refuseOwn('date_format', 'is longer than `width`');
    else if (value && Array.from(value).length > width) refuseOwn('value', 'is longer than `width`');
    else if (value && /[\r\n]/.test(value)) refuseOwn('value', 'must be one line');
    if (pad === '0' && align === 'left') refuseOwn('pad', 'would add zeros after a value. Use `align: right`');
    if (date_format && scale !== undefined) refuseOwn('scale', 'cannot be used with `date_format`');
  }
}

function checkTypes({ extension, schema = [] }: LayoutSettings, refuse: Refuse): void {
  for (const [index, { type, scale, date_format }] of schema.entries()) {
    const refuseOwn = (setting: keyof Entry, message: string) => refuse(['schema', index, setting], message);
    if (type && date_format) refuseOwn('type', 'cannot be used with `date_format`, which makes the column text');
    if (type !== 'decimal' && scale !== undefined) refuseOwn('scale', 'needs `type: decimal`');
    if (type === 'decimal' && scale === undefined && extension === 'parquet')
      refuseOwn('scale', 'is required with `type: decimal`. Give the number of decimals');
  }
}

function checkSums(settings: LayoutSettings, refuse: Refuse): void {
  const { schema, new_fields } = settings;
  for (const side of ['preamble', 'trailer'] as const)
    for (const name of summedNamesOf({ [side]: settings[side] })) {
      const entry = schema?.find((column) => column.name === name);
      if (schema && !entry) refuse([side], `${quoted(name)} is not the name of a column in \`schema\``);
      else if (entry?.date_format) refuse([side], `${quoted(name)} is a date, and has no sum`);
      else if (entry?.value !== undefined) refuse([side], `${quoted(name)} is constant text, and has no sum`);
      else if (!schema && new_fields === 'drop')
        refuse([side], `\`new_fields: drop\` may leave ${quoted(name)} out. List the columns in \`schema\``);
    }
}

/** What the settings themselves put into a file must be writable, or every window would fail. */
function checkOwnText(settings: LayoutSettings, refuse: Refuse): void {
  const { extension, encoding, schema = [], header = extension !== 'fixed' } = settings;
  const texts = [
    ...(['separator', 'preamble', 'trailer'] as const).map((name) => ({ path: [name], text: settings[name] ?? '' })),
    ...(header ? schema : []).map(({ name }, index) => ({ path: ['schema', index, 'name'], text: name })),
    ...schema.flatMap((entry, index) =>
      (['value', 'date_format'] as const).map((name) => ({ path: ['schema', index, name], text: entry[name] ?? '' })),
    ),
  ];
  for (const { path, text } of texts) {
    try {
      if (encoding !== undefined || !['csv', 'json'].includes(extension)) requireWholeCharacters(text);
      if (extension === 'xlsx') requireXmlCharacters(text);
      if (settings.quote === 'none' && path[0] === 'schema') requireBareCell(text, settings.separator);
      encodeText(text, encoding);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      refuse(path, error.message);
    }
  }
}
