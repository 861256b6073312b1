import { z } from 'zod';
import { durationMs } from '../platform/schemas/duration.js';

const text = z.string().min(1);
const glob = text.meta({ title: 'glob pattern' });
const globs = z.union([glob, z.array(glob).min(1)]).transform((given) => [given].flat());

/** One letter before the colon is a drive of Windows. */
export const notUrl = (path: z.ZodString): z.ZodString =>
  path.refine(
    (given) => !/^[a-z][a-z\d+.-]+:\/\//i.test(given),
    'expected only the path of a folder, not a URL. It must be on the same server, or in the same bucket',
  );

/** A URL or a `~` would be taken as the name of a folder, which `move` would even create. */
export const plainPath = (path: z.ZodString): z.ZodString =>
  notUrl(path).refine(
    (given) => !/^~(\/|$)/.test(given),
    'Quayside does not expand ~. Write the full path, or ./~ for a folder of that name',
  );

/** Why no file could ever be taken with this `done_file`, if none could. */
function faultOfDoneFile(pattern: string): string | undefined {
  const fixed = pattern.replace(/\{(name|stem)\}/g, '');
  if (/[*?]/.test(fixed)) return 'cannot have wildcards';
  if (/[{}]/.test(fixed)) return 'knows only {name} and {stem}';
  if (fixed.includes('/')) return "cannot have a slash, because the marker is in its file's folder";
  return fixed === '' ? "must differ from the data file's name" : undefined;
}

const readySchema = z.strictObject({
  steady_for: durationMs
    .optional()
    .describe('Quayside takes a file only if its size and modification time stay the same for this long.'),
  min_age: durationMs
    .optional()
    .describe('Quayside takes a file only if it is at least this old. A later run takes the newer files.'),
  done_file: text
    .superRefine((pattern, context) => {
      const fault = faultOfDoneFile(pattern);
      if (fault) context.addIssue(`${fault}. For the marker orders.csv.done, write "{name}.done"`);
    })
    .optional()
    .describe(
      'Quayside takes a file only if this marker file is in the same folder, and is not older than the file. ' +
        'Write `{name}.done` for the whole name, `{stem}.ok` for the name without its extension, or a fixed name ' +
        'such as `_SUCCESS`.',
    ),
});

const moveSchema = z.strictObject({
  move: plainPath(text).describe(
    "Quayside moves the file to this folder, which it creates if needed. The path is relative to the source's " +
      'directory, unless it starts with `/`.',
  ),
});

/** Every place that has folders takes these settings, with the same meaning. */
export const directoryShape = {
  directory: plainPath(text).optional().describe('Quayside downloads the files in this directory on the server.'),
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
