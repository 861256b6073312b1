import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { request } from 'node:http';
import { join } from 'node:path';
import { Client } from '@temporalio/client';
import { registerSearchAttributes, searchAttributesFor } from '#dist/platform/temporal/search-attributes.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { filesIn, firehoseDocument } from '#dist/test/support/firehose-api.js';
import { Stack } from '#dist/test/support/stack.js';
import { startTemporalProxy } from '#dist/test/support/temporal-proxy.js';
import { until } from '#dist/test/support/wait.js';
import { putFiles } from '../jobs/pull/helpers.js';
import { apply, clientOf, rows, sftpOf } from '../jobs/status/helpers.js';

describe('processes, on a Temporal that closes its operator service', () => {
  let stack, partner, temporal, worker, api, client, firehose;
  const start = async (env) => {
    [worker, api] = await Promise.all([
      stack.serve('worker', { QUAYSIDE_WORKER_LISTEN: '127.0.0.1:0', ...env }),
      stack.serve('api', env),
    ]);
    client = clientOf(stack, api);
  };
  const probe = (path, headers) => fetch(/^Health.*(http:\S+)/m.exec(worker.stdout)[1] + path, { headers });

  before(async () => {
    [stack, partner] = await Promise.all([Stack.start({ env: { QUAYSIDE_SWEEP_EVERY: '1y' } }), startFaultServer()]);
    // Temporal Cloud refuses these too.
    temporal = await startTemporalProxy(stack.env.TEMPORAL_ADDRESS, { refuses: /OperatorService/ });
    stack.env.TEMPORAL_ADDRESS = temporal.address;
    putFiles(partner.folder, { 'in/p.csv': rows(3) });
    const shop = {
      sftp: sftpOf(partner, { directory: '/in' }),
      schedule: { cron: '0 6 1 1 *' },
      feed: { key: ['sku'] },
      retry: { base_delay: '10ms' },
    };
    await Promise.all([start(), apply(stack, { shop })]);
    firehose = (await client.firehoses.create(firehoseDocument(partner, { path: 'out/o.csv' }))).id;
  });
  after(async () => {
    await Promise.all([stack.stop(), partner.stop()]);
    temporal.stop();
  });

  it('pulls on a schedule and loads, under readable ids and the search attributes that were added by hand', async () => {
    const { schedule, workflow } = stack.services.temporal;
    await schedule.getHandle('pull/shop').trigger();
    await until('the feed is loaded', async () => (await client.status()).feeds[0].loaded?.records === 3);
    for (const id of ['pull/shop', 'feed/shop']) {
      const description = await workflow.getHandle(id).describe();
      assert.ok(await description.staticSummary());
      assert.deepEqual(description.searchAttributes.QuaysideSource, ['shop']);
    }
  });

  it('works in a namespace without the attributes, and adds them where it may', async () => {
    const { workflowService, connection } = stack.services.temporal;
    const namespace = 'bare';
    await workflowService.registerNamespace({ namespace, workflowExecutionRetentionPeriod: { seconds: 86_400 } });
    const env = { TEMPORAL_NAMESPACE: namespace, MINIO_BUCKET: namespace };
    const allowed = new Client({ connection, namespace });
    await until('the namespace serves', () => allowed.workflow.count().catch(() => false));
    const bareWorker = await stack.serve('worker', env);
    await apply(stack, { bare: { sftp: sftpOf(partner, { directory: '/in' }), feed: {} } }, env);
    await stack.output(['run', 'bare'], env);
    assert.match((await bareWorker.stop()).stderr, /no search attributes/);
    assert.ok(temporal.refused > 0);

    assert.equal(await registerSearchAttributes(allowed), true);
    await until('they are used', async () => (await searchAttributesFor(allowed, { source: 'bare' })).length === 1);
  });

  it("serves a bare worker's health and metrics, and nothing else", async () => {
    const statuses = await Promise.all(['/healthz', '/readyz', '/metrics', '/v1/status'].map((path) => probe(path)));
    assert.deepEqual(
      statuses.map(({ status }) => status),
      [200, 200, 401, 404],
    );
    const metrics = await probe('/metrics', { authorization: stack.env.QUAYSIDE_TOKEN });
    assert.match(await metrics.text(), /^quayside_feed_records{feed="shop"} 3$[^]*^process_resident_memory_bytes/m);
  });

  it('finishes a request and a pull that SIGTERM finds in hand, and logs JSON', async () => {
    putFiles(partner.folder, { 'in/p.csv': rows(4) });
    const gates = [];
    partner.faults.before = ({ type }) => (type === 'open' ? new Promise((resolve) => gates.push(resolve)) : undefined);
    await client.run('shop');
    const headers = {
      authorization: stack.env.QUAYSIDE_TOKEN,
      'content-type': 'application/json',
      expect: '100-continue',
    };
    const posting = request(`${api.url}/v1/webhook?firehose-ids=${firehose}`, {
      method: 'POST',
      headers,
      agent: false,
    });
    await Promise.all([once(posting, 'continue'), until('the pull is reading', () => gates.length > 0)]);

    const stops = [worker.stop(), api.stop()];
    await until('both are stopping', () => [worker, api].every(({ stderr }) => stderr.includes('Stopping')));
    assert.equal((await probe('/healthz')).status, 200);
    partner.faults.before = undefined;
    for (const open of gates) open();
    const [response] = await once(posting.end('{"sent":"while stopping"}'), 'response');
    assert.equal(response.resume().statusCode, 202);
    for (const { status, stderr } of await Promise.all(stops)) {
      const lines = stderr
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line));
      assert.ok(lines.every(({ time, level, msg }) => Date.parse(time) && level && msg));
      assert.deepEqual([status, lines.at(-1).msg], [0, 'Stopped']);
    }
    assert.equal((await stack.keys('raw/shop/history/')).length, 2);
  });

  it('calls the API that still runs, after later ones of its home were stopped or killed', async () => {
    const env = { QUAYSIDE_HOME: join(stack.folder, 'several') };
    const first = await stack.serve('api', env);
    for (const signal of ['SIGTERM', 'SIGKILL']) {
      await (await stack.serve('api', env)).stop(signal);
      assert.match(await stack.output(['firehose', 'list'], env), new RegExp(firehose));
    }
    await first.stop();
    assert.match((await stack.run(['firehose', 'list'], env)).stderr, /NotRunning/);
  });

  it('logs as JSON the error that ends it, be it a setting or a crash', async () => {
    const crash = 'process.on("SIGUSR2",()=>{throw(Error("crashed"))})';
    const crashing = await stack.serve('api', {
      NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(crash)}`,
      QUAYSIDE_HOME: join(stack.folder, 'crashing'),
    });
    const ends = await Promise.all([crashing.stop('SIGUSR2'), stack.run(['worker'], { TEMPORAL_NAMESPACE: 'typo' })]);
    const [crashed, refused] = ends.map(({ status, stderr }) => ({
      status,
      ...JSON.parse(stderr.trim().split('\n').at(-1)),
    }));
    assert.deepEqual([crashed.status, crashed.level, crashed.msg], [1, 'error', 'Unexpected: crashed']);
    assert.deepEqual([refused.status, refused.type], [2, 'BadConfiguration']);
    assert.match(refused.msg, /namespace typo: .* Check TEMPORAL_NAMESPACE/);
  });

  it('carries on with both under a new secret key', async () => {
    const oldKey = stack.env.QUAYSIDE_SECRET_KEY;
    const forgotten = await stack.serve('api', { QUAYSIDE_HOME: join(stack.folder, 'forgotten') });
    stack.env.QUAYSIDE_SECRET_KEY = randomBytes(32).toString('base64');
    const [withoutOld, resealed] = [
      await stack.run(['reseal']),
      await stack.output(['reseal', '--json'], { QUAYSIDE_OLD_SECRET_KEYS: oldKey }),
    ];
    assert.equal(withoutOld.status, 2);
    assert.match(withoutOld.stderr, /QUAYSIDE_OLD_SECRET_KEYS/);
    assert.deepEqual(JSON.parse(resealed), { resealed: (await stack.keys('_quayside/vault/documents/')).length });
    await assert.rejects(stack.services.vault.get('sources/shop'), /another QUAYSIDE_SECRET_KEY/);
    await fetch(`${forgotten.url}/v1/configs`, { headers: { authorization: stack.env.QUAYSIDE_TOKEN } });
    const readiness = await fetch(`${forgotten.url}/readyz`);
    assert.deepEqual([readiness.status, /secret key/.test(await readiness.text())], [503, true]);
    await forgotten.stop();

    await start();
    assert.equal((await client.firehoses.flush(firehose)).state, 'delivered');
    assert.deepEqual(Object.values(filesIn(join(partner.folder, 'out'))), ['sent\nwhile stopping\n']);
    await until('the pull has ended', async () => !(await client.status()).sources[0].running);
    assert.equal((await client.status()).sources[0].last_run.attempts, 1);
    putFiles(partner.folder, { 'in/p.csv': rows(5) });
    assert.equal((await client.run('shop', { waitMs: 60_000 })).outcomes.at(-1).records, 5);
  });

  it('hands a pull that outlasts the grace time over to another worker', async () => {
    putFiles(partner.folder, { 'in/p.csv': rows(6) });
    let isStuck = false;
    partner.faults.before = ({ type }) => (type === 'open' && !isStuck ? ((isStuck = true), 'stall') : undefined);
    const running = client.run('shop', { waitMs: 90_000 });
    await until('the pull is stuck', () => isStuck);
    const [{ status }] = await Promise.all([worker.stop(), stack.serve('worker')]);
    const { state, failure, outcomes } = await running;
    assert.deepEqual([status, state, failure, outcomes.at(-1)?.records], [0, 'succeeded', undefined, 6]);
  });
});
