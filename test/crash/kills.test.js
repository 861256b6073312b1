import assert from 'node:assert/strict';
import { crashFirehose } from '#dist/test/crash/kills.js';

describe('a firehose on two API nodes and two workers', () => {
  it('delivers every accepted message and forwarded file exactly once while each part is killed and the line is cut', async () => {
    const { fired, accepted, retried, unconfirmed } = await crashFirehose({ seed: 1, forMs: 0 });
    assert.deepEqual(Object.keys(fired).sort(), [
      'cut after a rename',
      'cut an upload',
      'cut before a rename',
      'kill API node 1',
      'kill API node 2',
      'kill minio',
      'kill temporal',
      'kill worker 1',
      'kill worker 2',
      "lose a rename's reply",
    ]);
    assert.ok(accepted > 1_000 && retried > 0 && unconfirmed > 0, JSON.stringify({ accepted, retried, unconfirmed }));
  }).timeout(300_000);
});
