import { z } from 'zod';
import { foldName } from '../domain/text.js';
import { controlLineFault } from './control-line.js';
import { dateOrderOf } from './values/dates.js';

const FORMATS = ['csv', 'xlsx', 'xml', 'json', 'jsonl'] as const;

/** YAML reads a column called 2027 as a number. */
const name = z.union([z.string().trim().min(1), z.number().transform(String)], 'expected a name');
const names = z.union([name.transform((one) => [one]), z.array(name)], 'expected a name, or a list of names');

const decimal = z.enum(['.', ',']).describe('The decimal mark. Needed only where no value shows it, as with 1.234');
const dateFormat = z
  .string()
  .refine(dateOrderOf, 'expected the order of day, month and year, such as DD/MM/YYYY')
  .describe('The order of day, month and year, such as DD/MM/YYYY. Needed only where no value shows it');

const columnSchema = z.strictObject({
  from: name.optional().describe("The file's name for it, or a dotted path. By default the column's own name"),
  type: z.enum(['text', 'number', 'date', 'boolean']).optional().describe('By default the value stays as written'),
  required: z
    .boolean()
    .optional()
    .describe('With true, a row without a value is an error. With false, a table may lack the column'),
  decimal: decimal.optional(),
  date_format: dateFormat.optional(),
});

const controlLine = z
  .string('expected text. In YAML, put quotes around a pattern that starts with { or *')
  .regex(/\S/, 'expected some text')
  .superRefine((pattern, context) => {
    const message = controlLineFault(pattern);
    if (message) context.addIssue({ code: 'custom', message });
  });

const SEPARATOR_NAMES: Record<string, string> = { tab: '\t', '\\t': '\t' };

/** The settings of a feed that say how its files are read and compared. They hold no secret. */
export const readSettingsShape = {
  format: z.enum(FORMATS).optional().describe("By default told from the file's name and first bytes"),
  encoding: z.string().min(1).optional().describe('Such as windows-1252. UTF-8 by default; a byte-order mark wins'),
  separator: z
    .string()
    .transform((text) => SEPARATOR_NAMES[text.toLowerCase()] ?? text)
    .refine(
      (text) => /^[^"\r\n]{1,8}$/.test(text) && !/^[a-z]{2,}$/i.test(text),
      'expected the characters themselves, up to 8 and with no quote or line end; or tab',
    )
    .optional()
    .describe('One or more characters, or `tab`. By default a comma, semicolon, tab or bar is recognised'),
  quotes: z.boolean().optional().describe('With false, a double quote is a character like any other'),
  escape: z.literal('\\', 'expected a backslash').optional().describe('With a backslash, \\" is a quote within a cell'),
  preamble: controlLine.optional().describe('The first line, above the header. Written as `trailer` is'),
  header_row: z.int().min(0).optional().describe('The line that holds the column names, from 1; 0 if there is none'),
  totals_row: z
    .enum(['skip', 'keep'])
    .optional()
    .describe('What to do with a last row that starts with "Total". By default it is reported as an error'),
  trailer: controlLine
    .optional()
    .describe(
      'The last line, such as END;{count}. It must be there. `*` is any text; {count} and {sum:FIELD} are checked',
    ),
  trim: z.boolean().optional().describe("With true, the spaces around a table's cells are dropped"),
  sheet: name.optional().describe("A sheet's name, or its number from 1. By default the first visible table"),
  entry: z.string().min(1).optional().describe('A glob for the file to read in a zip archive that holds several'),
  records: name.optional().describe('The repeated XML element, or the JSON array: its name or dotted path'),
  lists: names.optional().describe('XML elements that are arrays even in a file where none of them repeats'),
  decimal: decimal.optional(),
  date_format: dateFormat.optional(),
  columns: z
    .record(
      z.string().min(1),
      columnSchema.nullable().transform((column) => column ?? {}),
    )
    .refine(
      (columns) => new Set(Object.keys(columns).map(foldName)).size === Object.keys(columns).length,
      'two columns differ only in letter case',
    )
    .optional()
    .describe('Fields to rename or to type, under the names that the records are to have'),
  other_columns: z
    .enum(['keep', 'drop'])
    .optional()
    .describe('With `drop`, records hold only the fields of `columns` and `key`'),
  key: names.optional().describe('The fields that identify a record. Without it, the whole record does'),
  ignore: names.optional().describe('Fields that do not count as a change'),
  deletes: z.boolean().optional().describe('With false, a record that a version lacks is kept'),
};

export type ReadSettings = Partial<z.output<z.ZodObject<typeof readSettingsShape>>>;
export type ColumnSettings = z.output<typeof columnSchema>;
