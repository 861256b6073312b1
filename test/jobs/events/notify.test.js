import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { Webhook } from 'standardwebhooks';
import { loadConfigFile } from '#dist/client/config/load-config-file.js';
import { EVENTS } from '#dist/jobs/events/event-log.js';
import { getSource } from '#dist/jobs/sources/stored-sources.js';
import { wake } from '#dist/platform/temporal/wake.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { TestFeed } from '#dist/test/support/feeds.js';
import { findSecret } from '#dist/test/support/find-secret.js';
import { firehoseDocument } from '#dist/test/support/firehose-api.js';
import { Stack } from '#dist/test/support/stack.js';
import { startStoreProxy } from '#dist/test/support/store-proxy.js';
import { until } from '#dist/test/support/wait.js';
import { putFiles } from '../pull/helpers.js';
import { clientOf, sftpOf } from '../status/helpers.js';

const SECRET = `whsec_${randomBytes(32).toString('base64')}`;
const SECRET_PATH = '/hooks/the-secret-part';
const CELL = 'a-private-cell';
const USER = `user:${userInfo().username}`;
const rows = (count, price) =>
  `sku;price\n${Array.from({ length: count }, (_, n) => `${CELL}${n};${price}\n`).join('')}`;

/** Takes only what the official library verifies. `answer` may keep a post waiting. */
async function startReceiver() {
  const receiver = { posts: [], forged: 0, answer: (response) => response.end() };
  async function take(request, response) {
    try {
      const event = new Webhook(SECRET).verify(await text(request), request.headers);
      assert.equal(request.headers['webhook-id'], event.id);
      receiver.posts.push(event);
      receiver.answer(response, event);
    } catch {
      receiver.forged++;
      response.writeHead(400).end();
    }
  }
  const server = createServer((request, response) => void take(request, response));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address();
  return Object.assign(receiver, {
    settings: { url: `http://127.0.0.1:${port}${SECRET_PATH}`, secret: SECRET },
    /** In the order of their first arrival. */
    events: () => [...new Map(receiver.posts.map((event) => [event.id, event])).values()],
    stop: () => server.close().closeAllConnections(),
    start: () => once(server.listen(port, '127.0.0.1'), 'listening'),
  });
}

describe('events and notify', () => {
  let stack, partner, proxy, worker, node, client, config, all, loads, down;
  async function logged(choice) {
    const events = [];
    for await (const event of client.events({ since: '1h', ...choice })) events.push(event);
    return events;
  }
  const told = async (subject) => (await logged({ subject })).map(({ type, by }) => `${type} by ${by}`);
  const apply = (...options) => {
    writeFileSync(join(stack.folder, 'quayside.yaml'), JSON.stringify(config));
    return stack.output(['apply', ...options]);
  };

  before(async () => {
    [stack, partner, all, loads, down] = await Promise.all([
      Stack.start({ env: { QUAYSIDE_SWEEP_EVERY: '1y' } }),
      startFaultServer(),
      ...[1, 2, 3].map(startReceiver),
    ]);
    proxy = await startStoreProxy(stack.env.MINIO_ENDPOINT);
    const feeds = { products: { match: 'p.csv', key: ['sku'], columns: { price: { type: 'number' } } } };
    config = {
      sources: {
        acme: { sftp: sftpOf(partner, { directory: '/in' }), schedule: { cron: '0 6 1 1 *' }, feeds },
        cut: { feed: { key: ['sku'] } },
      },
      notify: {
        all: all.settings,
        loads: { ...loads.settings, events: ['version.loaded'], subjects: ['acme/*'] },
        down: { ...down.settings, subjects: ['cut'] },
      },
    };
    [worker, node] = await Promise.all([stack.serve('worker', { MINIO_ENDPOINT: proxy.endpoint }), stack.serve('api')]);
    client = clientOf(stack, node);
    await apply();
  });
  after(() => Promise.all([stack.stop(), partner.stop(), proxy.stop(), all.stop(), loads.stop(), down.stop()]));

  it('logs what killed processes left in their journals, with each cause before its effect', async () => {
    await until('the receivers have heard of the apply', () => down.posts.length > 0 && all.posts.length >= 5);
    down.stop();
    all.answer = () => {};
    await client.tokens.create({ role: 'read' });
    await until('the worker waits for an answer', () => all.posts.at(-1).type === 'token.created');

    // The writer of this version dies once it is pending, and the worker dies before the log has the load.
    const { services } = stack;
    const feed = TestFeed.of(stack, await getSource(services.vault, 'cut'));
    const { putJson } = services.store;
    services.store.putJson = (...args) =>
      putJson.apply(services.store, args).then(() => Promise.reject(new Error('died')));
    await assert.rejects(feed.record(rows(3, 1)), /died/);
    delete services.store.putJson;
    proxy.handle = (request, _reply, forward) =>
      request.method === 'PUT' && request.url.includes(`${EVENTS}log/`) ? worker.child.kill('SIGKILL') : forward();
    await wake(services.temporal, 'feed', 'cut');
    await worker.finished;
    assert.deepEqual(await told('cut'), [`apply by ${USER}`]);

    all.answer = (response) => response.end();
    worker = await stack.serve('worker', { QUAYSIDE_SWEEP_EVERY: '1s' });
    await until('the load is in the log', async () => (await told('cut')).length > 1);
    assert.deepEqual(await told('cut'), [
      `apply by ${USER}`,
      'file.received by schedule',
      'version.loaded by schedule',
    ]);
  });

  it('makes a problem of a receiver that is down, until it is back', async () => {
    const problems = () => logged({ subject: 'down', type: 'problem.*' });
    await until('the problem is in the log', async () => (await problems()).length > 0);
    const { message } = (await client.status()).problems.find(({ kind }) => kind === 'notify_failing');
    assert.match(message, /^down: 127.0.0.1:\d+: .*ECONNREFUSED.*; \d events waiting/);
    await down.start();
  });

  it("tells a version's way, and who asked for it", async () => {
    const operator = clientOf(stack, node, await client.tokens.create({ role: 'operate', name: 'airflow' }));
    putFiles(partner.folder, { 'in/p.csv': rows(20, 1) });
    await operator.run('acme', { waitMs: 60_000 });
    putFiles(partner.folder, { 'in/p.csv': rows(2, 2) });
    await client.run('acme', { waitMs: 60_000 });
    await stack.output(['replay', 'acme/products', '--allow-deletions']);
    putFiles(partner.folder, {
      'in/p.csv': rows(2, 2) + rows(9, `${CELL}-price`).replace('sku;price\n', '').replaceAll(';', 'x;'),
    });
    await stack.services.temporal.schedule.getHandle('pull/acme').trigger();
    await until('the version has failed', async () => (await logged({ type: 'version.failed' })).length > 0);
    await client.dismiss('acme/products');
    await operator.pause('acme');
    await stack.output(['schedule', 'resume', 'acme']);

    const events = (await logged({ subject: 'acme*' })).filter(({ type }) => !type.startsWith('problem.'));
    assert.deepEqual(
      events.map(({ type, by, reason }) => [type, by, reason].join(' ').trim()),
      [
        `apply ${USER}`,
        ...['run', 'file.received', 'version.loaded'].map((type) => `${type} token:airflow`),
        'run admin',
        'file.received admin',
        'version.held admin TooManyDeletions',
        `replay ${USER}`,
        `version.loaded ${USER}`,
        'file.received schedule',
        'version.failed schedule PartlyLoaded',
        'dismiss admin',
        'pause token:airflow',
        `resume ${USER}`,
      ],
    );
    const loaded = events.filter(({ type }) => type === 'version.loaded');
    assert.deepEqual(loaded[1].counts, { records: 2, created: 0, updated: 2, deleted: 18, errors: 0, refused: 0 });
    assert.deepEqual(events.find(({ type }) => type === 'replay').options, ['allow_deletions']);
    for (const key of events.flatMap(({ keys = {} }) => Object.values(keys)))
      assert.ok(await stack.services.store.stat(key), key);
    await until('the receiver of loads has both', () => loads.events().length === 2);
    assert.deepEqual(loads.events(), loaded);
  });

  it('tells of configurations, tokens and deliveries', async () => {
    const { id } = await client.firehoses.create(firehoseDocument(partner, { path: 'out/o.csv' }));
    const sender = await client.tokens.create({ firehoses: [id] });
    await clientOf(stack, node, sender).send(id, [{ cell: CELL }, { cell: CELL }]);
    await client.firehoses.flush(id);
    await client.firehoses.resend(id, 1);
    await until('both deliveries are in the log', async () => (await logged({ type: 'file.delivered' })).length === 2);
    await client.firehoses.update(id, firehoseDocument(partner));
    await Promise.all([client.firehoses.delete(id), client.tokens.revoke(sender.id)]);
    assert.deepEqual(await told(id), [
      'config.created by admin',
      'flush by admin',
      'file.delivered by schedule',
      'resend by admin',
      'file.delivered by schedule',
      'config.updated by admin',
      'config.deleted by admin',
    ]);
    assert.deepEqual(await told(sender.id), ['token.created by admin', 'token.revoked by admin']);
    const [{ file, counts }] = await logged({ type: 'file.delivered' });
    assert.deepEqual({ rows: counts.rows, folder: file.split('/').at(-2) }, { rows: 2, folder: 'out' });
    assert.deepEqual(await findSecret(stack, sender.token), []);
  });

  it('has posted every event in order, through the deaths of a worker and a receiver', async () => {
    await until(
      'the problem has ended',
      async () => (await logged({ subject: 'down', type: 'problem.ended' })).length > 0,
    );
    const events = await logged();
    await until('the receiver has them all', () => all.events().length >= events.length && down.events().length >= 3);
    assert.deepEqual(all.events().slice(0, events.length), events);
    assert.ok(all.posts.length > all.events().length, 'the post that the kill cut off came again');
    assert.deepEqual(down.events(), await logged({ subject: 'cut' }));
    assert.equal(all.forged + loads.forged + down.forged, 0);
  });

  it('starts a new receiver from now, which `events --follow` shows too', async () => {
    const following = stack.spawn(['events', '--follow', '--json', '--limit', '1', '--type', 'apply']);
    await until('it has printed the last apply', () => following.stdout);
    down.posts.length = 0;
    config.notify = { all: all.settings, late: { ...down.settings, events: ['apply'] } };
    assert.match(await apply('--prune'), /all +unchanged\nlate +created\ndown +removed\nloads +removed/);
    await until('both have the changes', () => down.posts.length === 3 && following.stdout.split('\n').length === 5);
    const printed = (await following.stop('SIGINT')).stdout
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    assert.deepEqual(printed.slice(1), down.posts);
    assert.deepEqual(
      down.posts.map(({ subject, change }) => `${subject} ${change}`),
      ['late created', 'down removed', 'loads removed'],
    );
  });

  it('keeps rows and secrets out of events', async () => {
    const keys = await stack.keys(EVENTS);
    const stored = await Promise.all(keys.map((key) => stack.services.store.get(key)));
    for (const hidden of [CELL, partner.password, stack.env.QUAYSIDE_TOKEN, 'qs_'])
      assert.ok(!`${stored.join()}${JSON.stringify(all.posts)}`.includes(hidden), hidden);
    assert.deepEqual(await findSecret(stack, SECRET.slice(6), 'the-secret-part'), []);
  });

  it('refuses a receiver that could not work, without showing its secrets', async () => {
    const path = join(stack.folder, 'bad.yaml');
    writeFileSync(
      path,
      JSON.stringify({
        notify: { a: { url: `hooks${SECRET_PATH}`, secret: 'the-secret-part', events: ['version.load'] } },
      }),
    );
    const { message } = await loadConfigFile(path).catch((error) => error);
    assert.match(
      message,
      /a.url: expected an http.*\n.*a.secret: expected at least 16 bytes.*\n.*a.events.0: matches no type/,
    );
    assert.doesNotMatch(message, /secret-part/);
  });
});
