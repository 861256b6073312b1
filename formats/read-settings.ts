import { z } from 'zod';
import { foldName } from '../domain/text.js';
import { controlLineFault } from './control-line.js';
import { checkFixedSettings, rangeOf } from './fixed/layout.js';
import { isFact, suppliedFault } from './records/supplied-column.js';
import { dateOrderOf } from './values/dates.js';

const FORMATS = ['csv', 'xlsx', 'xls', 'ods', 'xml', 'json', 'jsonl', 'fixed', 'parquet'] as const;
/** The formats whose first and last lines can be told from their records. */
export const FRAMED_FORMATS: string[] = ['csv', 'jsonl', 'fixed'];

/** YAML reads a column called 2027 as a number. */
const name = z
  .union([z.string().trim().min(1), z.number().transform(String)], 'expected a name')
  .meta({ title: 'name' });
const names = z.union([name.transform((one) => [one]), z.array(name)], 'expected a name, or a list of names');

const decimal = z
  .enum(['.', ','])
  .describe(
    'Numbers have this decimal mark. Without this setting, Quayside looks in the column for a value that is ' +
      'not ambiguous, such as `2,5`.',
  );
const dateFormat = z
  .string()
  .refine(dateOrderOf, 'expected the order of day, month and year, such as DD/MM/YYYY')
  .describe(
    'Dates have this order of day, month and year, such as `DD/MM/YYYY`. Without this setting, Quayside looks ' +
      'in the column for a date that is not ambiguous. Two-digit years always need this setting.',
  );

const columnSchema = z.strictObject({
  from: name
    .optional()
    .describe(
      'The value comes from this field of the file. A name renames the field. A dotted path, such as ' +
        "`location.city`, copies a nested value. `$file.name`, `$file.date` and `$file.line` give the file's name, " +
        "its date and the row's line. The default is the column's own name.",
    ),
  // Only text, so that the loader of the YAML file gives 007 and 1.50 as they are written.
  value: z
    .string()
    .nullable()
    .optional()
    .describe('Every record gets this constant. It is text, exactly as you write it, unless you set `type`.'),
  at: z
    .union([z.string(), z.number()], 'expected characters such as 3-13')
    .refine(rangeOf, 'expected the first and the last character, such as 3-13, or one character. The first is number 1')
    .meta({ title: 'range' })
    .optional()
    .describe(
      'With `format: fixed`, the value is in these characters of the line, such as `3-13` or `7`. The first is 1.',
    ),
  scale: z
    .int()
    .min(0)
    .max(38)
    .optional()
    .describe('With `format: fixed`, this many of the last digits are decimals. With 2, `0001250` is 12.5.'),
  type: z
    .enum(['text', 'number', 'date', 'boolean'])
    .optional()
    .describe(
      'Quayside converts the value to this type. An empty number, date or boolean becomes `null`. Without this ' +
        'setting, the value stays as it is written.',
    ),
  required: z
    .boolean()
    .optional()
    .describe(
      'With `true`, a row that has no value in this column is a bad row. With `false`, a CSV file or a workbook ' +
        'may lack the column, and a fixed-width line may end before it. Without this setting, the column must exist in such files, but may be empty.',
    ),
  decimal: decimal.optional(),
  date_format: dateFormat.optional(),
});

/** A query and a target take a column's type from its settings. */
const withDefaults = (column: ColumnSettings | null): ColumnSettings =>
  column?.from === '$file.line' ? { ...column, type: column.type ?? 'number' } : (column ?? {});

const controlLine = z
  .string('expected text. In YAML, put quotes around a pattern that starts with { or *')
  .regex(/\S/, 'expected some text')
  .superRefine((pattern, context) => {
    const message = controlLineFault(pattern);
    if (message) context.addIssue({ code: 'custom', message });
  });

const SEPARATOR_NAMES: Record<string, string> = { tab: '\t', '\\t': '\t' };

/** The settings of a feed that say how its files are read and compared. None of them is a secret. */
export const readSettingsShape = {
  format: z
    .enum(FORMATS)
    .optional()
    .describe(
      "Quayside reads the files in this format. Without this setting, it detects the format from the file's " +
        'first bytes and its name. It never detects `fixed`.',
    ),
  encoding: z
    .string()
    .min(1)
    .optional()
    .describe(
      'The files have this text encoding, such as `windows-1252`. A byte-order mark in the file overrides it. ' +
        'The default is UTF-8, or the encoding that an XML file declares.',
    ),
  separator: z
    .string()
    .transform((text) => SEPARATOR_NAMES[text.toLowerCase()] ?? text)
    .refine(
      (text) => /^[^"\r\n]{1,8}$/.test(text) && !/^[a-z]{2,}$/i.test(text),
      'expected the separator itself (1 to 8 characters, with no quote or line end), or the word tab',
    )
    .optional()
    .describe(
      'This text separates the cells of a row. Give up to 8 characters, or the word `tab`. Without this ' +
        'setting, Quayside detects a comma, a semicolon, a tab or `|`.',
    ),
  quotes: z
    .boolean()
    .optional()
    .describe(
      'With `false`, a double quote is an ordinary character. Otherwise, a quote at the start of a cell begins ' +
        'a quoted value. With `true`, Quayside also accepts a quoted cell whose lines look like rows.',
    ),
  escape: z
    .literal('\\', 'expected a backslash')
    .optional()
    .describe('With this setting, a backslash turns the next quote, backslash, separator or line end into plain text.'),
  preamble: controlLine
    .optional()
    .describe(
      'The first line that is not blank must match this pattern, and does not become a record. Write the ' +
        'pattern as for `trailer`.',
    ),
  header_row: z
    .int()
    .min(0)
    .optional()
    .describe(
      'This line of the file contains the column names. The first line is 1. Use 0 if the file has no header. ' +
        'Without this setting, Quayside detects the header.',
    ),
  totals_row: z
    .enum(['skip', 'keep'])
    .optional()
    .describe(
      'This setting applies to a last row with `Total` and numbers. With `skip`, Quayside drops the row. With ' +
        '`keep`, the row becomes a record. Without this setting, the row is reported in `_error`.',
    ),
  trailer: controlLine
    .optional()
    .describe(
      'The last line that is not blank must match this pattern, such as `END;{count}`. `*` matches any text. ' +
        'Quayside checks `{count}` against the number of rows, and `{sum:FIELD}` against the sum of that field. ' +
        'This works for delimited text, fixed width and JSON Lines.',
    ),
  trim: z
    .boolean()
    .optional()
    .describe(
      'With `true`, Quayside removes the spaces around the value in each cell. The default is `false`, except with `format: fixed`.',
    ),
  sheet: name
    .meta({ title: 'name or number' })
    .optional()
    .describe(
      'Quayside reads this sheet of a workbook. The first sheet is number 1. The default is the first visible ' +
        "sheet that has the feed's columns.",
    ),
  entry: z
    .string()
    .min(1)
    .optional()
    .describe('If a zip archive contains several files, Quayside reads the file that matches this glob pattern.'),
  // Only text, and not trimmed: in a pattern for lines, the zero of 04 and a space both count.
  records: z
    .string()
    .regex(/\S/, 'expected a name or a pattern')
    .optional()
    .describe(
      'The records are in this repeated XML element or JSON array. Give its name or its dotted path. For JSON, ' +
        '`$` means the top level. Without this setting, Quayside detects the path. With `format: fixed`, this is ' +
        'a regular expression for the lines to read, such as `^04`.',
    ),
  lists: names.optional().describe('These XML elements always become arrays, even in a file where they do not repeat.'),
  decimal: decimal.optional(),
  date_format: dateFormat.optional(),
  columns: z
    .record(z.string().min(1), columnSchema.nullable().transform(withDefaults))
    .refine(
      (columns) => new Set(Object.keys(columns).map(foldName)).size === Object.keys(columns).length,
      'two columns have names that differ only in letter case. Rename one of them',
    )
    .optional()
    .describe(
      'These entries rename fields and give them types. Each entry has the name that the field gets in the ' +
        'record.',
    ),
  other_columns: z
    .enum(['keep', 'drop'])
    .optional()
    .describe(
      "With `drop`, a record has only the fields of `columns` and `key`. With `keep`, it has the file's other " +
        'fields too. The default is `keep`.',
    ),
  key: names
    .optional()
    .describe(
      'These fields or dotted paths identify a record. Their values are compared exactly. For a renamed column, ' +
        'use the new name. The default is the whole record.',
    ),
  ignore: names
    .optional()
    .describe(
      'A change in these fields or dotted paths does not count as an update. You cannot ignore a field of ' + '`key`.',
    ),
  deletes: z
    .boolean()
    .optional()
    .describe(
      'With `true`, a record that is missing from a new version is deleted. With `false`, the record is kept. ' +
        'Use `false` for files that contain only changes. The default is `true`.',
    ),
  append: z
    .boolean()
    .optional()
    .describe(
      "With `true`, each file's rows are added to the earlier ones. Equal rows are all kept, and the feed needs no " +
        '`key`. Use it for transactions. The default is `false`.',
    ),
  sql: z
    .string()
    .regex(/\S/, 'expected a query')
    .optional()
    .describe(
      "This DuckDB `SELECT` reads the table `records`, and its rows become the feed's records. It runs after " +
        '`columns`, and before the comparison.',
    ),
};

export type ReadSettings = Partial<z.output<z.ZodObject<typeof readSettingsShape>>>;
export type ColumnSettings = z.output<typeof columnSchema>;

/** Whether each file adds to the earlier ones, so that no later file makes up for a lost row. */
export const addsOnly = ({ deletes, append }: ReadSettings): boolean => deletes === false || append === true;

/** The fields whose changes are no update. A fact about the file differs in each file, and counts only in the key. */
export function ignoredFields({ ignore = [], key = [], columns = {} }: ReadSettings): string[] {
  const listed = new Set([...ignore, ...key].map(foldName));
  const facts = Object.entries(columns).filter(([field, column]) => isFact(column) && !listed.has(foldName(field)));
  return [...ignore, ...facts.map(([field]) => field)];
}

/** Reports the settings that cannot be used together. */
export function checkReadSettings(settings: ReadSettings, refuse: (path: string[], message: string) => void): void {
  const { key = [], ignore = [] } = settings;
  if (key.some((field) => ignore.map(foldName).includes(foldName(field))))
    refuse(['ignore'], 'a field of `key` cannot be ignored');
  for (const side of ['preamble', 'trailer'] as const)
    if (settings[side] && !FRAMED_FORMATS.includes(settings.format ?? 'csv'))
      refuse([side], `only delimited text, fixed width and JSON Lines can have a ${side}`);
  if (settings.escape && settings.separator?.includes(settings.escape))
    refuse(['escape'], 'cannot be used if the separator contains a backslash');
  for (const [field, column] of Object.entries(settings.columns ?? {})) {
    const fault = suppliedFault(field, column);
    if (fault) refuse(['columns', field, fault[0]], fault[1]);
  }
  checkFixedSettings(settings, refuse);
}
