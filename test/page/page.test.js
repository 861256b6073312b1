import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import which from 'which';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { filesIn, firehoseDocument } from '#dist/test/support/firehose-api.js';
import { Stack } from '#dist/test/support/stack.js';
import { until } from '#dist/test/support/wait.js';
import { putFiles } from '../jobs/pull/helpers.js';
import { apply, clientOf, HOSTILE, rows, sftpOf } from '../jobs/status/helpers.js';

const chromiumPath = which.sync('chromium', { nothrow: true });
const SECOND = `sku;price;<b>note</b>\ns0;12345678901234567890;"${HOSTILE}"\n${rows(20).split('\n').slice(2, -2).join(';\n')};\nnew;5;\n`;

describe('the status page, in Chromium', () => {
  let stack, partner, browser, page, client, node, firehose;
  const [requests, complaints] = [[], []];
  const button = (name, within = page) => within.getByRole('button', { name, exact: true });
  const problem = (title) => page.locator('#problems .problem', { hasText: title });
  const signIn = async (token) => {
    await page.getByLabel('Access token').fill(token);
    await page.keyboard.press('Enter');
  };

  before(async function () {
    if (!chromiumPath && process.env.CI !== 'true') {
      console.log('    Skipped: chromium is not on PATH.');
      this.skip();
    }
    const { chromium } = await import('playwright-core');
    assert.ok(chromiumPath, 'CI needs chromium on PATH');
    browser = await chromium.launch({ executablePath: chromiumPath });
    [stack, partner] = await Promise.all([Stack.start({ env: { QUAYSIDE_SWEEP_EVERY: '1y' } }), startFaultServer()]);
    const feed = { key: ['sku'], columns: { price: { type: 'number' } } };
    const sources = {
      broken: { sftp: sftpOf(partner, { directory: `/${HOSTILE}` }) },
      shop: { sftp: sftpOf(partner, { directory: '/in' }), schedule: { cron: '0 6 1 1 *' }, feed },
    };
    [node, page] = await Promise.all([stack.serve('up'), browser.newPage(), apply(stack, sources)]);
    client = clientOf(stack, node);
    for (const content of [rows(20).replace('price', 'price;<b>note</b>').replaceAll(';1\n', ';1;\n'), SECOND]) {
      putFiles(partner.folder, { 'in/p.csv': content });
      await client.run('shop', { waitMs: 60_000 });
    }
    await client.run('broken', { waitMs: 60_000 });
    page.on('request', (request) => requests.push(request.url()));
    page.on('pageerror', (error) => complaints.push(error.message));
    page.on('console', (line) => /Content Security Policy|Trusted/.test(line.text()) && complaints.push(line.text()));
    page.on('dialog', (dialog) => (dialog.type() === 'alert' && complaints.push('an alert'), dialog.accept()));
  });
  after(() => Promise.all([browser?.close(), stack?.stop(), partner?.stop()]));

  it('shows nothing without the token', async () => {
    await page.goto(node.url);
    await signIn('wrong');
    await page.getByText('That token is wrong, or has been revoked.').waitFor();
    assert.doesNotMatch(await page.content(), /broken/);
    await signIn(stack.env.QUAYSIDE_TOKEN);
    await page.getByText('1 of 2 sources needs attention').waitFor();
  });

  it('shows the cause of a failure as text, links to its run, and runs it again', async () => {
    assert.ok((await problem('Run failed').textContent()).includes('<img src=x onerror=alert(1)>'));
    const { run_id } = (await client.status()).sources[0].last_run;
    const link = await problem('Run failed').getByRole('link').getAttribute('href');
    assert.equal(link, `${stack.env.TEMPORAL_UI_URL}/namespaces/default/workflows/pull%2Fbroken/${run_id}/history`);
    putFiles(partner.folder, { [`${HOSTILE}/<u>.txt`]: 'x' });
    await button('Run again').click();
    await page.getByText('2 sources, no problems').waitFor();
    await button('broken').click();
    await button('<u>.txt').waitFor();
    await button('Close').click();
  });

  it("charts a feed's versions, shows changed records side by side, and downloads", async () => {
    assert.match(
      await page.locator('#feeds .chart > *').last().getAttribute('title'),
      /1 created, 1 updated, 1 deleted/,
    );
    await button('Changes').click();
    await page.locator('.pair').waitFor();
    assert.deepEqual(await page.locator('.pair td').allTextContents(), [
      'sku',
      's0',
      's0',
      'price',
      '1',
      '12345678901234567890',
      '<b>note</b>',
      '',
      HOSTILE,
    ]);
    assert.equal(await page.locator('dialog :is(img, b, u)').count(), 0);
    const [download] = await Promise.all([
      page.waitForEvent('download'),
      button('Download', page.locator('tr', { hasText: 'p.csv' }))
        .first()
        .click(),
    ]);
    assert.deepEqual([download.suggestedFilename(), readFileSync(await download.path(), 'utf8')], ['p.csv', SECOND]);
    await page.locator('dialog .chart button').first().click();
    await page.getByText('Created: 20').waitFor();
    await button('Close').click();
  });

  it('loads a held version, retries a parked firehose and resends its file', async () => {
    putFiles(partner.folder, { 'in/p.csv': rows(1) });
    firehose = (await client.firehoses.create({ name: HOSTILE, ...firehoseDocument(partner, { path: 'out/o.csv' }) }))
      .id;
    await Promise.all([client.run('shop', { waitMs: 60_000 }), client.send(firehose, { n: 1 })]);
    const { password } = partner;
    partner.password = 'changed';
    assert.equal((await client.firehoses.flush(firehose)).state, 'parked');
    partner.password = password;
    await page.reload();
    await button('Load anyway', problem('Load is held')).click();
    await button('Retry', problem('Firehose is parked')).click();
    await page.locator('#feeds').getByText('1 record', { exact: true }).waitFor();
    await button('Files', page.locator('#firehoses')).click();
    await button('Resend').click();
    const delivered = () =>
      Object.entries(filesIn(join(partner.folder, 'out'))).filter(([name]) => !name.startsWith('.'));
    await until('the file is there twice', async () => (await client.firehoses.status(firehose)).totals.files === 2);
    assert.deepEqual(
      delivered().map(([, content]) => content),
      ['n\n1\n', 'n\n1\n'],
    );
    await button('Close').click();
  });

  it('hides what a token may not do', async () => {
    for (const [role, count] of Object.entries({ read: 0, operate: 1 })) {
      await button('Sign out').click();
      await signIn((await client.tokens.create({ role })).token);
      await button('Files', page.locator('#firehoses')).click();
      await page.locator('dialog table').waitFor();
      const counts = [await page.getByText('Pause', { exact: true }).count(), await button('Resend').count()];
      assert.deepEqual(counts, [count, 2 * count], role);
      await button('Close').click();
    }
  });

  it('says so when what it shows is out of date', async () => {
    await node.stop('SIGKILL');
    await page.getByText('The status cannot be read').waitFor();
  });

  it('has asked its own origin alone, with the token in no URL, and refuses markup', async () => {
    assert.deepEqual(complaints, []);
    assert.deepEqual(
      requests.filter((url) => !url.startsWith(node.url) || url.includes(stack.env.QUAYSIDE_TOKEN)),
      [],
    );
    await assert.rejects(page.evaluate('document.body.innerHTML = "<b>"'), /TrustedHTML/);
  });
});
