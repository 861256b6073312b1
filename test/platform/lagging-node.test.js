import assert from 'node:assert/strict';
import { once } from 'node:events';
import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { removeOrphans } from '#dist/jobs/firehose/expire.js';
import { homePrefix, segmentsPrefix } from '#dist/jobs/firehose/keys.js';
import { Journal } from '#dist/platform/store/journal.js';
import { openStore } from '#dist/platform/store/open-store.js';
import { Vault } from '#dist/platform/vault/vault.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { filesIn, FirehoseApi } from '#dist/test/support/firehose-api.js';
import { Stack } from '#dist/test/support/stack.js';
import { refuse, startStoreProxy } from '#dist/test/support/store-proxy.js';
import { until } from '#dist/test/support/wait.js';

const rules = {
  restore: (saved) => saved ?? { numbers: [] },
  save: (state) => state,
  apply: (state, entry) => state.numbers.push(entry),
};

/** A node of distributed MinIO that has just come back knows only what its own drive holds. */
describe('a store that denies objects which exist', () => {
  let stack, proxy, partner, api, store, lagging, endpoint;

  /** Leaves the keys out of listings, and answers 404 for them. Returns the denials so far. */
  function deny(isDenied) {
    const denied = [];
    proxy.handle = async ({ method, url, headers }, reply, forward) => {
      if (method !== 'GET') return forward();
      const denies = (key) => isDenied(key, new URL(url, endpoint).searchParams) && denied.push(key);
      if (!url.includes('list-type=2'))
        return denies(decodeURIComponent(url.replace(/^\/[^/]+\//, '')))
          ? refuse(reply, 404, 'NoSuchKey', '')
          : forward();
      const [answer] = await once(request(endpoint, { path: url, headers }).end(), 'response');
      const entries = /<Contents><Key>(.*?)<\/Key>.*?<\/Contents>/g;
      reply.end((await text(answer)).replace(entries, (entry, key) => (denies(decodeURIComponent(key)) ? '' : entry)));
    };
    return denied;
  }
  const mend = () => (proxy.handle = (_incoming, _reply, forward) => forward());
  const filesOf = (folder) => Object.entries(filesIn(partner.folder)).filter(([path]) => path.startsWith(folder));

  before(async () => {
    [stack, partner] = await Promise.all([Stack.start(), startFaultServer()]);
    ({ store } = stack.services);
    endpoint = stack.env.MINIO_ENDPOINT;
    proxy = await startStoreProxy(endpoint);
    lagging = await openStore({ ...store.settings, endpoint: proxy.endpoint });
    stack.env.MINIO_ENDPOINT = proxy.endpoint;
    api = new FirehoseApi((await stack.serve('up')).url, stack.env.QUAYSIDE_TOKEN);
  });
  afterEach(mend);
  after(async () => {
    await Promise.all([stack.stop(), partner.stop()]);
    proxy.stop();
  });

  async function acceptThree(folder) {
    const id = await api.create(partner, { path: `${folder}/file.csv` });
    for (const n of [1, 2, 3]) await api.send(id, { n });
    const segments = await stack.keys(segmentsPrefix(id, 'messages'));
    assert.equal(segments.length, 3);
    return { id, second: segments[1] };
  }

  it('loses no message that a listing leaves out', async () => {
    const { id, second } = await acceptThree('passing');
    const denied = deny((key) => key === second && denied.length < 3);
    assert.equal((await api.flush(id)).state, 'delivered');
    assert.deepEqual(
      { denials: denied.length, files: filesOf('passing').map(([, content]) => content) },
      { denials: 3, files: ['n\n1\n2\n3\n'] },
    );
  });

  it('finds by name the messages that every long listing leaves out', async () => {
    const id = await api.create(partner, { path: 'holes/file.csv' });
    for (const n of [1, 2, 3, 4]) await api.send(id, { n });
    const hole = (await stack.keys(segmentsPrefix(id, 'messages'))).slice(0, 3);
    const denied = deny((key, query) => hole.includes(key) && query.get('prefix')?.endsWith('/'));
    assert.equal((await api.flush(id)).state, 'delivered');
    assert.deepEqual(
      { denied: [...new Set(denied)], files: filesOf('holes').map(([, content]) => content) },
      { denied: hole, files: ['n\n1\n2\n3\n4\n'] },
    );
  });

  it('stops a firehose whose messages stay missing, until an operator gives them up', async () => {
    const { id, second } = await acceptThree('lasting');
    await store.remove([second]);
    const { state, failure } = await api.flush(id);
    assert.deepEqual({ state, files: filesOf('lasting') }, { state: 'blocked', files: [] });
    assert.match(failure.message, /accepted at .* are missing from the bucket.*--skip-missing/);

    await stack.output(['firehose', 'retry', id, '--skip-missing'], { QUAYSIDE_URL: api.url });
    await until('the rest has arrived', async () => (await api.flush(id)).state === 'delivered');
    assert.deepEqual(
      filesOf('lasting').map(([, content]) => content),
      ['n\n1\n3\n'],
    );
  });

  it('does not start a journal again whose snapshot is denied', async () => {
    const append = (journal) => journal.append(({ numbers }) => numbers.length);
    const idle = new Journal(lagging, 'old/', rules);
    await append(idle);
    const stat = async (key) => ({ modifiedMs: (await store.stat(key)).modifiedMs + 3_600_000 });
    const busy = new Journal(Object.assign(store.with({}), { stat }), 'old/', rules);
    for (let count = 1; count < 16; count++) await append(busy);
    assert.equal((await stack.keys('old/entries/')).length, 1);
    idle.readAtMs = 0;

    const denied = deny((key) => key === 'old/snapshot.json');
    const journals = [new Journal(lagging, 'old/', rules), idle];
    for (const journal of journals) await assert.rejects(append(journal), { type: 'StoreUnavailable' });
    assert.ok(denied.length >= 2);
    mend();
    for (const journal of journals) await append(journal);
    assert.deepEqual((await busy.refresh()).numbers, [...Array(18).keys()]);
  });

  it("does not take its own repeated write for another writer's", async () => {
    await store.put('own', 'mine');
    const denied = deny((key) => key === 'own' && denied.length === 0);
    assert.deepEqual({ isOwn: await lagging.create('own', 'mine'), denied }, { isOwn: true, denied: ['own'] });
  });

  it('keeps the records of a firehose whose configuration is denied', async () => {
    const id = await api.create(partner, { path: 'kept/file.csv' });
    await api.send(id, { n: 1 });
    await api.flush(id);
    await until('nothing is pending', async () => !(await stack.keys('_quayside/pending/')).join().includes(id));
    const keys = await stack.keys(homePrefix(id));
    const denied = deny((key) => key.includes('/vault/catalog/'));
    const vault = new Vault(lagging, stack.services.settings.secretKeys);
    await assert.rejects(removeOrphans({ store: lagging, vault }), { type: 'StoreUnavailable' });
    assert.ok(denied.length > 0);
    assert.deepEqual(await stack.keys(homePrefix(id)), keys);
  });
});
