import assert from 'node:assert/strict';
import { randomBytes, randomUUID } from 'node:crypto';
import { MAIN_QUEUE } from '#dist/domain/task-queues.js';
import { deleteFirehose, updateFirehose } from '#dist/jobs/firehose/configure.js';
import { removeOrphans } from '#dist/jobs/firehose/expire.js';
import { wakePending } from '#dist/jobs/upkeep/wake-pending.js';
import { Vault } from '#dist/platform/vault/vault.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { TestFeed } from '#dist/test/support/feeds.js';
import { filesIn, FirehoseApi, firehoseDocument } from '#dist/test/support/firehose-api.js';
import { Stack } from '#dist/test/support/stack.js';
import { putFiles } from '../jobs/pull/helpers.js';

const newKey = () => randomBytes(32).toString('base64');

describe('configurations on a running installation', () => {
  let stack, partner, up, api;
  const problems = async () =>
    JSON.parse(await stack.output(['status', '--json'])).problems.filter(({ kind }) => kind === 'config_unreadable');
  const filesLike = (start) => Object.entries(filesIn(partner.folder)).filter(([path]) => path.startsWith(start));
  const tokenFor = async (id) => (await api.call('POST', '/v1/tokens', { name: 'shop', firehoses: [id] })).body;
  const apply = (sources, ...options) => {
    putFiles(stack.folder, { 'quayside.yaml': JSON.stringify({ sources }) });
    return stack.output(['apply', ...options]);
  };

  /** Each process keeps documents for a moment, so it is restarted to see what `change` did. */
  async function whileStopped(change) {
    await up?.stop();
    await change();
    up = await stack.serve();
    api = new FirehoseApi(up.url, stack.env.QUAYSIDE_TOKEN);
  }

  before(async () => {
    [stack, partner] = await Promise.all([Stack.start(), startFaultServer()]);
    await whileStopped(() => {});
  });
  after(() => Promise.all([stack.stop(), partner.stop()]));

  it('refuses a node or a command with another key, or none, even before anything is stored', async () => {
    putFiles(stack.folder, { 'quayside.yaml': 'sources: { acme: { feed: {} } }' });
    const before = await stack.keys('_quayside/vault/');
    for (const command of ['up', 'worker', 'api', 'apply', 'reseal']) {
      const { status, stdout, stderr } = await stack.run([command], { QUAYSIDE_SECRET_KEY: newKey() });
      assert.deepEqual({ command, status, stdout }, { command, status: 2, stdout: '' });
      assert.match(stderr, /sealed with another QUAYSIDE_SECRET_KEY.*--lost-key/);
    }
    assert.match((await stack.run(['api'], { QUAYSIDE_SECRET_KEY: '' })).stderr, /QUAYSIDE_SECRET_KEY is not set/);
    assert.deepEqual(await stack.keys('_quayside/vault/'), before);
  });

  it('keeps a firehose deleted when a PUT that had read it lands afterwards', async () => {
    const { services } = stack;
    const id = await api.create(partner);
    let hasFired = false;
    async function put(key, body) {
      if (!hasFired) {
        hasFired = true;
        await deleteFirehose(services, id);
      }
      await services.store.put(key, body);
    }
    const vault = new Vault(Object.assign(services.store.with({}), { put }), services.settings.secretKeys);
    await updateFirehose({ ...services, vault }, id, firehoseDocument(partner, { path: 'other.csv' }));
    assert.deepEqual([hasFired, (await api.post(id, { n: 1 })).status], [true, 404]);
  });

  it('keeps 20 firehoses deleted when a PUT races each DELETE', async () => {
    async function race() {
      const path = `/v1/configs/${await api.create(partner)}`;
      const replies = await Promise.all([api.call('PUT', path, firehoseDocument(partner)), api.call('DELETE', path)]);
      return [...replies, await api.call('GET', path)].map(({ status }) => status);
    }
    assert.deepEqual(await Promise.all(Array.from({ length: 20 }, race)), Array(20).fill([200, 204, 404]));
  });

  it('names a firehose that holds messages and that the catalog lacks, and delivers them once it is stored again', async () => {
    const id = await api.create(partner, { path: 'unlisted.csv' });
    await api.send(id, { n: 1 });
    const { vault } = stack.services;
    await vault.remove((await vault.names()).filter((name) => name.includes(id)));
    await removeOrphans(stack.services);
    assert.deepEqual(
      (await problems()).map(({ subject }) => subject),
      [`firehoses/${id}`],
    );
    await api.call('PUT', `/v1/configs/${id}`, firehoseDocument(partner, { path: 'unlisted.csv' }));
    await api.flush(id);
    assert.deepEqual(
      filesLike('unlisted').map(([, text]) => text),
      ['n\n1\n'],
    );
  });

  describe('with documents that are damaged', () => {
    const ids = {};
    let token;

    before(async () => {
      const { store } = stack.services;
      for (const name of ['healthy', 'mended', 'empty', 'full'])
        ids[name] = await api.create(partner, { path: `${name}.csv` });
      for (const name of ['healthy', 'mended', 'full']) await api.send(ids[name], { name });
      token = await tokenFor(ids.healthy);
      await apply({ good: { feed: {} }, bad: { feed: {} }, pruned: { feed: {} } });
      await whileStopped(async () => {
        await (await TestFeed.declare(stack, 'bad', {})).record('sku\nA\n');
        const objectOf = async (name) => (await stack.keys(`_quayside/vault/documents/${name}`))[0];
        const envelope = await store.getJson(await objectOf(`firehoses/${ids.mended}`));
        await store.putJson(await objectOf(`firehoses/${ids.mended}`), { ...envelope, keyId: 'another' });
        await store.put(await objectOf(`firehose-revisions/${ids.mended}`), '');
        await store.putJson(await objectOf(`firehoses/${ids.empty}`), envelope);
        await store.remove([await objectOf(`firehoses/${ids.full}`)]);
        await store.put(await objectOf('sources/bad'), '{"cut');
        await store.put(await objectOf('sources/pruned'), 'null');
        await store.put(await objectOf(`tokens/${token.id}`), '<html>');
      });
    });

    it('names each in the status, while lists, the sweep, retention and the others go on', async () => {
      const firehoses = [ids.mended, ids.empty, ids.full].map((id) => `firehoses/${id}`).sort();
      assert.deepEqual(
        (await problems()).map(({ subject }) => subject),
        ['sources/bad', 'sources/pruned', ...firehoses, `tokens/${token.id}`],
      );
      const listed = JSON.parse(await stack.output(['firehose', 'list', '--json']));
      assert.deepEqual(
        listed.map(({ id }) => id).filter((id) => Object.values(ids).includes(id)),
        [ids.healthy],
      );
      assert.deepEqual((await api.call('GET', '/v1/tokens')).body, []);
      const { services } = stack;
      await wakePending({ ...services, vault: new Vault(services.store, services.settings.secretKeys) });
      const retention = { taskQueue: MAIN_QUEUE, workflowId: randomUUID() };
      assert.equal((await services.temporal.workflow.execute('retention', retention)).failed, 0);
      assert.equal((await api.flush(ids.healthy)).state, 'delivered');
    });

    it('tells producers to keep their messages', async () => {
      assert.equal((await api.post(ids.mended, { n: 1 })).status, 503);
      assert.equal((await new FirehoseApi(api.url, token.token).post(ids.healthy, { n: 1 })).status, 503);
    });

    it('delivers what a firehose had accepted once it is stored again', async () => {
      const document = firehoseDocument(partner, { path: 'mended.csv' });
      assert.equal((await api.call('PUT', `/v1/configs/${ids.mended}`, document)).status, 200);
      assert.equal((await api.flush(ids.mended)).state, 'delivered');
      assert.deepEqual(
        filesLike('mended').map(([, text]) => text),
        ['name\nmended\n'],
      );
    });

    it('deletes them, and gives up accepted messages only when told to', async () => {
      const refusal = await api.call('DELETE', `/v1/configs/${ids.full}`);
      assert.match(refusal.body.message, /has not delivered.*discard=true/);
      for (const path of [`configs/${ids.empty}`, `configs/${ids.full}?discard=true`, `tokens/${token.id}`])
        assert.equal((await api.call('DELETE', `/v1/${path}`)).status, 204);
      await apply({ good: { feed: {} }, bad: { feed: {} } }, '--prune');
      assert.deepEqual(await problems(), []);
      assert.deepEqual(
        (await stack.keys()).filter((key) => key.includes(ids.full) || key.includes(ids.empty)),
        [],
      );
    });
  });

  describe('after the key is lost', () => {
    it('goes on with the same ids, tokens and waiting messages', async () => {
      const id = await api.create(partner, { path: 'lost.csv' });
      const { token } = await tokenFor(id);
      await api.send(id, { n: 1 });
      const lost = stack.env.QUAYSIDE_SECRET_KEY;
      await whileStopped(async () => {
        stack.env.QUAYSIDE_SECRET_KEY = newKey();
        const { unreadable } = JSON.parse(await stack.output(['reseal', '--lost-key', '--json']));
        assert.ok(unreadable.includes(`firehoses/${id}`));
      });
      assert.match(
        (await problems()).find(({ subject }) => subject.endsWith(id)).message,
        /another QUAYSIDE_SECRET_KEY.*PUT/,
      );
      await api.call('PUT', `/v1/configs/${id}`, firehoseDocument(partner, { path: 'lost.csv' }));
      await api.flush(id);
      await new FirehoseApi(api.url, token).send(id, { n: 2 });
      await api.flush(id);
      assert.deepEqual(
        filesLike('lost')
          .map(([, text]) => text)
          .sort(),
        ['n\n1\n', 'n\n2\n'],
      );

      assert.equal((await stack.run(['reseal'])).status, 2, 'others are still under the lost key');
      await stack.output(['reseal'], { QUAYSIDE_OLD_SECRET_KEYS: lost });
      assert.deepEqual(await problems(), []);
    });
  });
});
