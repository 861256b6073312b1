import assert from 'node:assert/strict';
import { Readable } from 'node:stream';
import { firehoseDocument } from '#dist/test/support/firehose-api.js';
import { until } from '#dist/test/support/wait.js';
import { putFiles } from '../jobs/pull/helpers.js';
import { clientOf, rows } from '../jobs/status/helpers.js';

export default function activity(site) {
  const { button, link } = site;
  let page, list, firehose, path;
  const sentences = () => list.locator('li > p').allTextContents();

  before(async () => {
    page = site.page;
    list = page.getByRole('list', { name: 'Activity' });
    await site.declare('diary', { sftp: site.sftp('diary'), feed: { key: ['sku'] } });
    await site.declare('scans', { sftp: site.sftp('scans') });
    await site.pull('scans', Object.fromEntries(Array.from({ length: 55 }, (_, n) => [`${n}.txt`, 'x'])));
    const { token } = await site.client.tokens.create({ role: 'operate', name: 'airflow' });
    const airflow = clientOf(site.stack, site.node, { token });
    putFiles(site.partner.folder, { 'diary/day.csv': rows(3) });
    await airflow.run('diary', { waitMs: 120_000 });
    const document = firehoseDocument(site.partner, { path: 'diary-out/notes.csv' });
    firehose = (await site.client.firehoses.create({ ...document, name: 'notes' })).id;
    await site.client.send(firehose, { n: 1 });
    [{ path }] = (await airflow.firehoses.flush(firehose)).files;
  });

  it('tells what happened and who did it, newest first, and links to the version', async () => {
    await site.open('#/feed?feed=diary&tab=activity', 'read');
    await list.getByText('loaded').waitFor();
    assert.deepEqual((await sentences()).slice(0, 3), [
      'diary loaded day.csv: 3 created. Started by airflow (token).',
      'diary received day.csv (25 B). Started by airflow (token).',
      'airflow (token) started a run of diary.',
    ]);
    await link('day.csv').first().click();
    await page.waitForURL(/#\/version\?feed=diary&at=20/);
  });

  it('names a firehose, filters by person and by day, and stays live', async () => {
    await link('Activity', page.getByRole('banner')).click();
    await list.waitFor();
    await site.fits('activity');
    await page.getByLabel('To what').selectOption('notes');
    await list.getByText('delivered').waitFor();
    assert.deepEqual(await sentences(), [
      `notes delivered ${path} (1 row, 4 B).`,
      'airflow (token) flushed notes.',
      'The administrator created the firehose notes.',
    ]);
    assert.match(await link(path).getAttribute('href'), new RegExp(`^#/firehose\\?id=${firehose}&file=1$`));
    await page.getByLabel('By whom').selectOption('The administrator');
    await list.getByText('created').waitFor();
    await site.client.firehoses.flush(firehose);
    await list.getByText('flushed').waitFor();
    assert.deepEqual(await sentences(), [
      'The administrator flushed notes.',
      'The administrator created the firehose notes.',
    ]);
    await page.getByLabel('Up to').fill('2020-01-01');
    await page.getByText('Nothing matches.').waitFor();
  });

  it("pages back through a source's files with the keyboard", async () => {
    const logged = () => Readable.from(site.client.events({ subject: 'scans/*' })).toArray();
    await until('all are logged', async () => (await logged()).length === 55);
    await page.goto(`${site.node.url}/#/source?source=scans&tab=activity&show=received`);
    await list.waitFor();
    const newest = await sentences();
    await button('Older').press('Enter');
    await page.waitForURL(/before=/);
    await list.waitFor();
    const older = await sentences();
    assert.deepEqual([newest.length, older.length, new Set([...newest, ...older]).size], [50, 5, 55]);
    assert.equal(await page.evaluate(() => document.activeElement.textContent), 'Older');
    await page.goBack();
    await list.locator('li').nth(49).waitFor();
  });
}
