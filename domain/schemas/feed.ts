import { z } from 'zod';

export const feedSchema = z.strictObject({
  match: z.string().min(1).optional().describe('A glob for the files that belong to this feed'),
  order: z
    .enum(['time', 'name'])
    .default('time')
    .describe('With `name`, a file that sorts before the newest does not become latest'),
});

export type FeedSettings = z.output<typeof feedSchema>;
