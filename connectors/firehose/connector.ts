import { z } from 'zod';
import type { TargetConnector } from '../contracts/target.js';

const schema = z.string().min(1).describe("A firehose's id. Each change is one message");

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
