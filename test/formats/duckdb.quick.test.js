import assert from 'node:assert/strict';
import { withDuckDb } from '#dist/formats/duckdb.js';
import { scratchFolder } from '#dist/test/support/scratch.js';

describe('DuckDB', () => {
  it('takes no more threads than its memory feeds', async () => {
    const threads = await withDuckDb({ folder: scratchFolder(), memoryMb: 100 }, (db) =>
      db.runAndReadAll("SELECT current_setting('threads')"),
    );
    assert.deepEqual(threads.getRows(), [[1n]]);
  });

  it('stops a query that starts after the cancellation', async () => {
    const controller = new AbortController();
    const work = withDuckDb({ folder: scratchFolder(), signal: controller.signal, threads: 1 }, (db) => {
      controller.abort(new Error('cancelled'));
      return db.run('SELECT max(hash(range)) FROM range(3000000000)');
    });
    await assert.rejects(work, /cancelled/);
  });
});
