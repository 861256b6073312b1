import assert from 'node:assert/strict';
import { runModel } from '#dist/test/model/main.js';

describe('feeds that take random steps into PostgreSQL', () => {
  it('have the right table or a problem after each, and always come back to green', async () => {
    const counts = await runModel({ seed: 1, feeds: 3, rounds: 1, killShare: 1 });
    const kinds = ['load_held', 'load_failed', 'load_incomplete', 'file_out_of_order', 'target_behind'];
    const expected = [
      'kill',
      'seen: green and right',
      'seen: red and wrong',
      'seen: FileResent',
      'seen: NeedsFeed',
      ...kinds.map((kind) => `seen: ${kind}`),
    ];
    assert.deepEqual(
      expected.filter((what) => !counts[what]),
      [],
    );
  }).timeout(600_000);
});
