import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { QuaysideProcess } from '#dist/test/support/quayside-process.js';
import { scratchFolder } from '#dist/test/support/scratch.js';

function run(feed, ...args) {
  const cwd = scratchFolder('sql');
  writeFileSync(join(cwd, 'quayside.yaml'), JSON.stringify({ sources: { shop: { feed } } }));
  writeFileSync(join(cwd, 'stock_20270102.csv'), 'sku,qty\n01,1\n02,5\n01,2\n');
  return new QuaysideProcess(args, { cwd, env: { QUAYSIDE_HOME: join(cwd, 'home') } }).finished;
}

describe("the commands and a feed's sql", () => {
  it("previews the result, with facts about the file, without repeated keys, and without the target's variables", async () => {
    const columns = { day: { from: '$file.date' } };
    const load = { postgres: { connection_string: '${UNSET_DATABASE}', table: 'stock' } };
    const feed = { key: 'id', columns, load, sql: "select 'A' || sku as id, day from records where qty <> '5'" };
    const { stdout, stderr } = await run(feed, 'preview', 'stock_20270102.csv', '--feed', 'shop');
    assert.deepEqual(JSON.parse(stdout), [{ id: 'A01', day: '2027-01-02' }]);
    assert.match(stderr, /line 4: duplicate key: the row on line 2/);
  });

  it('refuses to apply a query that reads a file', async () => {
    const { status, stderr } = await run({ sql: "from 'stock_20270102.csv'" }, 'apply', '--dry-run');
    assert.notEqual(status, 0);
    assert.match(stderr, /shop: `sql` reads "stock_20270102.csv"/);
  });
});
