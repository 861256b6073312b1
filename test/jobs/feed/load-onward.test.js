import assert from 'node:assert/strict';
import { loadSchema } from '#dist/jobs/sources/feed-schema.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { TestFeed } from '#dist/test/support/feeds.js';
import { FirehoseApi } from '#dist/test/support/firehose-api.js';
import { Stack } from '#dist/test/support/stack.js';

describe('a load into an API or a firehose', () => {
  it('takes no URL for deletions that names no record', () => {
    const http = { create: 'POST https://cms.example.com/offers', delete: 'DELETE https://cms.example.com/offers' };
    assert.match(loadSchema.safeParse({ http }).error.message, /which record is deleted/);
  });

  it('refuses a record whose own `_change` a firehose would overwrite', async () => {
    const [stack, partner] = await Promise.all([Stack.start(), startFaultServer()]);
    try {
      const up = await stack.serve();
      const firehose = await new FirehoseApi(up.url, stack.env.QUAYSIDE_TOKEN).create(partner);
      const feed = await TestFeed.declare(stack, 'onward', { key: 'id', load: { firehose } });
      const result = await feed.add('[{"id":1,"_change":"price"},{"id":2}]');
      assert.match(result.error[0].reason, /"_change" would be overwritten/);
      assert.deepEqual(result.created, [{ id: 2 }]);
    } finally {
      await Promise.all([stack.stop(), partner.stop()]);
    }
  });
});
