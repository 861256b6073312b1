import assert from 'node:assert/strict';
import { hash } from 'node:crypto';
import pLimit from 'p-limit';
import { Quayside } from '../../client/index.js';
import { rawKey, resultKey, timestampOf } from '../../domain/layout.js';
import { TestFeed } from '../../test/support/feeds.js';
import { Stack } from '../../test/support/stack.js';
import type { Bench } from '../bench.js';
import { timeLooks, timer } from './looks.js';

const FEED = 'products';
const HOUR_MS = 3_600_000;
/** As many as a feed's status shows. */
const LOADED_VERSIONS = 30;

/** A feed with a version every hour. The older ones are written straight to the bucket, and the last 30 are loaded. */
export async function longHistory(bench: Bench): Promise<void> {
  const count = Math.max(2 * LOADED_VERSIONS, bench.scaled(10_000));
  const stack = await Stack.start();
  try {
    const { store } = stack.services;
    const content = () =>
      `sku;price\n${Array.from({ length: 50 }, (_, n) => `s${n};${bench.integer(1, 3)}\n`).join('')}`;
    const nowMs = Date.now();
    const times = Array.from({ length: count - LOADED_VERSIONS }, (_, age) => timestampOf(nowMs - (age + 1) * HOUR_MS));
    await pLimit(16).map(times, async (at) => {
      const text = `sku;price\ns0;${at}\n`;
      await store.put(rawKey(FEED, at, '.csv'), text, { name: 'file.csv', version: at, sha256: hash('sha256', text) });
      await store.put(resultKey(FEED, at, 'created'), '[]\n');
    });
    const [node, feed] = await Promise.all([stack.serve('up'), TestFeed.declare(stack, FEED, { key: ['sku'] })]);
    for (let version = 0; version < LOADED_VERSIONS; version++) await feed.record(content());
    await feed.run();

    const time = timer(bench, `${count} versions`);
    await timeLooks(time, { stack, url: node.url, feeds: 1 }, (page) =>
      time("a feed's changes and versions on the page", async () => {
        await page.getByRole('link', { name: 'Changes', exact: true }).click();
        await page.locator('.updates').waitFor();
        await page.getByRole('link', { name: 'Versions', exact: true }).click();
        await page.getByRole('table', { name: 'Versions' }).waitFor();
        await page.getByRole('link', { name: 'Overview' }).click();
      }),
    );
    const client = new Quayside({ url: node.url, token: stack.env.QUAYSIDE_TOKEN });
    const middle = times[times.length >> 1];
    await time('100 versions from the middle, over HTTP', async () =>
      assert.equal((await client.history(FEED, { at: middle })).at(-1)?.at, middle),
    );
    await time('quayside history --limit 10', async () =>
      assert.equal((JSON.parse(await stack.output(['history', FEED, '--limit', '10', '--json'])) as []).length, 10),
    );
    await time('quayside get --stage updated', async () =>
      assert.match(await stack.output(['get', FEED, '--stage', 'updated']), /"changed"/),
    );
  } finally {
    await stack.stop();
  }
}
