import assert from 'node:assert/strict';
import { INTERNAL, jsonKey, rawKey, RESULT_KINDS, resultKey, timestampOf } from '#dist/domain/layout.js';
import { dropIndex, extendIndexes } from '#dist/jobs/past/record-index.js';
import { findRecordLife, lifeAsJson } from '#dist/jobs/past/record-life.js';
import { removeSource } from '#dist/jobs/sources/stored-sources.js';
import { openStore } from '#dist/platform/store/open-store.js';
import { TestFeed } from '#dist/test/support/feeds.js';
import { Stack } from '#dist/test/support/stack.js';
import { refuse, startStoreProxy } from '#dist/test/support/store-proxy.js';

const INDEX = `${INTERNAL}record-index/`;
const KEYS = ['7', '007', '7.0', 'a', 'A', ' a', 'é', 'x"y', 'x\\', 'a=b', '9007199254740993', '9007199254740992'];

function seeded(seed) {
  return (below) => (seed = (seed * 48_271) % 0x7fffffff) % below;
}

/** Writes a feed's history as its loads would, and keeps what the answers must be. */
class Model {
  records = new Map();
  versions = [];
  days = 0;

  constructor(store, feed, random) {
    Object.assign(this, { store, feed, random });
  }

  async add(count) {
    const writes = Array.from({ length: count }, () => {
      const at = timestampOf(Date.UTC(2020, 0, ++this.days));
      const changes = KEYS.filter(() => this.random(2)).map((sku) => this.change(at, sku));
      this.versions.push({ at, changes });
      const itemOf = ({ before, after }) =>
        before && after ? { before, after, changed: ['note'] } : (after ?? before);
      const fileOf = (items) =>
        items.length > 0 ? `[\n${items.map((item) => JSON.stringify(item)).join(',\n')}\n]\n` : '[]\n';
      return [
        this.store.put(rawKey(this.feed, at, '.csv'), '', { name: 'file.csv' }),
        this.store.put(jsonKey(this.feed, at), fileOf([...this.records.values()])),
        ...RESULT_KINDS.map((kind) =>
          this.store.put(
            resultKey(this.feed, at, kind),
            fileOf(changes.filter(({ change }) => change === kind).map(itemOf)),
          ),
        ),
      ];
    });
    await Promise.all(writes.flat());
  }

  change(at, sku) {
    const before = this.records.get(sku) ?? null;
    // Another key's text, where a search by bytes would find it.
    const note = `"sku":"${KEYS[this.random(KEYS.length)]}" ${this.days}${'ü'.repeat(this.random(40))}`;
    const after = before && this.random(4) === 0 ? null : { note, inner: { sku: 'a' }, sku };
    if (after) this.records.set(sku, after);
    else this.records.delete(sku);
    return { at, change: before ? (after ? 'updated' : 'deleted') : 'created', before, after };
  }

  remove(versions) {
    return this.store.remove(versions.flatMap(({ at }) => RESULT_KINDS.map((kind) => resultKey(this.feed, at, kind))));
  }

  /** As a restore of an older backup does, while the index stays. */
  async goBack(count) {
    const undone = this.versions.splice(-count);
    for (const { before, after } of undone.flatMap(({ changes }) => changes).reverse())
      if (before) this.records.set(before.sku, before);
      else this.records.delete(after.sku);
    await this.remove(undone);
  }

  lifeOf(sku) {
    return this.versions.flatMap(({ changes }) => changes.filter(({ before, after }) => (after ?? before).sku === sku));
  }
}

describe('the index of records', () => {
  let stack, proxy, services, requests;
  const count = (pattern) => requests.filter((request) => pattern.test(request)).length;
  const counting = ({ method, url, headers }, _reply, forward) => {
    requests.push(`${method} ${decodeURIComponent(url)} ${headers.range ? 'range' : 'whole'}`);
    forward();
  };
  const WHOLE_RESULTS = /^GET \/[^/?]+\/result\/.* whole$/;

  async function modelOf(feed, seed = 1) {
    await TestFeed.declare(stack, feed, { key: 'sku' });
    return new Model(stack.services.store, feed, seeded(seed));
  }

  async function check(model, sku, context) {
    const { changes } = JSON.parse(lifeAsJson(await findRecordLife(services, model.feed, [`sku=${sku}`])));
    const found = changes.map(({ at, change, before, after }) => ({ at, change, before, after }));
    assert.deepEqual(found, model.lifeOf(sku), context);
  }

  before(async () => {
    stack = await Stack.start({ servers: ['minio'] });
    proxy = await startStoreProxy(stack.env.MINIO_ENDPOINT);
    const store = await openStore({ ...stack.services.store.settings, endpoint: proxy.endpoint });
    services = { ...stack.services, store };
  });
  beforeEach(() => ([requests, proxy.handle] = [[], counting]));
  afterEach(async () => {
    for (const name of ['steady', 'searched', 'walk']) await removeSource(services.vault, name);
  });
  after(async () => {
    proxy.stop();
    await stack.stop();
  });

  it('spares a search the versions, costs an idle feed one listing, and goes with its versions', async () => {
    const model = await modelOf('steady');
    await model.add(10);
    proxy.handle = (incoming, reply, forward) =>
      counting(incoming, reply, incoming.method === 'PUT' ? () => refuse(reply, 403, 'AccessDenied', 'No') : forward);
    await check(model, 'a');
    assert.deepEqual([count(/^PUT/), await stack.keys(INDEX)], [1, []]);

    proxy.handle = counting;
    await check(model, 'a');
    await model.add(10);
    assert.equal(await extendIndexes(services), 0);
    assert.equal((await stack.keys(INDEX)).length, 1);
    requests = [];
    await check(model, 'é');
    assert.deepEqual({ whole: count(WHOLE_RESULTS), ofIndex: count(/record-index.* range/) }, { whole: 0, ofIndex: 2 });

    requests = [];
    await extendIndexes(services);
    assert.deepEqual([count(/prefix=result/), requests.length], [1, 2]);

    const { store } = services;
    await dropIndex(store, 'steady', model.versions[3].at);
    assert.equal((await stack.keys(INDEX)).length, 1);
    await dropIndex(store, 'steady', model.versions[3].at, true);
    assert.deepEqual(await stack.keys(INDEX), []);
    await extendIndexes(services);
    await TestFeed.declare(stack, 'steady', {});
    await extendIndexes(services);
    assert.deepEqual(await stack.keys(INDEX), []);
  });

  it('has its segments joined, if searches have left many', async () => {
    const model = await modelOf('searched');
    for (let segment = 0; segment < 9; segment++) {
      const at = (day) => timestampOf(Date.UTC(2020, segment, 1 + day));
      const entries = '[\n{"sku":"b"}\n]\n';
      await Promise.all(
        Array.from({ length: 16 }, (_, day) => model.store.put(resultKey('searched', at(day), 'deleted'), entries)),
      );
      await check(model, 'a');
    }
    assert.equal((await stack.keys(INDEX)).length, 9);
    await extendIndexes(services);
    assert.equal((await stack.keys(INDEX)).length, 1);
  });

  it('never changes an answer, whatever happens to it', async () => {
    const seed = Number(process.env.QUAYSIDE_TEST_SEED ?? 18);
    const model = await modelOf('walk', seed);
    const { random, store } = model;
    const steps = {
      add: () => model.add(1 + random(5)),
      upkeep: () => model.add(4).then(() => extendIndexes(services)),
      restore: () => model.goBack(2).then(() => model.add(2)),
      async expire() {
        const expired = model.versions.splice(0, 2);
        await dropIndex(store, model.feed, expired[1].at, random(3) === 0);
        await model.remove(expired);
      },
      async damage() {
        for (const key of await stack.keys(INDEX)) {
          const bytes = await store.get(key);
          await store.put(key, bytes.fill(0, bytes.length - 1 - random(bytes.length)));
        }
      },
    };
    await model.add(8);
    const left = Object.keys(steps).flatMap((name) => [name, name]);
    while (left.length > 0) {
      const [name] = left.splice(random(left.length), 1);
      await steps[name]();
      for (let turn = 0; turn < 2; turn++) await check(model, KEYS[random(KEYS.length)], `seed ${seed}, after ${name}`);
    }
    assert.ok(count(/record-index.* range/) > 0);
  });
});
