import { z } from 'zod';
import { MAX_FIELDS } from '../../formats/firehose/limits.js';

const text = z.string().min(1);

/** The settings under `file` that say how rows are written. */
export const layoutShape = {
  extension: z
    .enum(['csv', 'json'])
    .default('csv')
    .describe(
      'With `csv`, each message becomes a row. With `json`, the file is an array of the messages, exactly as ' +
        'they were sent.',
    ),
  separator: z
    .string()
    .regex(/^[^"\r\n]{1,8}$/, 'expected 1 to 8 characters, with no quote or line end')
    .default(';')
    .describe('This text separates the cells of a CSV row. It can have 1 to 8 characters, with no quote or line end.'),
  schema: z
    .array(
      z.strictObject({
        name: text
          .max(200)
          .describe("The column has this name, and contains the message's top-level field of the same name."),
      }),
    )
    .min(1)
    .max(MAX_FIELDS)
    .refine(
      (columns) => new Set(columns.map(({ name }) => name)).size === columns.length,
      'lists the same column twice',
    )
    .optional()
    .describe(
      'A CSV file has exactly these columns, in this order. Without this setting, the columns come from the ' +
        'messages.',
    ),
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
        '`json`, it writes them as JSON.',
    ),
  formulas: z
    .enum(['escape', 'keep'])
    .default('escape')
    .describe(
      'With `escape`, Quayside puts an apostrophe before text that a spreadsheet would run as a formula. Use ' +
        '`keep` only if nobody opens the files in a spreadsheet.',
    ),
};
