import assert from 'node:assert/strict';
import { json } from 'node:stream/consumers';
import { raiseAlerts } from '#dist/jobs/status/alerts.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { TestFeed } from '#dist/test/support/feeds.js';
import { findSecret } from '#dist/test/support/find-secret.js';
import { firehoseDocument } from '#dist/test/support/firehose-api.js';
import { Stack } from '#dist/test/support/stack.js';
import { until } from '#dist/test/support/wait.js';
import { TestSource } from '../pull/helpers.js';
import { clientOf, HOSTILE, rows, serveHttp } from './helpers.js';

const SECRET_PATH = '/services/T000/B000/the-secret-part';

describe('alerts', () => {
  let stack, partner, hook, node, client;
  let [isDown, refused] = [false, 0];
  const messages = [];
  const heard = (subject) =>
    messages
      .flatMap(({ alerts }) => alerts)
      .flatMap((alert) => (alert.subject === subject ? `${alert.state} ${alert.kind}` : []));
  const hear = (subject, notice) => until(`${subject}: ${notice}`, () => heard(subject).includes(notice));
  /** What more workers would do at the same moment. */
  const sweepElsewhere = () =>
    Promise.all([1, 2, 3].map(() => raiseAlerts(stack.services, new URL(hook.url + SECRET_PATH))));

  before(async () => {
    hook = await serveHttp(async (request, response) => {
      const message = await json(request);
      if (isDown) refused++;
      else messages.push(message);
      response.writeHead(isDown ? 503 : 200).end();
    });
    const env = { QUAYSIDE_ALERT_URL: hook.url + SECRET_PATH, QUAYSIDE_SWEEP_EVERY: '1s' };
    [stack, partner] = await Promise.all([Stack.start({ env }), startFaultServer()]);
    node = await stack.serve('up');
    client = clientOf(stack, node);
  });
  after(() => Promise.all([stack.stop(), partner.stop(), hook.stop()]));

  it('tells each kind of trouble once, and once when it is over', async () => {
    const failedRun = async () => {
      const source = await TestSource.create(stack, partner, { directory: `/${HOSTILE}` });
      await source.pull();
      await hear(source.name, 'firing run_failed');
      await source.pull();
      await sweepElsewhere();
      await source.configure({ sftp: { ...partner.connection, directory: '/' } });
      await source.pull();
      return [source.name, 'run_failed'];
    };
    const heldLoad = async () => {
      const feed = await TestFeed.declare(stack, 'held', { key: ['sku'] });
      await feed.add(rows(20));
      await feed.add(rows(2));
      await hear('held', 'firing load_held');
      await client.replay('held', { allowDeletions: true });
      return ['held', 'load_held'];
    };
    const unreadable = async () => {
      const feed = await TestFeed.declare(stack, 'unreadable', { key: ['sku'] });
      await feed.add('{"sku":', 'file.json');
      await hear('unreadable', 'firing load_failed');
      await feed.add(rows(2));
      return ['unreadable', 'load_failed'];
    };
    const overdue = async () => {
      const feed = await TestFeed.declare(stack, 'late', {}, { expect_every: '1s' });
      await hear('late', 'firing file_overdue');
      await feed.configure({}, { expect_every: '1h' });
      await feed.add(rows(2));
      return ['late', 'file_overdue'];
    };
    const parked = async () => {
      const wrong = { connection: { ...partner.connection, password: 'wrong password' } };
      const { id } = await client.firehoses.create(firehoseDocument(wrong));
      await client.send(id, { a: 1 });
      await client.firehoses.flush(id);
      await hear(id, 'firing firehose_parked');
      await client.firehoses.update(id, firehoseDocument(partner));
      return [id, 'firehose_parked'];
    };
    const incidents = await Promise.all([failedRun(), heldLoad(), unreadable(), overdue(), parked()]);
    for (const [subject, kind] of incidents) await hear(subject, `resolved ${kind}`);
    await sweepElsewhere();
    for (const [subject, kind] of incidents) assert.deepEqual(heard(subject), [`firing ${kind}`, `resolved ${kind}`]);
    const text = messages.map((message) => message.text).join('\n');
    assert.match(text, /DirectoryNotFound.*&lt;!channel&gt;/);
    assert.doesNotMatch(text, /[<>]|@here/);
  });

  it('keeps notices, in order, while the webhook is down and the worker is replaced', async () => {
    isDown = true;
    const source = await TestSource.create(stack, partner, { directory: '/missing' });
    await source.pull();
    const failing = async () =>
      (await client.status()).problems.find(({ kind }) => kind === 'alerts_failing')?.message ?? '';
    await until('the notice waits', async () => /HTTP 503; 1 alert/.test(await failing()));
    await source.configure({ sftp: { ...partner.connection, directory: '/' } });
    await source.pull();
    await until('the recovery waits too', async () => /2 alerts/.test(await failing()));
    await node.stop();
    assert.ok(refused >= 2);

    isDown = false;
    await sweepElsewhere();
    assert.deepEqual(heard(source.name), ['firing run_failed', 'resolved run_failed']);
    assert.deepEqual(await findSecret(stack, 'the-secret-part'), []);
  });

  it('refuses to start with a URL that cannot work, without showing it', async () => {
    const { status, stderr } = await stack.run(['worker'], { QUAYSIDE_ALERT_URL: `hooks.example${SECRET_PATH}` });
    assert.equal(status, 2);
    assert.match(stderr, /QUAYSIDE_ALERT_URL must be/);
    assert.doesNotMatch(stderr, /secret-part/);
  });
});
