import assert from 'node:assert/strict';
import { crashQueries } from '#dist/test/crash/queries.js';

describe('scheduled queries on a table that long transactions fill', () => {
  it('deliver each row once, with no gap in {seq}, through kills, an outage and a change of the clocks', async () => {
    const { fired, spanning, offsets, exports } = await crashQueries({ seed: 1, forMs: 0 });
    assert.ok(fired['kill postgres'] && fired['kill the workers and temporal for three periods']);
    assert.deepEqual(offsets, { spring: 2, autumn: 2 });
    assert.ok(!spanning.includes(0), 'a transaction was open when its window ended');
    assert.ok(
      Object.values(exports).every(({ files }) => files > 1),
      JSON.stringify(exports),
    );
  }).timeout(400_000);
});
