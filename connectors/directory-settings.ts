import { z } from 'zod';
import { durationMs } from '../platform/schemas/duration.js';

const text = z.string().min(1);
const globs = z.union([text, z.array(text).min(1)]).transform((given) => [given].flat());

const readySchema = z.strictObject({
  steady_for: durationMs.optional().describe('Take a file only if its size and time stay the same for this long'),
  min_age: durationMs.optional().describe('Leave younger files for a later run'),
  done_file: text
    .optional()
    .describe('Take a file only once this one lies beside it: {name}.done, {stem}.ok, or a fixed name'),
});

/** The settings that mean the same under every place with folders. */
export const directoryShape = {
  directory: text.optional().describe('The directory to read'),
  include: globs.optional().describe('Take only the files that match one of these globs'),
  exclude: globs.optional().describe('Leave out the files and folders that match one of these globs'),
  recursive: z.boolean().default(false).describe('Read subfolders too'),
  incremental: z.boolean().default(false).describe('Skip a file whose path, size and time were seen before'),
  ready: readySchema.default({}).describe('How to tell that the partner has finished writing a file'),
  after: z
    .union([z.enum(['keep', 'delete']), z.strictObject({ move: text })], 'expected keep, delete or { move: <folder> }')
    .default('keep')
    .describe('What becomes of a remote file once it is safe in the bucket'),
};

export type DirectorySettings = z.output<z.ZodObject<typeof directoryShape>>;
