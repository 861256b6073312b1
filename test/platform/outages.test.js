import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { isRunning } from '#dist/platform/processes.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { firehoseDocument } from '#dist/test/support/firehose-api.js';
import { Stack } from '#dist/test/support/stack.js';
import { refuse, startStoreProxy } from '#dist/test/support/store-proxy.js';
import { until } from '#dist/test/support/wait.js';
import { putFiles } from '../jobs/pull/helpers.js';
import { apply, clientOf, kindsOf, rows, serveHttp, sftpOf } from '../jobs/status/helpers.js';

const pidOf = (home, server) => JSON.parse(readFileSync(join(home, `${server}.json`), 'utf8')).pid;

describe('a bucket that takes no writes', () => {
  let stack, proxy, hook, partner, worker, api, client, firehose;
  const alerts = [];
  const readiness = async () => {
    const urls = [api.url, /^Health.*(http:\S+)/m.exec(worker.stdout)[1]];
    return (await Promise.all(urls.map((url) => fetch(`${url}/readyz`)))).map(({ status }) => status).join();
  };
  const post = (body) =>
    fetch(`${api.url}/v1/webhook?firehose-ids=${firehose}`, {
      method: 'POST',
      headers: { authorization: stack.env.QUAYSIDE_TOKEN, 'content-type': 'application/json' },
      body: JSON.stringify(body),
    }).then(({ status }) => status);
  function refuseWrites(answer, fromBytes = 0) {
    const refused = [];
    proxy.handle = ({ method, url, headers }, reply, forward) =>
      method === 'PUT' && Number(headers['content-length']) >= fromBytes
        ? (refused.push(url), refuse(reply, ...answer))
        : forward();
    return refused;
  }
  async function mend() {
    proxy.handle = (_incoming, _reply, forward) => forward();
    await until('both are ready again', async () => (await readiness()) === '200,200');
    assert.deepEqual(kindsOf(await client.status()), []);
  }

  before(async () => {
    hook = await serveHttp(async (incoming, reply) => reply.end(void alerts.push(...(await json(incoming)).alerts)));
    const env = { QUAYSIDE_SWEEP_EVERY: '1s', QUAYSIDE_ALERT_URL: hook.url };
    [stack, partner] = await Promise.all([Stack.start({ env }), startFaultServer()]);
    proxy = await startStoreProxy(stack.env.MINIO_ENDPOINT);
    stack.env.MINIO_ENDPOINT = proxy.endpoint;
    [worker, api] = await Promise.all([
      stack.serve('worker', { QUAYSIDE_WORKER_LISTEN: '127.0.0.1:0' }),
      stack.serve('api'),
    ]);
    client = clientOf(stack, api);
    firehose = (await client.firehoses.create(firehoseDocument(partner))).id;
  });
  after(async () => {
    await Promise.all([stack.stop(), partner.stop()]);
    proxy.stop();
    hook.stop();
  });

  for (const [state, answer] of Object.entries({
    full: [507, 'XMinioStorageFull', 'Storage backend has reached its minimum free drive threshold.'],
    'read-only': [403, 'AccessDenied', 'Access Denied.'],
  })) {
    it(`fails /readyz and the status, and raises an alert, while it is ${state}`, async () => {
      alerts.length = 0;
      assert.equal(await readiness(), '200,200');
      const refused = refuseWrites(answer);
      assert.equal(await post({ n: 1 }), 503);
      await until('neither is ready', async () => (await readiness()) === '503,503');
      const { problems } = await client.status();
      assert.deepEqual(kindsOf({ problems }), ['store_unwritable Quayside']);
      assert.ok(problems[0].message.includes(answer[2]), problems[0].message);
      // A command that has written nothing finds it out too.
      const check = await stack.run(['status', '--check'], { QUAYSIDE_HOME: join(stack.folder, 'elsewhere') });
      assert.deepEqual([check.status, /The bucket takes no writes/.test(check.stdout)], [1, true]);
      await until('the alert is out', () => alerts.length > 0);
      assert.ok(refused.length > 0);

      await mend();
      await until('the recovery is told', () => alerts.length > 1);
      assert.deepEqual(
        alerts.map(({ kind, state: told }) => `${kind} ${told}`),
        ['store_unwritable firing', 'store_unwritable resolved'],
      );
    });
  }

  it('is not taken for healthy because it has room for a few bytes', async () => {
    refuseWrites([400, 'XMinioAdminBucketQuotaExceeded', 'Bucket quota exceeded'], 10_000);
    assert.deepEqual([await post({ text: 'x'.repeat(20_000) }), await post({ n: 1 })], [503, 202]);
    assert.deepEqual(kindsOf(await client.status()), ['store_unwritable Quayside']);
    await mend();
  });

  it('is not written to for each probe', async () => {
    let probes = 0;
    proxy.handle = ({ url }, _reply, forward) => ((probes += url.includes('/probes/')), forward());
    for (let count = 0; count < 20; count++) assert.equal(await readiness(), '200,200');
    assert.ok(probes <= 2, `${probes} probes`);
  });
});

describe('SIGTERM, while a server hangs', () => {
  const stacks = [];
  const gates = {};
  let partner;
  before(async () => (partner = await startFaultServer()));
  after(() => Promise.all([partner.stop(), ...stacks.map((stack) => stack.stop())]));

  /** As a supervisor does. */
  async function terminate(running) {
    const kill = setTimeout(() => running.child.kill('SIGKILL'), 30_000);
    const { status } = await running.stop();
    clearTimeout(kill);
    return status ?? running.child.signalCode;
  }

  /** Freezes the server while a pull, a message and a cancellation are in hand. */
  async function endsOf(server) {
    const stack = await Stack.start({ env: { QUAYSIDE_SWEEP_EVERY: '1s' } });
    stacks.push(stack);
    const name = `for_${server}`;
    putFiles(partner.folder, { [`${name}/p.csv`]: rows(3) });
    // Without addresses, `up` takes the stack's servers for its own, and stops them when it ends.
    const own = { MINIO_ENDPOINT: undefined, TEMPORAL_ADDRESS: undefined };
    const [up, worker, api] = await Promise.all([stack.serve('up', own), stack.serve('worker'), stack.serve('api')]);
    await apply(stack, { [name]: { sftp: sftpOf(partner, { directory: `/${name}` }) } });
    const client = clientOf(stack, api);
    const { id } = await client.firehoses.create(firehoseDocument(partner));
    await client.run(name);
    await until('the pull is reading', () => gates[name]);

    const pid = pidOf(stack.env.QUAYSIDE_HOME, server);
    process.kill(pid, 'SIGSTOP');
    gates[name]();
    const headers = {
      authorization: stack.env.QUAYSIDE_TOKEN,
      'content-type': 'application/json',
      expect: '100-continue',
    };
    for (const { url } of [up, api]) {
      for (const path of [`/v1/webhook?firehose-ids=${id}`, `/v1/sources/${name}/cancel`]) {
        const posting = request(url + path, { method: 'POST', headers, agent: false }).on('error', () => {});
        await once(posting, 'continue');
        posting.on('response', (response) => response.resume()).end('{}');
      }
    }
    const [ofUp, ofWorker, ofApi] = await Promise.all([up, worker, api].map(terminate));
    return { up: ofUp, worker: ofWorker, api: ofApi, isServerLeft: await isRunning(pid) };
  }

  async function endOfStarting() {
    const silent = await startStoreProxy('');
    let held = 0;
    silent.handle = () => held++;
    const stack = await Stack.start({ servers: ['minio'] });
    stacks.push(stack);
    const starting = stack.spawn(['worker'], { MINIO_ENDPOINT: silent.endpoint });
    await until('it waits for the bucket', () => held > 0);
    return terminate(starting).finally(() => silent.stop());
  }

  it('ends up, worker and api before a supervisor would kill them', async () => {
    partner.faults.before = ({ type, path }) =>
      type === 'open' && path.endsWith('p.csv') ? new Promise((open) => (gates[path.split('/')[1]] = open)) : undefined;
    const [minio, temporal, starting] = await Promise.all([endsOf('minio'), endsOf('temporal'), endOfStarting()]);
    const clean = { up: 0, worker: 0, api: 0, isServerLeft: false };
    assert.deepEqual({ minio, temporal, starting }, { minio: clean, temporal: clean, starting: 0 });
  });
});
