import { z } from 'zod';
import type { TargetConnector } from '../contracts/target.js';

const schema = z.string().min(1).describe('Quayside sends each change as one message to the firehose with this id.');

export const firehose: TargetConnector<typeof schema> = {
  schema,
  targetOf: (id) => ({
    identity: `firehose ${id}`,
    name: `firehose ${id}`,
    needsKey: false,
    check: (_feed, _reading, requireFirehose) => requireFirehose(id).then(() => 'exists'),
    open: async (_reading, context) => (await import('./writer.js')).firehoseWriter(id, context),
  }),
};
