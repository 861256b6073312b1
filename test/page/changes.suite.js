import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { TestFeed } from '#dist/test/support/feeds.js';

const rows = (count, price) =>
  `name,price,sku\n${Array.from({ length: count }, (_, n) => `Città ${n},${price},s${n}\n`).join('')}`;

export default function (site) {
  let feed, first, second;
  const keyShown = (sku) => site.page.locator('th.key').getByText(sku, { exact: true }).waitFor();
  const search = (text) => site.page.getByLabel('Search the changes').fill(text);

  before(async () => {
    feed = await TestFeed.declare(site.stack, 'prices', { key: 'sku' });
    first = await feed.record(rows(500, 1));
    second = await feed.record(`${rows(500, 2)}Forlì,3,new\nshort\n`);
    await feed.settle();
  });

  it('pages through 500 updates, and finds any of them', async () => {
    const { page, button, link } = site;
    await site.open(`#/version?feed=prices&at=${second}`, 'read');
    await keyShown('s49');
    await button('Next').click();
    await keyShown('s50');
    await button('Last').click();
    await page.getByText('451–500 of 500').waitFor();
    await page.reload();
    await keyShown('s499');
    assert.equal(await page.locator('.updates tbody').count(), 50);

    await search('CITTÀ 33');
    await link('Updated 11 of 500').waitFor();
    await keyShown('s339');
    await site.fits('changes');
    await search('forlì');
    await keyShown('new');
    await search('');
    await link('Errors 1').click();
    await page.getByRole('cell', { name: '503', exact: true }).waitFor();
    await site.fits('changes-errors');
  });

  it('shows every record of a page whose records are huge', async () => {
    const huge = await TestFeed.declare(site.stack, 'huge', { key: 'sku' });
    const { outcome } = await huge.add(`sku,text\nh1,${'x'.repeat(600_000)}\nh2,y\n`);
    await site.open(`#/version?feed=huge&at=${outcome.at}`, 'read');
    await keyShown('h1');
    await site.page.getByRole('button', { name: 'Show more of this page' }).click();
    await keyShown('h2');
  });

  it('shows what a held version would delete, before it is accepted', async () => {
    const { page, button, link } = site;
    const { outcome } = await feed.add(rows(100, 2));
    assert.equal(outcome.failure.type, 'TooManyDeletions');
    await site.open(`#/version?feed=prices&at=${outcome.at}`);
    await link('Deleted 401').waitFor();
    await keyShown('s100');
    await site.fits('changes-held');
    const { path } = await site.download(button('Download all'));
    const { deleted } = JSON.parse(readFileSync(path, 'utf8'));
    await button('Load anyway').click();
    await page.locator('#problems .problem').waitFor({ state: 'detached' });
    assert.deepEqual((await feed.run()).deleted, deleted);
  });

  it('compares any two versions', async () => {
    const { page, link } = site;
    await site.open('#/diff?feed=prices', 'read');
    await page.getByLabel('From', { exact: true }).selectOption(first);
    await link('Deleted 400').waitFor();
    await page.getByLabel('To', { exact: true }).selectOption(second);
    await link('Created 1').waitFor();
    await search('s499');
    await link('Updated 1 of 500').waitFor();
    await site.fits('changes-compare');
  });
}
