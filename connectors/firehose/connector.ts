import { z } from 'zod';
import type { TargetConnector } from '../contracts/target.js';

const schema = z
  .string()
  .min(1)
  .describe('Quayside sends each change as one message to this firehose. Give its name, or else its id.');

export const firehose: TargetConnector<typeof schema> = {
  schema,
  targetOf: (id, records) => ({
    identity: records === 'all' ? `files of firehose ${id}` : `firehose ${id}`,
    name: `firehose ${id}`,
    needsKey: false,
    versionsTo: records === 'all' ? id : undefined,
    check: (_feed, _reading, requireFirehose) => requireFirehose(id).then(() => 'exists'),
    open: async (_reading, context) => (await import('./writer.js')).firehoseWriter(id, context),
  }),
};
