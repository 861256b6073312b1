import assert from 'node:assert/strict';
import { removeSource } from '#dist/jobs/sources/stored-sources.js';
import { wake } from '#dist/platform/temporal/wake.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { TestFeed } from '#dist/test/support/feeds.js';
import { until } from '#dist/test/support/wait.js';
import { freePort } from '#dist/worker/local/ports.js';
import { countsOf } from '../jobs/feed/helpers.js';
import { rows, sftpOf } from '../jobs/status/helpers.js';

/** No second attempt comes while a test looks at the first. */
const SLOW_RETRY = { attempts: 5, base_delay: '1h', max_delay: '1h' };
const UNREADABLE = 'sku;price\n"s0;1\n';

export default function truthfulStatus(site) {
  const { button, link, problem } = site;
  let stack, page, client, postgres, flaky;
  const feedOf = async (name) => (await client.status()).feeds.find((feed) => feed.name === name);
  const problemsOf = async (name) =>
    (await client.status()).problems.filter(({ subject }) => subject === name).map(({ kind }) => kind);
  const rowOf = (name) => page.locator('#feeds tbody tr', { has: link(name) });
  const into = (table, connection_string = postgres.url) => ({ postgres: { connection_string, table } });
  const pulled = (name, feed) =>
    TestFeed.declare(stack, name, { key: 'sku', ...feed }, { sftp: sftpOf(site.partner, { directory: `/${name}` }) });

  before(async () => {
    ({ stack, page, client } = site);
    [postgres, flaky] = await Promise.all([site.postgres(), startFaultServer()]);
  });
  after(async () => {
    await flaky.stop();
    for (const name of ['flaky', 'unreached']) await removeSource(stack.services.vault, name);
  });

  it('counts the changes of all 40 versions of a day', async () => {
    const feed = await TestFeed.declare(stack, 'receipts', { append: true, load: into('receipts') });
    for (let till = 1; till <= 40; till++) await feed.record(rows(2, till), `till-${till}.csv`);
    await feed.settle();
    assert.deepEqual((await feedOf('receipts')).last_24h, { created: 80, updated: 0, deleted: 0 });
    const { feeds } = await client.status();
    const total = feeds.flatMap(({ last_24h }) => Object.values(last_24h)).reduce((sum, count) => sum + count);
    await site.open();
    await page.getByText(`${total.toLocaleString('en')} records changed in the last 24 h`).waitFor();
  });

  it('gives the cause, attempt and next try of a pull, and keeps the failure when that pull is cancelled', async () => {
    await TestFeed.declare(stack, 'flaky', {}, { sftp: sftpOf(flaky, { directory: '/missing' }), retry: SLOW_RETRY });
    assert.equal((await client.run('flaky', { waitMs: 120_000 })).failure.type, 'DirectoryNotFound');
    flaky.faults.dropConnections = Infinity;
    await site.open('#/source?source=flaky');
    await button('Run again').click();
    await problem(/NetworkError.*Attempt 1 of 5 failed.*Next try in/s).waitFor();
    const printed = await stack.output(['status']);
    assert.match(printed, /^flaky .* retrying after NetworkError/m);
    assert.match(printed, /flaky: the pull failed on attempt 1 of 5\. The next try is at \S+Z\. NetworkError: /);

    await button('Cancel', problem('Run failed')).click();
    await page.getByText('flaky: cancelled').waitFor();
    await button('Run again', problem('DirectoryNotFound')).waitFor();
    const { last_run, failed_run } = (await client.status()).sources.find(({ name }) => name === 'flaky');
    assert.equal(failed_run.failure.type, 'DirectoryNotFound');
    assert.match(last_run.failure.message, /^Cancelled after a failed attempt\. NetworkError/);
  });

  it('gives the cause, attempt and next try of a load whose target is down', async () => {
    const load = into('unreached', `postgres://clerk:unused-password@127.0.0.1:${await freePort()}/shop`);
    const feed = await TestFeed.declare(stack, 'unreached', { key: 'sku', load }, { retry: SLOW_RETRY });
    await feed.record(rows(2));
    await wake(stack.services.temporal, 'feed', 'unreached');
    await site.open();
    await problem(/unreached.*NetworkError.*Attempt 1 of 5 failed.*Next try in/s).waitFor();
    assert.doesNotMatch(await page.locator('.tile', { hasText: 'What changed?' }).textContent(), /no problems/);
  });

  it('opens the version of a stopped load, and retries it without another version', async () => {
    await postgres.query(
      `CREATE ROLE clerk LOGIN PASSWORD '${postgres.password}'; GRANT ALL ON SCHEMA public TO clerk`,
    );
    await pulled('stopped', { load: into('stopped', postgres.url.replace('quayside:', 'clerk:')) });
    await site.pull('stopped', { 'stock.csv': rows(3) });
    await postgres.query('REVOKE INSERT, UPDATE ON stopped FROM clerk');
    assert.equal((await site.pull('stopped', { 'stock.csv': rows(4, 22) })).failure.type, 'LoadRefused');
    const { at, file, stopped, changes, sent } = (await feedOf('stopped')).failing;
    const counts = { created: 1, updated: 3, deleted: 0 };
    assert.deepEqual({ file, stopped, changes, sent }, { file: 'stock.csv', stopped: true, changes: counts, sent: 0 });

    await site.open();
    await rowOf('stopped').getByText('not sent yet').waitFor();
    await link('Details', problem('permission denied')).click();
    await page.locator('.updates', { hasText: '22' }).first().waitFor();
    assert.ok(decodeURIComponent(page.url()).includes(at));
    await site.fits('stopped-load');

    await postgres.query('GRANT INSERT, UPDATE ON stopped TO clerk');
    await button('Retry', problem('permission denied')).click();
    await until('it has loaded', async () => (await feedOf('stopped')).loaded.at === at);
    const last = (await feedOf('stopped')).outcomes.at(-1);
    assert.deepEqual([last.at, countsOf(last), (await client.history('stopped')).length], [at, counts, 2]);
    await problem('permission denied').waitFor({ state: 'detached' });
  });

  it('acts on the version that a card names, and tells what became of a held one', async () => {
    const { page } = site;
    const feed = await TestFeed.declare(stack, 'several', { key: 'sku' });
    const times = [];
    for (const text of [rows(20), UNREADABLE, rows(3), rows(2)])
      times.push((await feed.add(text, `list-${times.length}.csv`)).outcome.at);
    const [, unreadable, earlier, held] = times;

    await site.open('#/feed?feed=several');
    await button('Retry', problem('list-1.csv of')).click();
    await page.getByRole('alert').getByText('A newer file has come since').waitFor();
    assert.equal((await client.history('several')).length, 4);
    assert.ok((await link('Details', problem('list-1.csv of')).getAttribute('href')).includes(unreadable));

    await site.open(`#/version?feed=several&at=${earlier}`);
    await link('Details', problem('list-3.csv of')).waitFor();
    assert.equal(await button('Load anyway').count(), 0);
    await link('Details', problem('list-3.csv of')).click();
    const [question] = await Promise.all([page.waitForEvent('dialog'), button('Load anyway').click()]);
    assert.match(question.message(), /^Load list-3.csv of .* into several\?\n\n.*would delete 18 [^`]*$/);
    await page.getByRole('heading', { name: /This file was taken again at .* Loaded/ }).waitFor();
    assert.ok(decodeURIComponent(page.url()).includes(held));
    await site.fits('held-then-loaded');
    await client.dismiss('several');
  });

  for (const [name, unreadable] of [
    ['resent', 'prices.csv'],
    ['renamed', 'prices-2.csv'],
  ]) {
    it(`loads a held version anyway, after the unreadable ${unreadable}, which stays a problem`, async () => {
      const feed = await TestFeed.declare(stack, name, { key: 'sku', load: into(name) });
      await feed.add(rows(20), 'prices.csv');
      assert.equal((await feed.add(rows(2), 'prices.csv')).outcome.failure.type, 'TooManyDeletions');
      assert.equal((await feed.add(UNREADABLE, unreadable)).outcome.failure.type, 'BadData');
      if (name === 'resent') {
        await site.open(`#/feed?feed=${name}`);
        await button('Load anyway', problem('Load is held')).click();
      } else await client.replay(name, { allowDeletions: true });
      await until('it has loaded', async () => (await feedOf(name)).loaded.records === 2);
      assert.equal((await postgres.query(`SELECT * FROM ${name}`)).length, 2);
      assert.deepEqual(await problemsOf(name), ['load_failed']);

      await client.replay(name);
      assert.equal((await feed.settle()).failure.type, 'BadData', 'a retry reads the unreadable file');
      await client.dismiss(name);
    });
  }
}
