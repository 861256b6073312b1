import assert from 'node:assert/strict';
import { hash } from 'node:crypto';
import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { declareFirehose } from '#dist/jobs/firehose/configure.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { filesIn, FirehoseApi } from '#dist/test/support/firehose-api.js';

const MARKUP = '<script>alert(1)</script>';

export default function firehose(site) {
  const { button, link } = site;
  let page, api, partner;
  /** In place of the page's own wait, which a slow machine could outlast. */
  let wait = '100s';
  const rows = () => page.getByRole('table', { name: 'Files', exact: true }).locator('tbody tr');
  const row = (text) => rows().filter({ hasText: text });
  const alert = (text) => page.locator('#notice').getByRole('alert').filter({ hasText: text });
  const sendFile = (id, name, body = name) => api.send(id, body, { 'content-type': 'text/html', 'file-path': name });
  const declare = (name, { file, sftp, ...more } = {}) =>
    declareFirehose(site.stack.services, {
      name,
      declaration: { sftp: { ...partner.connection, ...sftp }, file: { path: `${name}/rows.csv`, ...file }, ...more },
    });

  before(async () => {
    page = site.page;
    api = new FirehoseApi(site.node.url, site.stack.env.QUAYSIDE_TOKEN);
    partner = await startFaultServer();
    await page.route(/\?wait=/, (route) =>
      route.continue({
        url: route
          .request()
          .url()
          .replace(/wait=.*/, `wait=${wait}`),
      }),
    );
  });
  after(() => partner.stop());

  it('finds, opens and downloads any of 60 files, and offers a reader nothing else', async () => {
    await declare('invoices');
    await sendFile('invoices', 'in/first.html', MARKUP);
    await Promise.all(Array.from({ length: 59 }, (_, n) => sendFile('invoices', `in/invoice-${n}.txt`)));
    assert.equal((await api.flush('invoices')).state, 'delivered');
    await api.send('invoices', { n: 1 });
    await site.open('#/firehose?id=invoices', 'read');
    const seen = new Set();
    for (const first of ['60', '35', '10']) {
      await rows().first().getByRole('cell', { name: first, exact: true }).waitFor();
      for (const name of await rows().getByRole('link').allTextContents()) seen.add(name);
      if (first !== '10') await button('Older').click();
    }
    assert.equal(seen.size, 60);
    assert.equal(await page.getByRole('button', { name: /Resend|Flush|Dismiss|Retry/ }).count(), 0);

    await page.getByLabel('Search files').fill('FIRST');
    await row('invoice-').first().waitFor({ state: 'detached' });
    await link('in/first.html').click();
    assert.equal(await page.getByLabel('Content of the file').textContent(), MARKUP);
    await page.getByText(hash('sha256', MARKUP)).waitFor();
    await site.fits('sent-file');
    const { name, path } = await site.download(button('Download'));
    assert.deepEqual([name, readFileSync(path, 'utf8')], ['first.html', MARKUP]);
  });

  it('shows a Flush that leaves a file unconfirmed as a failure, and dismisses the file', async () => {
    await declare('orders', { file: { gzip: true } });
    partner.faults.loseRenameReply = 1;
    partner.faults.after = ({ type, to }) => type === 'rename' && rmSync(join(partner.folder, to), { force: true });
    await api.send('orders', { order: 17 });
    await site.open('#/firehose?id=orders');
    await button('Flush').click();
    await alert(/Flush failed.*is unconfirmed/).waitFor();
    await row('Unconfirmed').waitFor();
    partner.faults = {};
    await site.fits('firehose-unconfirmed');
    await link('Show 1 unconfirmed file').click();
    await button('Dismiss', row('Unconfirmed')).click();
    await page.getByText('No file matches.').waitFor();
    await page.getByLabel('State').selectOption('Dismissed');
    await row('Dismissed').getByRole('link').click();
    assert.equal(await page.getByLabel('Content of the file').textContent(), 'order\n17\n');
  });

  it('makes one copy of two resends in an outage, tells its name first, and shows why it waits', async () => {
    await partner.stop();
    await site.open('#/firehose?id=invoices&q=first', 'operate');
    const [question] = await Promise.all([page.waitForEvent('dialog'), button('Resend').click()]);
    assert.match(question.message(), /arrive as in\/first.html\n+If that name .* as in\/first-resent.html$/);
    assert.match(await row('Waiting').textContent(), /Copy of file 1, resent by .* \(token\).*not final/);
    await button('Resend').click();
    await page.getByText('is waiting already, as file 61. No second copy was made.').waitFor();
    await site
      .problem(/NetworkError.*Attempt \d+.*Next try/)
      .first()
      .waitFor();
    assert.equal(await rows().count(), 2);
    wait = '1ms';
    await button('Flush').click();
    await alert(/^The flush is not done yet.*Attempt \d+ failed.*NetworkError/).waitFor();
    wait = '100s';
    await site.fits('firehose-outage');

    await partner.start();
    await site.client.firehoses.retry('invoices');
    await row('in/first-resent.html').filter({ hasText: 'Delivered' }).waitFor();
    const copies = Object.keys(filesIn(partner.folder)).filter((path) => path.includes('first'));
    assert.deepEqual(new Set(copies), new Set(['in/first.html', 'in/first-resent.html']));
  });

  it('shows a Flush that parks as a failure, with its cause', async () => {
    await declare('returns', { sftp: { password: 'not-the-password' } });
    await api.send('returns', { n: 1 });
    await site.open('#/firehose?id=returns', 'operate');
    await button('Flush').click();
    await alert(/Flush failed. The firehose is parked.*AuthenticationFailed/).waitFor();
    await site.problem('Firehose is parked').waitFor();
    assert.match(await row('Waiting').textContent(), /The name is not final/);
    await site.fits('firehose-parked');
  });

  it('runs a query, lists the run, and shows a run that fails as a failure', async () => {
    const { url } = await site.postgres();
    const declareQuery = (query) => declare('stock', { input: { sql: { connection_string: url, query } } });
    await declareQuery('SELECT generate_series(1, 3) AS n');
    await site.open('#/firehose?id=stock', 'operate');
    await button('Run now').click();
    await page.getByRole('table', { name: 'Latest runs' }).getByText('Run 1, asked for').waitFor();
    await row('Delivered').getByText('3 rows').waitFor();
    await site.fits('firehose-query');
    await declareQuery('SELECT n FROM no_such_table');
    await button('Run now').click();
    await alert(/Run now failed. Nothing was sent.*no_such_table/).waitFor();
    await site.problem('no_such_table').waitFor();
  });
}
