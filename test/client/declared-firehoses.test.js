import assert from 'node:assert/strict';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { expireFirehose, removeOrphans } from '#dist/jobs/firehose/expire.js';
import { findFirehose } from '#dist/jobs/firehose/firehoses.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { filesIn, FirehoseApi, firehoseDocument } from '#dist/test/support/firehose-api.js';
import { Stack } from '#dist/test/support/stack.js';
import { until } from '#dist/test/support/wait.js';
import { putFiles } from '../jobs/pull/helpers.js';

const DAY_MS = 86_400_000;

describe('firehoses in quayside.yaml', () => {
  let stack, partner, api;
  const to = (path, file, sftp) => ({ sftp: { ...partner.connection, ...sftp }, file: { path, ...file } });
  const delivered = (folder) => filesIn(join(partner.folder, folder));
  const write = (config) => putFiles(stack.folder, { 'quayside.yaml': stringify(config) });

  /** Resolves to each change, by name. */
  async function apply(config, ...flags) {
    write(config);
    const changes = JSON.parse(await stack.output(['apply', '--json', ...flags]));
    return Object.fromEntries(
      changes.map(({ source, firehose, change, settings }) => [firehose ?? source, [change, ...settings].join(' ')]),
    );
  }

  before(async () => {
    [stack, partner] = await Promise.all([Stack.start({ env: { QUAYSIDE_SWEEP_EVERY: '1y' } }), startFaultServer()]);
    api = new FirehoseApi((await stack.serve('up')).url, stack.env.QUAYSIDE_TOKEN);
  });
  after(() => Promise.all([stack.stop(), partner.stop()]));

  it('creates one for a feed of the same file, and prunes it only when nothing uses it', async () => {
    const sources = { shop: { feed: { key: 'sku', load: { firehose: 'prices' } } } };
    const config = { sources, firehoses: { prices: to('prices/p.csv') } };
    const ofApi = await api.create(partner);
    assert.deepEqual(await apply(config, '--dry-run'), { shop: 'created', prices: 'created' });
    assert.equal((await api.post('prices', {})).status, 404);
    await apply(config);
    putFiles(stack.folder, { 'p.csv': 'sku,price\nA,1\n' });
    await stack.output(['ingest', 'shop', 'p.csv']);
    await stack.output(['firehose', 'flush', 'prices']);
    assert.deepEqual(Object.values(delivered('prices')), ['sku;price;_change\nA;1;created\n']);

    for (const [method, body] of [
      ['PUT', firehoseDocument(partner)],
      ['DELETE', '{}'],
    ]) {
      const reply = await api.call(method, '/v1/configs/prices', body);
      assert.equal(reply.status, 400);
      assert.match(reply.body.message, /prices is declared in quayside.yaml/);
    }
    assert.ok(
      !JSON.stringify((await api.call('GET', '/v1/configs/prices')).body).includes(partner.connection.password),
    );

    write({ firehoses: {} });
    const refused = await stack.run(['apply', '--prune']);
    assert.match(refused.stderr, /shop: load.firehose: --prune would remove the firehose prices/);
    assert.deepEqual(await apply({ sources: {} }, '--prune'), { shop: 'removed', prices: 'kept' });
    assert.deepEqual(await apply({ firehoses: {} }, '--prune'), { prices: 'removed' });
    assert.deepEqual(
      { pruned: (await api.post('prices', {})).status, ofApi: (await api.post(ofApi, [])).status },
      { pruned: 404, ofApi: 202 },
    );
  });

  it('leaves a parked firehose alone until its settings change', async () => {
    const wrong = to('parked/p.csv', {}, { password: 'not the password' });
    await apply({ firehoses: { parked: wrong } });
    await api.send('parked', { n: 1 });
    assert.equal((await api.flush('parked')).state, 'parked');
    const { problem } = await api.status('parked');
    assert.deepEqual(await apply({ firehoses: { parked: { ...wrong, retention: '30d' } } }), { parked: 'unchanged' });
    assert.deepEqual((await api.status('parked')).problem, problem);

    write({ firehoses: { parked: to('parked/p.csv', { gzip: true }, { password: '${UNSET}' }), more: wrong } });
    assert.match((await stack.run(['status'])).stderr, /firehose parked: file.gzip\n +firehose more: not stored yet/);
    assert.deepEqual(await apply({ firehoses: { parked: to('parked/p.csv') } }), { parked: 'updated sftp.password' });
    await until('it is delivered', async () => (await api.status('parked')).totals.files === 1);
  });

  it('goes on where a pruned name stopped, at once or after its retention, without its tokens', async () => {
    const { services } = stack;
    const config = { firehoses: { again: to('again/a.csv', {}, { password: 'wrong again' }) } };
    await apply(config);
    const { token } = (await api.call('POST', '/v1/tokens', { name: 'old', firehoses: ['again'] })).body;
    const producer = new FirehoseApi(api.url, token);
    await producer.send('again', { n: 1 });
    const [key] = await stack.keys('_quayside/pending/aggregate/again/segments/');
    const segment = await services.store.get(key);
    await apply({ firehoses: {} }, '--prune');
    const pruned = await findFirehose(services.vault, 'again');

    config.firehoses.again = to('again/a.csv');
    assert.deepEqual(await apply(config), { again: 'created' });
    assert.equal((await producer.post('again', { n: 0 })).status, 401);
    await api.flush('again');
    // A retention that read the firehose while it was pruned.
    await expireFirehose(services, pruned, Date.now() + 40 * DAY_MS);
    await api.send('again', { n: 2 });
    await api.flush('again');

    await apply({ firehoses: {} }, '--prune');
    await expireFirehose(services, await findFirehose(services.vault, 'again'), Date.now() + 40 * DAY_MS);
    await removeOrphans(services);
    assert.deepEqual(
      {
        blobs: await stack.keys('_quayside/firehoses/again/blobs/'),
        documents: (await services.vault.names()).filter((name) => name.includes('/again')),
      },
      { blobs: [], documents: [] },
    );
    await apply(config);
    // A restore brings back what was sent long ago.
    await services.store.put(key, segment);
    await api.send('again', { n: 3 });
    await api.flush('again');
    assert.deepEqual(Object.values(delivered('again')).sort(), ['n\n1\n', 'n\n2\n', 'n\n3\n']);
  });
});
