import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { TestFeed } from '#dist/test/support/feeds.js';
import { Stack } from '#dist/test/support/stack.js';

describe('a running feed', () => {
  let stack;
  before(async () => {
    stack = await Stack.start();
    await stack.serve('worker');
  });
  after(() => stack.stop());

  it('updates 1 of 20 XML records when one gains an attribute and a second tag, and 1 when it loses them', async () => {
    const USUAL = '<name>Bolt</name><tag>a</tag>';
    const fileWith = (first) =>
      `<items>${Array.from({ length: 20 }, (_, id) => `<item><id>${id}</id>${id ? USUAL : first}</item>`).join('')}</items>`;
    const feed = await TestFeed.declare(stack, 'shapes', { key: 'id' });
    await feed.add(fileWith(USUAL), 'items.xml');
    for (const first of ['<name lang="en">Bolt</name><tag>a</tag><tag>b</tag>', USUAL]) {
      const { updated } = await feed.add(fileWith(first), 'items.xml');
      assert.deepEqual(
        updated.map(({ after, changed }) => ({ id: after.id, changed })),
        [{ id: '0', changed: ['name', 'tag'] }],
      );
    }
  });

  it('deletes what a file with a trailer lacks, loads no cut one, and previews both lines', async () => {
    const feed = await TestFeed.declare(stack, 'framed', { key: 'sku', preamble: 'HDR *', trailer: 'TRAILER|{count}' });
    await feed.add('HDR 1\nname|sku\nBolt|A1\nNut|A2\nPin|A3\nTRAILER|3\n');
    const cut = await feed.ingest('HDR 2\nname|sku\nBolt|A1\n');
    assert.equal(cut.status, 6);
    assert.equal((await feed.latest()).length, 3);
    const whole = 'HDR 2\nname|sku\nBolt|A1\nNut|A2\nTRAILER|2\n';
    assert.deepEqual((await feed.add(whole)).deleted, [{ name: 'Pin', sku: 'A3' }]);

    const path = join(stack.folder, 'framed.csv');
    writeFileSync(path, whole);
    const { stderr } = await stack.run(['preview', path, '--feed', 'framed']);
    for (const remark of ['preamble: "HDR 2"', 'trailer: "TRAILER|2"', '2 records'])
      assert.ok(stderr.includes(remark), stderr);
  });
});
