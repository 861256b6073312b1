import assert from 'node:assert/strict';
import { TestFeed } from '#dist/test/support/feeds.js';
import { HOSTILE } from '../jobs/status/helpers.js';

export default function record(site) {
  const { button, link } = site;
  const steps = () => site.page.locator('.life > li');

  before(async () => {
    const postgres = await site.postgres();
    await postgres.query(
      'CREATE TABLE lives (depot text, sku text, name text, price numeric CHECK (price < 100), PRIMARY KEY (depot, sku))',
    );
    const load = { postgres: { connection_string: postgres.url, table: 'lives' } };
    const columns = { price: { type: 'number' } };
    const feed = await TestFeed.declare(site.stack, 'lives', { key: ['depot', 'sku'], columns, load });
    const rows = ['Ricotta 250 g;1.99', `"${HOSTILE}";1.99`, 'Ricotta 250 g;199', 'Ricotta 500 g;3.49'];
    for (const [day, row] of rows.entries())
      await feed.record(`depot;sku;name;price\nForlì;007;${row}\n`, `stock_2027010${day + 1}.csv`);
    await feed.settle();
    await TestFeed.declare(site.stack, 'keyless', {});
  });

  it('finds a record by its key, and shows each change with its difference, file and refusal', async () => {
    const { page } = site;
    await site.open('#/feed?feed=lives', 'read');
    await link('Find a record').click();
    await page.getByLabel('depot').fill('Forlì');
    await page.getByLabel('sku').fill('7');
    await button('Search').click();
    await page.getByText('No record with this key has been loaded.').waitFor();
    await page.getByRole('link', { name: '007' }).click();
    await page.getByText('4 changes, newest first').waitFor();
    assert.equal(await page.getByLabel('sku').inputValue(), '007');

    const texts = await steps().allTextContents();
    assert.match(texts[0], /^Updated.*stock_20270104\.csv.*1\.99.*3\.49/s);
    assert.match(texts[1], /Refused by the target.*lives_price_check/s);
    assert.ok(texts[2].includes('<img src=x'));
    assert.match(texts[3], /^Created/);
    assert.ok((await steps().first().locator('mark').count()) > 0);
    await site.fits('record');

    await page.reload();
    await steps().first().getByRole('link').click();
    await page.waitForURL(/#\/version\?feed=lives&at=/);
  });

  it('says why a feed without a key cannot be searched', async () => {
    await site.open('#/record?feed=keyless', 'read');
    await site.page.getByText(/keyless has no .?key/).waitFor();
  });
}
