import assert from 'node:assert/strict';
import { crashOnePath } from '#dist/test/crash/one-path.js';

describe('four firehoses with one path, on two workers', () => {
  it('deliver every message once while a worker is killed and the line is cut', async () => {
    const { fired, files } = await crashOnePath({ seed: 1, forMs: 0 });
    assert.deepEqual(Object.keys(fired).sort(), [
      'cut after a rename',
      'cut an upload',
      'cut before a rename',
      'kill worker 1',
      "lose a rename's reply",
    ]);
    assert.ok(files >= 8, `${files} files`);
  }).timeout(300_000);
});
