import { FirehoseApi } from '#dist/test/support/firehose-api.js';
import { Stack } from '#dist/test/support/stack.js';
import { startStoreProxy } from '#dist/test/support/store-proxy.js';
import { startWatchedBucket } from './bucket.js';
import { deliversToBucket } from './delivery.js';
import { pullsFromBucket } from './pull.js';

describe("a partner's bucket", () => {
  const here = {};

  before(async () => {
    const env = { QUAYSIDE_DELIVERY_DELAY: '50ms' };
    [here.stack, here.bucket] = await Promise.all([Stack.start({ env }), startWatchedBucket()]);
    here.api = new FirehoseApi((await here.stack.serve('up')).url, here.stack.env.QUAYSIDE_TOKEN);
    here.storeAlias = await startStoreProxy(here.stack.env.MINIO_ENDPOINT);
  });
  beforeEach(() => here.bucket.reset());
  after(() => Promise.all([here.storeAlias.stop(), here.bucket.stop(), here.stack.stop()]));

  describe('as a source', () => pullsFromBucket(here));
  describe("as a firehose's output", () => deliversToBucket(here));
});
