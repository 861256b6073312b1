import assert from 'node:assert/strict';
import { TestFeed } from '#dist/test/support/feeds.js';

const TEXT = 'Stainless steel, with a lid. '.repeat(40);
const COLUMNS = Array.from({ length: 60 }, (_, n) => (n === 3 ? 'sku' : `c${n + 1}`));

const record = (sku, fields) => ({ ...Object.fromEntries(COLUMNS.map((name) => [name, 'same'])), sku, ...fields });

export default function records(site) {
  let page, at;
  const cellsOf = (field) =>
    page.locator('.updates tr', { has: page.getByRole('rowheader', { name: field, exact: true }) }).locator('td');

  before(async () => {
    page = site.page;
    const feed = await TestFeed.declare(site.stack, 'wide', { key: ['sku'] });
    const before = { c5: TEXT, c6: 'Milan', c7: 'ab', c8: null, c9: 1, c10: null, c11: 'caf\u00e9', c60: 'old' };
    const long = `${TEXT.slice(0, 700)}#${TEXT.slice(700)}`;
    const after = {
      c5: long,
      c6: 'Milan ',
      c7: 'a\u200bb',
      c8: '',
      c9: '1',
      c10: undefined,
      c11: 'cafe\u0301',
      c60: 'new',
    };
    await feed.add(JSON.stringify([record('A-1', before)]), 'wide.json');
    const created = [record('B-2', { c1: 1, c60: 'last' }), record('C-3', { c1: '1', c2: TEXT })];
    ({ at } = (await feed.add(JSON.stringify([record('A-1', after), ...created]), 'wide.json')).outcome);
  });

  it('shows the key of an update, and makes each kind of difference visible', async () => {
    await site.open(`#/version?feed=wide&at=${at}&kind=updated`);
    assert.deepEqual(await page.locator('.updates .key .value').first().textContent(), 'A-1');
    for (const [field, texts] of Object.entries({
      c6: ['Milan', 'Milan␣'],
      c7: ['ab', 'aU+200Bb'],
      c8: ['null', 'empty'],
      c9: ['1number', '"1"text'],
      c10: ['null', 'missing'],
      c11: ['caf\u00e9accents stored with their letters', 'cafe\u0301accents stored apart from their letters'],
      c60: ['old', 'new'],
    }))
      assert.deepEqual(await cellsOf(field).allTextContents(), texts, field);
    await site.fits('updates');
  });

  it('marks a change at character 700, and keeps what was opened through a refresh', async () => {
    const cell = cellsOf('c5').last();
    assert.match((await cell.locator('mark').allTextContents()).join(''), /^.{0,10}#.{0,10}$/);
    assert.ok((await cell.locator('.value').textContent()).length < 100);
    await site.button('Show 52 other fields').click();
    await site.button('Show all 1,161 characters').press('Enter');
    const shown = await page.locator('#updated').textContent();
    await page.locator('#updated', { hasNotText: shown }).waitFor();
    assert.deepEqual(
      {
        length: (await cell.locator('.value').textContent()).length,
        rows: await page.locator('.updates th[scope=row]').count(),
        focus: await page.evaluate(() => document.activeElement.textContent),
      },
      { length: 1_161, rows: 60, focus: 'Show less' },
    );
  });

  it('drops none of 60 columns, and keeps the key in view', async () => {
    await page.goto(`${site.node.url}/#/version?feed=wide&at=${at}&kind=created`);
    const table = page.locator('.records');
    await table.waitFor();
    const titles = await table.locator('thead th').allTextContents();
    assert.deepEqual(
      titles.filter((title) => COLUMNS.includes(title)),
      ['sku', ...COLUMNS.filter((name) => name !== 'sku')],
    );
    assert.equal(await table.getByText('"1"').count(), 1);
    await table.getByText('last', { exact: true }).scrollIntoViewIfNeeded();
    const [frame, key] = [await table.boundingBox(), await table.getByRole('rowheader').first().boundingBox()];
    assert.ok(Math.abs(key.x - frame.x) < 2 && (await table.evaluate((one) => one.scrollLeft)) > 1_000);
    await site.fits('records');
  });
}
