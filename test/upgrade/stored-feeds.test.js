import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { getSource, putSource } from '#dist/jobs/sources/stored-sources.js';
import { TestFeed } from '#dist/test/support/feeds.js';
import { countsOf, useShop } from '../jobs/feed/helpers.js';
import { FIXTURE_ENV, FIXTURES, putObjects } from './fixture.js';

describe('the feeds that release 0.1.0 left, with their tables', () => {
  const { tables, objects } = JSON.parse(readFileSync(join(FIXTURES, '0.1.0-feeds.json'), 'utf8'));
  const feeds = {};
  const shop = useShop(FIXTURE_ENV, async ({ stack, postgres }) => {
    await postgres.query(tables);
    await putObjects(stack.services.store, objects);
    // The recorded database is gone, and its port may be anybody's: no worker runs until ours stands in for it.
    for (const name of ['steady', 'refused', 'stopped', 'changes', 'held']) {
      const source = await getSource(stack.services.vault, name);
      source.feed.load.postgres.connection_string = postgres.url;
      await putSource(stack.services.vault, source);
      feeds[name] = TestFeed.of(stack, source);
    }
  });
  const NONE = { created: 0, updated: 0, deleted: 0 };

  it('have the problems that they had, and no others', async () => {
    const kinds = await Promise.all(Object.keys(feeds).map(async (name) => [name, (await shop.kinds(name)).sort()]));
    assert.deepEqual(Object.fromEntries(kinds), {
      steady: [],
      refused: ['load_failed'],
      stopped: ['load_failed'],
      changes: [],
      held: ['load_failed', 'load_held'],
    });
  });

  it('see no change in the same records, and are guarded from the first version on', async () => {
    const { steady } = feeds;
    assert.equal((await steady.add('sku,qty,In stock\nA,1,yes\nB,2,n')).outcome.failure.type, 'FileIncomplete');
    assert.match((await steady.add('sku,qty\nA,1\nB,2\n')).outcome.failure.message, /erase "In stock"/);
    const { outcome } = await steady.add('sku,qty,In stock\nB,2,no\nA,1,yes\n');
    assert.deepEqual([countsOf(outcome), await shop.kinds('steady')], [NONE, []]);
  });

  it('send what was refused or stopped, and nothing else', async () => {
    await shop.postgres.query(
      'ALTER TABLE refused DROP CONSTRAINT refused_qty_check; ALTER TABLE stopped ADD UNIQUE (sku)',
    );
    assert.deepEqual(countsOf((await feeds.refused.run()).outcome), { ...NONE, created: 1 });
    assert.deepEqual(countsOf((await feeds.stopped.run()).outcome), { ...NONE, created: 2 });
    assert.deepEqual(countsOf((await feeds.stopped.add('sku,qty\nA,1\nB,3\n')).outcome), { ...NONE, updated: 1 });
    assert.deepEqual(
      [await shop.rows('refused'), await shop.rows('stopped')],
      [
        ['A,1', 'B,0'],
        ['A,1', 'B,3'],
      ],
    );
  });

  it('load a late file over none of their records', async () => {
    const { outcome } = await feeds.changes.add('sku,qty\nB,2\nC,2\n', 'day_20270102.csv');
    assert.deepEqual([outcome.outdated, await shop.rows('changes')], [1, ['A,1', 'B,3', 'C,2']]);
  });

  it('come back to green with a good file', async () => {
    assert.deepEqual(countsOf((await feeds.held.add('sku,qty\nA,4\n')).outcome), { ...NONE, updated: 1 });
    assert.deepEqual(await shop.kinds('held'), []);
  });
});
