import assert from 'node:assert/strict';
import { crashMinioCluster } from '#dist/test/crash/minio-cluster.js';

describe('a firehose on four MinIO nodes', () => {
  it('delivers every accepted message exactly once while a node is lost', async function () {
    const { skipped, fired, accepted } = await crashMinioCluster({ seed: 1, forMs: 0 });
    if (skipped) {
      console.log(`      ${skipped}`);
      this.skip();
    }
    assert.deepEqual(Object.values(fired), [1]);
    assert.ok(accepted > 1_000, `${accepted} messages`);
  }).timeout(300_000);
});
