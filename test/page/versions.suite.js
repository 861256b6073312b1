import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { rawKey, timestampOf } from '#dist/domain/layout.js';
import { NO_COUNTS } from '#dist/domain/outcome.js';
import { FeedJournal } from '#dist/jobs/feed/feed-journal.js';
import { followFeed } from '#dist/jobs/feed/follow.js';
import { TestFeed } from '#dist/test/support/feeds.js';
import { TestSource } from '../jobs/pull/helpers.js';
import { sftpOf } from '../jobs/status/helpers.js';

const UNREADABLE = 'sku,qty\n"A,1\n';
const saleName = (number) => `sales_${String(number).padStart(2, '0')}.csv`;

export default function (site) {
  const { button, link } = site;
  const rowsOf = (name) => site.page.getByRole('table', { name, exact: true }).locator('tbody tr');
  async function downloaded(from) {
    const { name, path } = await site.download(from);
    return { name, text: readFileSync(path, 'utf8') };
  }

  /** Versions of earlier days, as release 0.1.0 stored them. */
  async function storeOld(feed, count) {
    for (let day = 1; day <= count; day++) {
      const key = rawKey(feed, timestampOf(Date.UTC(2026, 0, day, 6)), '.csv');
      await site.stack.services.store.put(key, `day ${day}`, { name: `old_${day}.csv`, sha256: 'f'.repeat(64) });
    }
  }

  it('offers no records of an unreadable version that the status no longer lists', async () => {
    const { page, stack } = site;
    const feed = await TestFeed.declare(stack, 'aged', { key: 'sku' });
    await feed.record('sku,qty\nA,1\n', 'good.csv');
    const at = await feed.record(UNREADABLE, 'bad.csv');
    await feed.add('sku,qty\nA,2\nB,1\n', 'better.csv');
    const journal = new FeedJournal(stack.services.store, 'aged');
    const { outcomes } = await journal.refresh();
    const followers = Array.from({ length: 30 }, (_, second) => ({
      ...outcomes.at(-1),
      ...NO_COUNTS,
      kind: 'retry',
      at: timestampOf(second * 1_000),
    }));
    await journal.append(() => ({ type: 'finished', outcome: followers[0], followers: followers.slice(1) }));
    assert.ok(journal.state.outcomes.every((outcome) => outcome.at !== at));

    await site.open('#/feed?feed=aged', 'read');
    await rowsOf('Versions').filter({ hasText: 'bad.csv' }).filter({ hasText: 'Unreadable' }).getByRole('link').click();
    assert.deepEqual(await downloaded(button('Download the file')), { name: 'bad.csv', text: UNREADABLE });
    assert.equal(await button('Download all records').count(), 0);
    await site.fits('unreadable-version');

    await site.open('#/version?feed=aged&at=2099-01-01T00:00:00Z', 'read');
    await page.getByText('No received file has this time').waitFor();
    assert.equal(await page.getByRole('button', { name: /Download/ }).count(), 0);
  });

  it('lists all 40 files of one pull and those of earlier days, marks a replay, and finds and downloads each', async () => {
    const { page, stack, client, partner } = site;
    const sftp = sftpOf(partner, { directory: '/tills' });
    await new TestSource(stack, 'tills').configure({ sftp, feeds: { sales: { match: '*.csv', append: true } } });
    await storeOld('tills/sales', 15);
    const files = Array.from({ length: 40 }, (_, number) => [saleName(number), `item\n${number}\n`]);
    assert.equal((await site.pull('tills', Object.fromEntries(files))).pulled.versions, 40);
    await client.replay('tills/sales');
    await followFeed(stack.services, 'tills/sales', () => true);

    await site.open('#/source?source=tills', 'read');
    await rowsOf('Files').nth(49).waitFor();
    const [replay, ...pulled] = (await rowsOf('Files').allInnerTexts()).slice(0, 41);
    assert.match(replay, /sales_39.csv.*Replay.*by the administrator/s);
    assert.deepEqual(
      pulled.map((row) => /^(\S+).*Pulled by the administrator/s.exec(row.trim())?.[1]),
      files.map(([name]) => name).toReversed(),
    );
    await site.fits('received-files');
    await button('Older').click();
    await link('old_1.csv').waitFor();
    assert.equal(await rowsOf('Files').count(), 6);

    await page.getByLabel('Find a file by name').fill('SALES_07');
    await rowsOf('Files').nth(1).waitFor({ state: 'detached' });
    const found = rowsOf('Files').filter({ hasText: saleName(7) });
    assert.deepEqual(await downloaded(button('Download', found)), { name: saleName(7), text: 'item\n7\n' });
    await link('tills/sales', found).click();
    await rowsOf('Versions').first().waitFor();
    assert.equal(await button('Show what would go').count(), 0);
    await site.fits('versions');
    for (const name of [saleName(10), 'old_1.csv']) {
      await button('Older').click();
      await rowsOf('Versions').filter({ hasText: name }).waitFor();
    }
  });

  it('shows what forget would remove and keep, and then removes it', async () => {
    const { page, client } = site;
    await storeOld('aged/notes.csv', 4);
    await site.open('#/feed?feed=aged/notes.csv');
    await page.getByLabel('Versions from before').fill('2026-02-01');
    await button('Show what would go').click();
    await rowsOf('Old versions')
      .filter({ hasText: /old_4.csv.*Kept. It is the newest/ })
      .waitFor();
    assert.equal((await client.history('aged/notes.csv')).length, 4);
    await site.fits('forget');
    await button('Forget 3 versions').click();
    await page.getByText('Removed 3 versions').waitFor();
    await rowsOf('Versions').nth(1).waitFor({ state: 'detached' });
  });
}
