import { z } from 'zod';

export const matchSchema = z
  .string()
  .min(1)
  .optional()
  .describe(
    'The files that match this glob pattern belong to the feed. Under `feeds`, it is required if the source ' +
      'downloads files. The default is all files.',
  );
