import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { stringify } from 'yaml';
import { FeedJournal } from '#dist/jobs/feed/feed-journal.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { TestFeed } from '#dist/test/support/feeds.js';
import { FirehoseApi } from '#dist/test/support/firehose-api.js';
import { Postgres } from '#dist/test/support/postgres.js';
import { scratchFolder } from '#dist/test/support/scratch.js';
import { Stack } from '#dist/test/support/stack.js';
import { until } from '#dist/test/support/wait.js';
import { freePort } from '#dist/worker/local/ports.js';
import { putFiles } from '../jobs/pull/helpers.js';

describe('commands that work with the settings', () => {
  let stack, postgres, partner, web, webUrl, api;
  const requests = [];
  const write = (sources) => putFiles(stack.folder, { 'quayside.yaml': stringify({ sources }) });
  const storedNames = () => stack.services.vault.names('sources/');
  const sftp = (settings) => ({ ...partner.connection, directory: '/', ...settings });
  const into = (table, more) => ({
    key: 'sku',
    load: { postgres: { connection_string: postgres.url, table, ...more } },
  });
  const unreachable = async () => ({
    connection: { host: '127.0.0.1', port: await freePort(), username: 'u', password: 'a password' },
  });

  function apply(sources, ...flags) {
    write(sources);
    return stack.run(['apply', ...flags]);
  }

  /** Leaves exactly these stored. */
  async function store(sources) {
    write(sources);
    await stack.output(['apply', '--prune']);
  }

  before(async () => {
    [stack, postgres, partner] = await Promise.all([
      Stack.start({ env: { QUAYSIDE_SWEEP_EVERY: '1d', QUAYSIDE_DELIVERY_DELAY: '1s' } }),
      Postgres.start(),
      startFaultServer(),
    ]);
    web = createServer((request, response) => {
      requests.push(`${request.method} ${request.url}`);
      response.setHeader('content-type', 'text/csv').end('sku\nA1\n');
    });
    await once(web.listen(0, '127.0.0.1'), 'listening');
    webUrl = `http://127.0.0.1:${web.address().port}`;
    api = new FirehoseApi((await stack.serve('api')).url, stack.env.QUAYSIDE_TOKEN);
  });
  after(() => Promise.all([stack.stop(), postgres.stop(), partner.stop(), once(web.close(), 'close')]));

  describe('apply', () => {
    it('refuses two feeds that load one table, stores nothing, and shows no connection string', async () => {
      const sources = { a: { feed: into('products') }, b: { feed: into('public.Products') }, c: { feed: {} } };
      for (const flags of [['--dry-run'], []]) {
        const { status, stderr } = await apply(sources, ...flags);
        assert.match(stderr, /^BadConfiguration: a and b load the same table, products, .*shared: true/);
        assert.doesNotMatch(stderr, new RegExp(`postgres:|${postgres.password}`));
        assert.deepEqual({ status, stored: await storedNames() }, { status: 2, stored: [] });
      }
      await store({ a: { feed: into('products', { shared: true }) }, b: { feed: into('products', { shared: true }) } });
    });

    it('counts a stored source, unless it is replaced or pruned', async () => {
      await store({ a: { feed: into('products') } });
      const b = { feed: into('products') };
      assert.match((await apply({ b })).stderr, /b and a \(stored, and not in this file\) load the same table/);
      assert.equal((await apply({ a: { feed: into('prices') }, b }, '--dry-run')).status, 0);
      assert.equal((await apply({ b }, '--prune')).status, 0);
      assert.deepEqual(await storedNames(), ['sources/b']);
    });

    it('refuses a firehose that does not exist, or no longer does', async () => {
      const id = await api.create(partner);
      await store({ a: { feed: { load: { firehose: id } } } });
      await api.call('DELETE', `/v1/configs/${id}`);
      for (const firehose of ['orders', id]) {
        const { status, stderr } = await apply({ b: { feed: { load: { firehose } } } });
        assert.match(stderr, new RegExp(`b: load.firehose: there is no firehose with the id "${firehose}"`));
        assert.deepEqual({ status, stored: await storedNames() }, { status: 2, stored: ['sources/a'] });
      }
    });
  });

  describe('check', () => {
    const check = async (name) => {
      const { status, stdout, stderr } = await stack.run(['check', name, '--json']);
      return { status, stderr, ...JSON.parse(stdout || '{}') };
    };

    it('names the files that no feed matches, and the feeds that no file matches', async () => {
      putFiles(partner.folder, { 'stock.csv': 'sku\nA1\n', 'PRICES.txt': '', 'notes.tmp': '', '.hidden': '' });
      const place = sftp({ exclude: '*.tmp' });
      await store({
        many: { sftp: place, feeds: { stock: { match: 'stock*' }, prices: { match: 'prices.csv' } } },
        one: { sftp: place, feed: { match: 'stock*' } },
        plain: { sftp: place },
      });
      const text = await stack.output(['check', 'many']);
      assert.match(text, /^Files that no feed matches: PRICES\.txt\nFeeds that no file matches: many\/prices$/m);
      for (const [name, files] of Object.entries({ one: ['PRICES.txt'], plain: [] })) {
        const { status, unmatched_files, unmatched_feeds } = await check(name);
        assert.deepEqual(
          { status, unmatched_files, unmatched_feeds },
          { status: 0, unmatched_files: files, unmatched_feeds: [] },
        );
      }
    });

    it('names the subfolders that it does not read, and the done-file that a file waits for', async () => {
      const folder = scratchFolder();
      putFiles(folder, { 'new/a.csv': '', 'archive/b.csv': '', '.hidden/c.csv': '' });
      await store({
        top: { folder: { directory: folder, after: { move: 'archive' } } },
        marked: { folder: { directory: `${folder}/new`, ready: { done_file: '{stem}.ok' } } },
      });
      const [top, marked] = await Promise.all(['top', 'marked'].map((name) => stack.output(['check', name])));
      assert.match(top, /^Subfolders that need `recursive: true`: new$/m);
      assert.match(marked, /^a\.csv .* wait for a\.ok$/m);
    });

    it('tries every kind of target for a source that is fed by ingest, and changes none', async () => {
      await postgres.query('CREATE TABLE items (sku text PRIMARY KEY, price numeric)');
      const feeds = {
        old: { ...into('items'), columns: { Price: { type: 'number' } } },
        new: into('later'),
        web: { load: { http: { create: `POST ${webUrl}/items` } } },
        out: { load: { firehose: await api.create(partner) } },
      };
      await store({ a: { feeds } });
      const { status, targets } = await check('a');
      assert.deepEqual(Object.fromEntries(targets.map(({ feed, result }) => [feed, result])), {
        'a/old': 'exists, and is empty',
        'a/new': 'does not exist; the first load will create it',
        'a/web': 'takes a connection',
        'a/out': 'exists',
      });
      const [{ made }] = await postgres.query("SELECT to_regclass('later') AS made");
      assert.deepEqual({ status, requests, made }, { status: 0, requests: [], made: null });
    });

    it('fails, and says why, for each target that cannot be used', async () => {
      await postgres.query('CREATE TABLE parts (code text PRIMARY KEY, unit_price numeric)');
      const [id, closed] = [await api.create(partner), `127.0.0.1:${await freePort()}`];
      const wrongLogin = postgres.url.replace(postgres.password, 'not-the-password');
      await store({
        columns: { feed: { ...into('parts'), columns: { price: {} } } },
        login: { feed: into('stock', { connection_string: wrongLogin }) },
        web: {
          feed: { key: 'sku', load: { http: { create: `POST ${webUrl}/a`, update: `PUT http://${closed}/{sku}` } } },
        },
        out: { feed: { load: { firehose: id } } },
      });
      await api.call('DELETE', `/v1/configs/${id}`);
      const expected = {
        columns: { status: 6, cause: /columns: The table parts has no column for "sku", "price"/ },
        login: { status: 6, cause: /login: .*password authentication failed/ },
        web: { status: 1, cause: new RegExp(`web: Cannot connect to ${closed}`) },
        out: { status: 2, cause: /out: There is no firehose/ },
      };
      for (const [name, { status, cause }] of Object.entries(expected)) {
        const found = await check(name);
        assert.match(found.stderr, cause);
        assert.equal(found.status, status, name);
        assert.doesNotMatch(JSON.stringify(found), /not-the-password/);
      }
    });

    it('tries the feeds of a URL source, and those of a source that cannot be reached', async () => {
      const feeds = { stock: { match: '*.csv', ...into('stock') }, offers: { match: '*.xml' } };
      const refused = { sftp: sftp({ password: 'wrong password' }), feed: into('parts') };
      await store({ a: { url: `${webUrl}/export`, feeds }, refused });
      const { contentType, unmatched_feeds, targets } = await check('a');
      assert.deepEqual(
        { contentType, unmatched_feeds, tried: targets.map(({ target }) => target) },
        { contentType: 'text/csv', unmatched_feeds: ['a/offers'], tried: ['table stock'] },
      );
      const { status, stderr } = await check('refused');
      assert.match(stderr, /^AuthenticationFailed: .*\nrefused: The table parts has no column for "sku"/);
      assert.equal(status, 3);
    });
  });

  describe('with no worker', () => {
    it('schedule trigger says so, as run does, and leaves no run waiting', async () => {
      await store({ a: { sftp: sftp(), schedule: { cron: '0 0 1 1 *' } } });
      const { status, stdout, stderr } = await stack.run(['schedule', 'trigger', 'a']);
      assert.match(stderr, /^NotRunning: No worker is running/);
      const { info } = await stack.services.temporal.schedule.getHandle('pull/a').describe();
      assert.deepEqual({ status, stdout, runs: info.numActionsTaken }, { status: 1, stdout: '', runs: 0 });
    });

    it('firehose flush says so while it waits', async () => {
      const id = await api.create(partner);
      await api.send(id, { order: 1 });
      const flush = stack.spawn(['firehose', 'flush', id]);
      await until('it tells why it waits', () => flush.stderr.includes('No worker is running'));
      assert.equal((await flush.stop('SIGINT')).status, 1);
    });

    it('apply wakes the feeds of a changed source that have a version waiting, and no others', async () => {
      for (const name of ['changed', 'same']) await (await TestFeed.declare(stack, name, {})).record('sku\nA1\n');
      const retry = { attempts: 2, base_delay: '50ms' };
      await store({ changed: { feed: { key: 'sku' } }, same: { feed: {}, retry }, idle: { feed: {} } });
      const stateOf = (feed) =>
        stack.services.temporal.workflow
          .getHandle(`feed/${feed}`)
          .describe()
          .then(
            ({ status }) => status.name,
            () => 'none',
          );
      assert.deepEqual(await Promise.all(['changed', 'same', 'idle'].map(stateOf)), ['RUNNING', 'none', 'none']);
    });
  });

  describe('with a worker', () => {
    before(() => stack.serve('worker'));

    it('apply makes a stopped load go on with the mended settings', async () => {
      const wrongLogin = postgres.url.replace(postgres.password, 'not-the-password');
      const feed = await TestFeed.declare(stack, 'mended', into('mended', { connection_string: wrongLogin }));
      await feed.add('sku,qty\nA1,5\n');
      const journal = new FeedJournal(stack.services.store, 'mended');
      assert.equal((await journal.refresh()).setback.isStopped, true);
      await store({ mended: { feed: into('mended') } });
      await until('it is loaded', async () => (await journal.refresh()).loaded);
      assert.deepEqual(await postgres.query('SELECT * FROM mended'), [{ sku: 'A1', qty: '5' }]);
    });

    it('firehose flush shows the cause and the next try while the partner is down', async () => {
      const id = await api.create(await unreachable());
      await api.send(id, { order: 1 });
      const flush = stack.spawn(['firehose', 'flush', id, '--json']);
      await until('it has told of two attempts', () => flush.stderr.split('\n').length > 2);
      const { stdout, stderr } = await flush.stop('SIGINT');
      const lines = stderr.split('\n').slice(0, 2);
      for (const line of lines)
        assert.match(line, /^Attempt \d failed; next try at \d{4}-\S+Z\. NetworkError: .*127\.0\.0\.1/);
      assert.notEqual(lines[0], lines[1]);
      assert.equal(stdout, '');
    });

    describe('run, check and status', () => {
      const variables = { PASSWORD: '', PORT: '', EVERY: '365d', TOKEN: 'a-secret-token' };
      const source = (feed = {}, more = {}) => ({
        sftp: sftp({ password: '${PASSWORD}', port: '${PORT}' }),
        retention: '${EVERY}',
        feeds: {
          stock: { match: 'stock*', ...feed },
          web: { match: 'none', load: { http: { create: `POST ${webUrl}/?t=\${TOKEN}` } } },
        },
        ...more,
      });
      const noticeOf = async (env) => (await stack.run(['check', 'acme'], env)).stderr;

      before(async () => {
        Object.assign(variables, { PASSWORD: partner.connection.password, PORT: String(partner.connection.port) });
        putFiles(partner.folder, { 'stock.csv': 'sku,qty\nA1,5\n' });
        write({ acme: source() });
        await stack.output(['apply'], variables);
      });

      it('say nothing while the file is as applied, whether or not its variables are set', async () => {
        write({ acme: source() });
        assert.deepEqual([await noticeOf(variables), await noticeOf({})], ['', '']);
      });

      it('name the settings that differ, and do their work as before', async () => {
        write({ acme: source({ key: 'sku' }), later: { url: '${LATER_URL}' } });
        for (const args of [['run', 'acme'], ['check', 'acme'], ['status']]) {
          const { status, stdout, stderr } = await stack.run([...args, '--json']);
          assert.match(
            stderr,
            /^quayside\.yaml differs from what is stored\. .*\n {2}acme: feeds\.stock\.key\n {2}later: not stored yet\n$/,
          );
          assert.deepEqual({ status, isJson: typeof JSON.parse(stdout) === 'object' }, { status: 0, isJson: true });
        }
      });

      it('name a changed secret, and a new setting whose variable is unset, but no value', async () => {
        write({ acme: source() });
        assert.match(await noticeOf({ PASSWORD: 'another-password' }), /apply`\.\n {2}acme: sftp\.password\n$/);
        write({ acme: source({}, { expect_every: '${LIMIT}' }) });
        assert.match(await noticeOf({}), /\n {2}acme: expect_every\n$/);
      });

      it('say that the file cannot be read', async () => {
        write({ acme: source({}, { shedule: { every: '1h' } }) });
        const { status, stderr } = await stack.run(['status']);
        assert.match(
          stderr,
          /^quayside\.yaml cannot be read\. .*\n.*line \d+: sources\.acme\.shedule: unknown setting/,
        );
        assert.equal(status, 0);
      });
    });
  });
});
