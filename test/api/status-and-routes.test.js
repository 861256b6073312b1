import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { buffer, text } from 'node:stream/consumers';
import { inspect } from 'node:util';
import { Quayside } from 'quayside';
import { rawKey, resultKey } from '#dist/domain/layout.js';
import { statusSchema } from '#dist/jobs/status/schema.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { TestFeed } from '#dist/test/support/feeds.js';
import { filesIn, firehoseDocument } from '#dist/test/support/firehose-api.js';
import { Stack } from '#dist/test/support/stack.js';
import { until } from '#dist/test/support/wait.js';
import { putFiles } from '../jobs/pull/helpers.js';
import { apply, clientOf, HOSTILE, kindsOf, rows, serveHttp, sftpOf } from '../jobs/status/helpers.js';

const PRODUCTS = 'shop/products';

describe('the status, its routes and the library', () => {
  let stack, partner, node, client, firehose;
  let forbidden = 0;
  const get = (path, token = stack.env.QUAYSIDE_TOKEN, method = 'GET') =>
    fetch(node.url + path, { method, headers: token ? { authorization: `Bearer ${token}` } : {} }).then((response) => {
      if (response.status === 403) forbidden++;
      return response;
    });
  const sourceNamed = async (name) => (await client.status()).sources.find((source) => source.name === name);

  before(async () => {
    const env = { QUAYSIDE_METRICS_TOKEN: 'only-for-metrics', QUAYSIDE_SWEEP_EVERY: '1y' };
    [stack, partner] = await Promise.all([Stack.start({ env }), startFaultServer()]);
    mkdirSync(join(partner.folder, 'in'));
    const feeds = { products: { match: '*.csv', key: ['sku'], columns: { price: { type: 'number' } } } };
    const sources = {
      broken: { sftp: sftpOf(partner, { directory: `/${HOSTILE}` }) },
      shop: { sftp: sftpOf(partner, { directory: '/in' }), schedule: { cron: '0 6 1 1 *' }, expect_every: '1d', feeds },
    };
    [node] = await Promise.all([stack.serve('up'), apply(stack, sources)]);
    client = clientOf(stack, node);
  });
  after(() => Promise.all([stack.stop(), partner.stop()]));

  it('runs a source through its feeds, and reports a failed run', async () => {
    putFiles(partner.folder, { 'in/p.csv': rows(3), 'in/città #1.txt': 'notes' });
    assert.equal((await client.run('shop', { waitMs: 60_000 })).pulled.versions, 2);
    putFiles(partner.folder, { 'in/p.csv': 'sku;price\ns0;1\ns1;12345678901234567890\ns9;1\n' });
    const { state, outcomes } = await client.run('shop', { waitMs: 60_000 });
    assert.deepEqual(
      [state, ...outcomes.map((one) => [one.feed, one.created, one.updated, one.deleted])],
      ['succeeded', [PRODUCTS, 1, 1, 1]],
    );
    assert.equal((await client.run('broken', { waitMs: 60_000 })).failure.type, 'DirectoryNotFound');
    await assert.rejects(client.run('nobody'), { type: 'NotFound', status: 404 });
  });

  it('lists versions, previews changes and downloads each stage', async () => {
    const [first, second] = await client.history(PRODUCTS);
    assert.deepEqual(await client.history(PRODUCTS, { limit: 1 }), [second]);
    assert.equal(await text(await client.download(PRODUCTS, { stage: 'raw', at: first.at })), rows(3));
    assert.equal(await text(await client.download('shop/città #1.txt', { stage: 'raw' })), 'notes');
    const deleted = [];
    for await (const record of client.records(PRODUCTS, { stage: 'deleted' })) deleted.push(record);
    assert.deepEqual(deleted, [{ sku: 's2', price: 1 }]);
    const { created } = await client.changes(PRODUCTS, first.at, { limit: 2 });
    assert.deepEqual([created.entries.length, created.more], [2, true]);
    assert.match(
      await (await get(`/v1/history/changes?feed=${PRODUCTS}&at=${second.at}`)).text(),
      /"price":12345678901234567890}/,
    );
    assert.deepEqual(
      (await client.files('shop')).files.map(({ name }) => name),
      ['p.csv', 'città #1.txt'],
    );
    for (const feed of ['nobody', '../_quayside/sealed', 'shop//x'])
      await assert.rejects(client.download(feed), { status: 404 });
    await assert.rejects(client.history(PRODUCTS, { at: 'yesterday' }), { status: 400 });
  });

  it('finds versions however far apart, and previews only the start of a large result', async () => {
    const { store } = stack.services;
    const times = ['1999-01-01T00:00:00Z', '2020-05-05T00:00:00Z', '2020-05-05T00:00:01Z', '2026-01-01T00:00:00Z'];
    for (const at of times) await store.put(rawKey('old', at, '.csv'), at, { name: 'a.csv', sha256: 'x' });
    const found = async (options) => (await client.history('old', options)).map(({ at }) => at);
    assert.deepEqual(await found({ limit: 2, at: times[1] }), times.slice(0, 2));
    assert.deepEqual(await found({ limit: 3 }), times.slice(1));
    assert.deepEqual(await found({ at: '1998-01-01' }), []);

    const entries = Array.from({ length: 30 }, (_, n) => JSON.stringify({ n, text: 'é'.repeat(100_000) }));
    await store.put(resultKey('old', times[0], 'created'), `[\n${entries.join(',\n')}\n]\n`);
    const { created } = await client.changes('old', times[0]);
    assert.deepEqual([created.entries.map(({ n }) => n), created.more], [[0, 1], true]);
    let count = 0;
    for await (const record of client.records('old', { stage: 'created' }))
      assert.deepEqual(record, JSON.parse(entries[count++]));
    assert.equal(count, 30);
  });

  it('shows a running pull, cancels it, and pauses and resumes its schedule', async () => {
    partner.faults.before = () => 'stall';
    assert.equal((await client.run('shop', { waitMs: 50 })).state, 'running');
    assert.equal((await client.run('shop')).started, false);
    assert.match(
      (await sourceNamed('shop')).running.url,
      /\/namespaces\/default\/workflows\/pull%2Fshop\/[\w-]+\/history$/,
    );
    assert.equal(await client.cancel('shop'), true);
    partner.faults.before = undefined;
    await client.pause('shop');
    assert.deepEqual((await sourceNamed('shop')).schedule, { when: '0 6 1 1 * (UTC)', state: 'paused' });
    await client.resume('shop');
    assert.match((await sourceNamed('shop')).schedule.next, /-01-01T06:00:00Z$/);
  });

  it('sends once when replies are lost, and gives up at once on a refusal', async () => {
    firehose = (await client.firehoses.create({ name: 'orders', ...firehoseDocument(partner, { path: 'out/o.csv' }) }))
      .id;
    const { id: tokenId, token } = await client.tokens.create({ firehoses: [firehose] });
    let requests = 0;
    const proxy = await serveHttp(async (request, response) => {
      const { method, url, headers } = request;
      const reply = await fetch(node.url + url, { method, headers, body: await buffer(request) });
      if (++requests === 1) response.destroy();
      else if (requests === 2) response.writeHead(502).end('<html>Bad gateway</html>');
      else response.writeHead(reply.status).end(await reply.text());
    });
    try {
      const producer = new Quayside({ url: proxy.url, token, retry: { baseDelayMs: 1 } });
      assert.equal(await producer.send(firehose, [{ n: 1 }, { n: 2 }], { filePath: 'out/città.csv' }), 2);
      await assert.rejects(producer.sendFile(firehose, '{', { contentType: 'application/json' }), {
        type: 'BadData',
        status: 400,
      });
      assert.equal(requests, 4);
      assert.ok(!inspect(producer, { depth: 9 }).includes(token));
    } finally {
      proxy.stop();
    }
    assert.equal((await client.firehoses.flush(firehose)).state, 'delivered');
    const [[name, content], ...others] = Object.entries(filesIn(join(partner.folder, 'out')));
    assert.deepEqual([name.slice(0, 6), content, others], ['città-', 'n\n1\n2\n', []]);
    assert.deepEqual(
      (await client.tokens.list()).map(({ id }) => id),
      [tokenId],
    );
  });

  it('answers every route with every role as the manual says', async () => {
    const create = async (...args) => (await stack.output(['token', 'create', ...args])).trim();
    const tokens = {
      none: '',
      metrics: 'only-for-metrics',
      send: await create('--firehose', firehose),
      read: await create('--role', 'read', '--name', 'support'),
      operate: (await client.tokens.create({ role: 'operate' })).token,
      admin: stack.env.QUAYSIDE_TOKEN,
    };
    // A route that is not listed here is for the administrator alone.
    const allowed = [
      [/^GET \/(healthz|readyz)$/, Object.keys(tokens)],
      [/^GET \/metrics$/, ['metrics', 'read', 'operate', 'admin']],
      [/^POST \/v1\/webhook$/, ['send', 'admin']],
      [
        /^GET \/v1\/(status|whoami|events|firehoses|history.*|sources.*|configs\/.+\/(status|files.*))$/,
        ['read', 'operate', 'admin'],
      ],
      [/^POST .*\/(run|cancel|pause|resume|replay|flush|preview|retry|resend)$/, ['operate', 'admin']],
      [/./, ['admin']],
    ];
    const { paths } = await (await get('/openapi.json')).json();
    const routes = Object.entries(paths).flatMap(([path, methods]) =>
      Object.keys(methods).map((method) => [method.toUpperCase(), path]),
    );
    assert.ok(routes.length >= 30);
    for (const [method, path] of routes) {
      const [, roles] = allowed.find(([pattern]) => pattern.test(`${method} ${path}`));
      const url = path === '/v1/webhook' ? `${path}?firehose-ids=${firehose}` : path.replace(/{\w+}/g, 'absent');
      for (const [role, token] of Object.entries(tokens)) {
        const { status } = await get(url, token, method);
        const expected = roles.includes(role) ? 'let in' : ['none', 'metrics'].includes(role) ? 401 : 403;
        assert.equal([401, 403].includes(status) ? status : 'let in', expected, `${method} ${path} as ${role}`);
      }
    }
    assert.equal((await get(`/v1/configs/${firehose}/retry?skip_missing=true`, tokens.operate, 'POST')).status, 403);
    assert.deepEqual(await (await get('/v1/whoami', tokens.read)).json(), { name: 'support', role: 'read' });
    for (const request of [{}, { role: 'admin' }, { role: 'read', firehoses: [firehose] }])
      await assert.rejects(client.tokens.create(request), { status: 400 });

    const listed = JSON.parse(await stack.output(['token', 'list', '--json'], { QUAYSIDE_URL: node.url }));
    await stack.output(['token', 'revoke', listed.find(({ name }) => name === 'support').id]);
    assert.equal((await get('/v1/status', tokens.read)).status, 401);
  });

  it('serves the probes without a token, and no file beside those of the page', async () => {
    for (const path of ['/healthz', '/readyz']) assert.equal((await get(path, '')).status, 200);
    assert.equal((await get('/assets/page/..%2Fplatform/vault/vault.js', '')).status, 404);
  });

  it('tells the same in the command and the metrics', async () => {
    const held = await TestFeed.declare(stack, 'held', { key: ['sku'] });
    await held.record(rows(20));
    assert.equal((await client.status()).feeds[0].pending, 1);
    await held.add(rows(1));
    assert.deepEqual(kindsOf(statusSchema.parse(await client.status())), ['load_held held', 'run_failed broken']);
    const { status, stdout } = await stack.run(['status', '--check']);
    assert.equal(status, 1);
    for (const line of [
      /^broken .* DirectoryNotFound/m,
      /^shop\/products .* loaded +3 +1 +1 +1 +0$/m,
      /^2 problems:/m,
      / orders /,
    ])
      assert.match(stdout, line);
    assert.ok(!stdout.includes('\u001b'));
    const metrics = (await (await get('/metrics')).text()).split('\n');
    const expected = [
      'quayside_problem{kind="run_failed",about="source",subject="broken"} 1',
      'quayside_feed_records{feed="shop/products"} 3',
      `quayside_firehose_delivered_rows_total{firehose="${firehose}",name="orders"} 2`,
      `quayside_http_responses_total{code="403"} ${forbidden}`,
    ];
    for (const line of expected) assert.ok(metrics.includes(line), line);
  });

  it('stays ready, and shows what the bucket knows, while Temporal is down; not while the store is', async () => {
    partner.faults.before = () => 'stall';
    const cutOff = assert.rejects(client.run('shop', { waitMs: 60_000 }), { status: 503, message: /^Temporal/ });
    await until('the pull has begun', async () => (await sourceNamed('shop')).running?.attempt);
    await stack.killServer('temporal');
    await cutOff;
    const expected = ['load_held held', 'run_failed broken', 'temporal_down Quayside'];
    const [withoutApi, status] = await Promise.all([
      stack.output(['status', '--json'], { QUAYSIDE_HOME: join(stack.folder, 'no-api-here') }),
      client.status(),
      assert.rejects(client.run('shop'), { status: 503, message: /Temporal does not answer/ }),
    ]);
    assert.deepEqual([kindsOf(JSON.parse(withoutApi)), kindsOf(status)], [expected, expected]);
    assert.equal(status.sources.at(-1).schedule.state, 'unknown');
    assert.equal((await get('/readyz')).status, 200);

    await stack.killServer('minio');
    await until('the node is not ready', async () => (await get('/readyz')).status === 503);
    assert.equal((await get('/healthz')).status, 200);
    assert.match(await (await get('/metrics')).text(), /^quayside_status_up 0$/m);
  });
});

describe('the library export', () => {
  it('loads no dependency, and nothing of the worker', () => {
    const hook =
      'export const load = (url, context, next) => /node_modules|dist.worker/.test(url) ? Promise.reject(new Error(url)) : next(url, context)';
    const importing = (name) => {
      const script = `(await import('node:module')).register(${JSON.stringify(`data:text/javascript,${encodeURIComponent(hook)}`)}); await import('${name}')`;
      execFileSync(process.execPath, ['--input-type=module', '-e', script], { stdio: 'pipe' });
    };
    importing('quayside');
    assert.throws(() => importing('#dist/worker/open-services.js'), /dist.worker/);
  });
});
