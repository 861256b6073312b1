import { z } from 'zod';
import { durationMs } from '../platform/schemas/duration.js';

const text = z.string().min(1);
const glob = text.meta({ title: 'glob pattern' });
const globs = z.union([glob, z.array(glob).min(1)]).transform((given) => [given].flat());

const readySchema = z.strictObject({
  steady_for: durationMs
    .optional()
    .describe('Quayside takes a file only if its size and modification time stay the same for this long.'),
  min_age: durationMs
    .optional()
    .describe('Quayside takes a file only if it is at least this old. A later run takes the newer files.'),
  done_file: text
    .optional()
    .describe(
      'Quayside takes a file only if this marker file is in the same folder, and is not older than the file. ' +
        'Write `{name}.done` for the whole name, `{stem}.ok` for the name without its extension, or a fixed name ' +
        'such as `_SUCCESS`.',
    ),
});

const moveSchema = z.strictObject({
  move: text.describe(
    "Quayside moves the file to this folder, which it creates if needed. The path is relative to the source's " +
      'directory, unless it starts with `/`.',
  ),
});

/** Every place that has folders takes these settings, with the same meaning. */
export const directoryShape = {
  directory: text.optional().describe('Quayside downloads the files in this directory on the server.'),
  include: globs
    .optional()
    .describe(
      'Quayside downloads only the files that match one of these patterns. A pattern with a slash is matched ' +
        'against the path, and any other against the name. Letter case is ignored. The default is all files.',
    ),
  exclude: globs
    .optional()
    .describe('Quayside skips the files and folders that match one of these patterns. The rules of `include` apply.'),
  recursive: z
    .boolean()
    .default(false)
    .describe('With `true`, Quayside also reads subfolders, and follows symbolic links to folders.'),
  incremental: z
    .boolean()
    .default(false)
    .describe(
      'With `true`, Quayside skips a file whose path, size and modification time are the same as last recorded. ' +
        'This has no effect if `after` deletes or moves the files.',
    ),
  ready: readySchema
    .default({})
    .describe(
      'These settings tell Quayside when the partner has finished writing a file. Without them, a file that was ' +
        'modified in the last 10 s must stay the same for 2 s.',
    ),
  after: z
    .union([z.enum(['keep', 'delete']), moveSchema], 'expected keep, delete or { move: <folder> }')
    .default('keep')
    .describe(
      'This setting says what happens to a file on the server after it is stored in the bucket. Write `keep`, ' +
        '`delete` or `{ move: <folder> }`.',
    ),
};

export type DirectorySettings = z.output<z.ZodObject<typeof directoryShape>>;
