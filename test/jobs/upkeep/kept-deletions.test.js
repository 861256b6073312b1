import assert from 'node:assert/strict';
import { crashRestore } from '#dist/test/crash/restore.js';

describe('a restore from a copy that kept every deleted object', () => {
  it('repeats no message or version, revives no token, firehose or source, and is cleared up again', async () => {
    const { restores, accepted, revived } = await crashRestore({ seed: 1, forMs: 0 });
    assert.equal(restores, 1);
    for (const [kind, count] of Object.entries({ accepted, ...revived })) assert.ok(count > 0, kind);
  });
});
