import assert from 'node:assert/strict';
import { firehoseDocument } from '#dist/test/support/firehose-api.js';
import { until } from '#dist/test/support/wait.js';
import { rows } from '../jobs/status/helpers.js';

const LONG_NAME = 'quarterly_reconciliation_'.repeat(8);

export default function using(site) {
  const { button, link } = site;
  let page, filter, firehose;
  const rowOf = (name) => page.locator('tr', { has: link(name) });
  const namesShown = () => page.locator('main td.name > a').allTextContents();
  const hash = () => new URL(page.url()).hash;

  before(async () => {
    page = site.page;
    filter = page.getByLabel('Filter by name or path');
    await site.apply({ clocked: { schedule: { cron: '0 6 1 1 *' }, feed: { key: ['sku'] } } });
    await site.pull('clocked', { [`${LONG_NAME}.csv`]: rows(3) });
    const document = firehoseDocument(site.partner, { path: 'ledgers/inbound/day.csv' });
    firehose = (await site.client.firehoses.create({ ...document, name: LONG_NAME })).id;
  });

  it('refuses a token with odd characters in plain words, and opens a link after signing in', async () => {
    await page.goto(`${site.node.url}/#/source?source=clocked&tab=activity`);
    const token = await site.tokenOf('admin');
    const { token: sender } = await site.client.tokens.create({ firehoses: [firehose] });
    for (const [given, refusal] of [
      [`“${token}”`, 'That is not a token.'],
      [`"${token}"`, 'That token is wrong'],
      [`${token}\u200b`, 'That is not a token.'],
      [sender, 'That token can only send messages.'],
    ]) {
      await site.signIn(given);
      await page.getByRole('alert').getByText(refusal).waitFor();
    }
    await site.signIn(` ${token} `);
    await page.getByRole('list', { name: 'Activity' }).getByText('created the source').waitFor();
  });

  it('filters by what is shown, keeps the text in the address, and goes back', async () => {
    await link('Overview').click();
    for (const [text, names] of [
      ['Ledgers/inbound', [LONG_NAME]],
      [firehose, []],
      ['clocked', ['clocked', 'clocked']],
    ]) {
      await filter.fill(text);
      await page.waitForURL((url) => url.hash === `#/?q=${text}`);
      assert.deepEqual(await namesShown(), names, text);
    }
    await link('clocked', page.locator('#feeds')).click();
    await page.getByRole('heading', { name: 'clocked' }).waitFor();
    await page.goBack();
    assert.equal(await filter.inputValue(), 'clocked');
    await page.goBack();
    await link(LONG_NAME).waitFor();
    assert.deepEqual({ hash: hash(), text: await filter.inputValue() }, { hash: '#/', text: '' });
  });

  it('acts once on a double click, although the label has flipped in between', async () => {
    await filter.fill('clocked');
    await link(LONG_NAME).waitFor({ state: 'detached' });
    const posts = [];
    page.on('request', (request) => request.method() === 'POST' && posts.push(request.url().split('/').at(-1)));
    await button('Pause', rowOf('clocked')).click();
    await button('Resume').and(page.locator('[aria-busy=false]')).hover();
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });
    assert.deepEqual(
      { busy: await button('Resume').getAttribute('aria-busy'), posts },
      { busy: 'false', posts: ['pause'] },
    );
  });

  it('keeps the focus, the scroll position and typed text while the data changes', async () => {
    await page.setViewportSize({ width: 1440, height: 300 });
    await button('Resume').focus();
    const scrolled = await page.evaluate(() => (scrollBy(0, 40), scrollY));
    await page.keyboard.press('Enter');
    await button('Pause').waitFor();
    const now = await page.evaluate(() => ({ focus: document.activeElement.textContent, scrolled: scrollY }));
    assert.ok(scrolled > 0);
    assert.deepEqual({ ...now, text: await filter.inputValue() }, { focus: 'Pause', scrolled, text: 'clocked' });
  });

  it("never shows one address's data under another", async () => {
    await site.open('#/source?source=clocked&tab=activity');
    const list = page.getByRole('list', { name: 'Activity' });
    await list.waitFor();
    const held = [];
    await page.route(/type=file.delivered/, (route) => held.push(route));
    await page.getByLabel('What happened').selectOption('Files delivered');
    assert.equal(await list.count(), 0);
    const aborted = page.waitForEvent('requestfailed', (request) => request.url().includes('file.delivered'));
    await until('the log is asked for', () => held.length === 1);
    await page.getByLabel('What happened').selectOption('Files received');
    await Promise.all([aborted, list.getByText('received').waitFor()]);
  });

  it('fits a phone and a tablet with a name of 200 characters, and labels every control', async () => {
    for (const [name, address, text] of [
      ['long-overview', '#/', LONG_NAME],
      ['long-source', '#/source?source=clocked', `${LONG_NAME}.csv`],
      ['long-feed', '#/feed?feed=clocked', `${LONG_NAME}.csv`],
      ['long-firehose', `#/firehose?id=${firehose}`, LONG_NAME],
      ['long-activity', '#/activity?about=clocked', `${LONG_NAME}.csv`],
    ]) {
      await page.goto(`${site.node.url}/${address}`);
      const shown = page.locator('main :is(a, h1, td)', { hasText: text }).first();
      await shown.waitFor();
      await site.fits(name, async () => assert.ok((await shown.boundingBox()).width > 140, `${name} has room`));
      assert.doesNotMatch(
        await page.locator('body').ariaSnapshot(),
        /- (button|link|searchbox|combobox|textbox)(:|$)/m,
        name,
      );
    }
  });

  it("works under a proxy's prefix", async () => {
    const prefix = `${site.node.url}/tools/quayside/`;
    await page.route(`${prefix}**`, (route) =>
      route.continue({ url: route.request().url().replace('/tools/quayside', '') }),
    );
    await page.goto('about:blank');
    const from = site.requests.length;
    await page.goto(`${prefix}#/feed?feed=clocked`);
    await page.getByRole('table', { name: 'Versions' }).waitFor();
    assert.deepEqual(
      site.requests.slice(from).filter((url) => !url.startsWith(prefix)),
      [],
    );
  });

  it('signs out when its token is revoked', async () => {
    const { id, token } = await site.client.tokens.create({ role: 'read' });
    await button('Sign out').click();
    await site.signIn(token);
    await page.getByRole('table', { name: 'Versions' }).waitFor();
    await site.client.tokens.revoke(id);
    await page.getByText('That token is wrong, or has been revoked.').waitFor();
    assert.doesNotMatch(await page.content(), /reconciliation/);
  });
}
