import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { filesIn, firehoseDocument } from '#dist/test/support/firehose-api.js';
import { until } from '#dist/test/support/wait.js';
import { putFiles } from '../jobs/pull/helpers.js';
import { HOSTILE, rows, sftpOf } from '../jobs/status/helpers.js';

const FIRST = rows(20).replace('price', 'price;<b>note</b>').replaceAll(';1\n', ';1;\n');
const SECOND = `sku;price;<b>note</b>\ns0;12345678901234567890;"${HOSTILE}"\n${rows(20).split('\n').slice(2, -2).join(';\n')};\nnew;5;\n`;

export default function basics(site) {
  const { button, link, problem } = site;
  let stack, partner, page, client, firehose;

  before(async () => {
    ({ stack, partner, page, client } = site);
    await site.apply({
      broken: { sftp: sftpOf(partner, { directory: `/${HOSTILE}` }) },
      shop: { schedule: { cron: '0 6 1 1 *' }, feed: { key: ['sku'], columns: { price: { type: 'number' } } } },
    });
    for (const content of [FIRST, SECOND]) await site.pull('shop', { 'p.csv': content });
    await site.pull('broken');
  });

  it('shows nothing without the token', async () => {
    await page.goto(site.node.url);
    await site.signIn('wrong');
    await page.getByText('That token is wrong, or has been revoked.').waitFor();
    assert.doesNotMatch(await page.content(), /broken/);
    await site.signIn(stack.env.QUAYSIDE_TOKEN);
    await page.getByText('1 of 2 sources needs attention').waitFor();
    await site.fits('overview');
  });

  it('shows the cause of a failure as text, links to its run, and runs it again', async () => {
    assert.ok((await problem('Run failed').textContent()).includes('<img src=x onerror=alert(1)>'));
    const { run_id } = (await client.status()).sources[0].last_run;
    const url = await problem('Run failed').getByRole('link', { name: 'Temporal' }).getAttribute('href');
    assert.equal(url, `${stack.env.TEMPORAL_UI_URL}/namespaces/default/workflows/pull%2Fbroken/${run_id}/history`);
    putFiles(partner.folder, { [`${HOSTILE}/<u>.txt`]: 'x' });
    await button('Run again').click();
    await page.getByText('2 sources, no problems').waitFor();
    await link('broken').click();
    await page.getByText('<u>.txt', { exact: true }).waitFor();
    await page.goBack();
  });

  it("charts a feed's versions, shows changed records side by side, and downloads", async () => {
    assert.match(
      await page.locator('#feeds .chart > *').last().getAttribute('title'),
      /1 created, 1 updated, 1 deleted/,
    );
    await link('Changes').click();
    await page.locator('.updates').waitFor();
    assert.deepEqual(await page.locator('.updates :is(.value, .absent)').allTextContents(), [
      's0',
      'price',
      '1',
      '12345678901234567890',
      '<b>note</b>',
      'empty',
      HOSTILE.replace('\u001b', 'U+001B'),
    ]);
    assert.equal(await page.locator('main :is(img, b, u)').count(), 0);
    await site.fits('version');
    await page.locator('.chart a').first().click();
    await page
      .getByText(/Created:? 20/)
      .first()
      .waitFor();
    await link('Versions').click();
    const { name, path } = await site.download(button('Download', page.locator('tr', { hasText: 'p.csv' })).first());
    assert.deepEqual([name, readFileSync(path, 'utf8')], ['p.csv', SECOND]);
  });

  it('loads a held version, retries a parked firehose and resends its file', async () => {
    firehose = (await client.firehoses.create({ name: HOSTILE, ...firehoseDocument(partner, { path: 'out/o.csv' }) }))
      .id;
    await Promise.all([site.pull('shop', { 'p.csv': rows(1) }), client.send(firehose, { n: 1 })]);
    const { password } = partner;
    partner.password = 'changed';
    assert.equal((await client.firehoses.flush(firehose)).state, 'parked');
    partner.password = password;
    await site.open();
    await site.fits('problems');
    await button('Load anyway', problem('Load is held')).click();
    await button('Retry', problem('Firehose is parked')).click();
    await page.locator('#feeds').getByText('1 record loaded', { exact: true }).waitFor();
    await link('Files', page.locator('#firehoses')).click();
    await button('Resend').click();
    const delivered = () =>
      Object.entries(filesIn(join(partner.folder, 'out'))).filter(([name]) => !name.startsWith('.'));
    await until('the file is there twice', async () => (await client.firehoses.status(firehose)).totals.files === 2);
    assert.deepEqual(
      delivered().map(([, content]) => content),
      ['n\n1\n', 'n\n1\n'],
    );
  });

  it('hides what a token may not do', async () => {
    for (const [role, count] of Object.entries({ read: 0, operate: 1 })) {
      await site.open('', role);
      const pause = await button('Pause').count();
      await link('Files', page.locator('#firehoses')).click();
      await page.getByRole('table', { name: 'Files', exact: true }).waitFor();
      assert.deepEqual({ pause, resend: await button('Resend').count() }, { pause: count, resend: 2 * count }, role);
    }
  });
}
