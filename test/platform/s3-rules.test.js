import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { versionWriter } from '#dist/jobs/history/version-writer.js';
import { BucketRequests } from '#dist/platform/store/bucket-requests.js';
import { bulkWriter } from '#dist/platform/store/bulk-writer.js';
import { createMinioClient } from '#dist/platform/store/minio-client.js';
import { openStore } from '#dist/platform/store/open-store.js';
import { uploadStream } from '#dist/platform/store/upload-stream.js';
import { Stack } from '#dist/test/support/stack.js';
import { refuse, startStoreProxy } from '#dist/test/support/store-proxy.js';
import { until } from '#dist/test/support/wait.js';
import { actAsS3 } from './strict-s3.js';

const IDLE_LIMIT_MS = 13_000;

const inChunks = (bytes, chunkBytes, before) =>
  async function* (start, end) {
    for (let at = start; at < end; at += chunkBytes) {
      await before?.(Math.min(end, at + chunkBytes));
      yield bytes.subarray(at, Math.min(end, at + chunkBytes));
    }
  };

describe("a bucket with Object Lock, under S3's rules", () => {
  let stack, proxy, settings, store, writes;
  const outcomesOf = (key) => writes.filter(({ url }) => url.includes(key)).map(({ outcome }) => outcome);

  before(async () => {
    stack = await Stack.start({ servers: ['minio'] });
    proxy = await startStoreProxy(stack.env.MINIO_ENDPOINT);
    settings = { ...stack.services.store.settings, endpoint: proxy.endpoint, bucket: 'locked' };
    const client = createMinioClient(settings);
    await client.makeBucket('locked', settings.region, { ObjectLocking: true });
    // Its types say that it returns nothing.
    await Promise.resolve(client.setObjectLockConfig('locked', { mode: 'COMPLIANCE', unit: 'Days', validity: 1 }));
    actAsS3(proxy, { idleLimitMs: IDLE_LIMIT_MS });
    store = await openStore(settings);
  });
  beforeEach(() => (writes = actAsS3(proxy, { idleLimitMs: IDLE_LIMIT_MS })));
  after(async () => {
    proxy.stop();
    await stack.stop();
  });

  it('takes every kind of write, since each carries a checksum', async () => {
    const client = createMinioClient(settings);
    const bare = { method: 'PUT', bucketName: 'locked', objectName: 'bare' };
    await assert.rejects(client.makeRequestAsync(bare, 'text'), { code: 'InvalidRequest' });

    const large = randomBytes(11_000_000);
    const crowd = Array.from({ length: 10 }, (_, n) => ({ key: `crowd/${n}`, body: randomBytes(n), metadata: {} }));
    await store.put('put', 'Città');
    await store.put('empty', '');
    await store.create('created', 'once');
    await store.putStream('streamed', large.length, inChunks(large, 300_000), { name: 'kept' });
    await store.copy('streamed', 'copied');
    await Promise.all(crowd.map(bulkWriter(store)));
    const inParts = { key: 'in-parts', size: large.length, headers: {} };
    await uploadStream(new BucketRequests(client, settings), inParts, inChunks(large, 300_000), 5 << 20);

    const wanted = { put: 'Città', empty: '', created: 'once', streamed: large, copied: large, 'in-parts': large };
    for (const [key, body] of [...Object.entries(wanted), ...crowd.map((one) => [one.key, one.body])])
      assert.ok(Buffer.from(body).equals(await store.get(key)), key);
    assert.deepEqual(outcomesOf('in-parts'), ['stored', 'stored', 'stored']);
    for (const objectName of ['put', 'streamed', 'in-parts', 'crowd/9']) {
      const { headers } = await client.makeRequestAsyncOmit({ method: 'HEAD', bucketName: 'locked', objectName });
      assert.deepEqual(
        { objectName, lock: headers['x-amz-object-lock-mode'], encoding: headers['content-encoding'] },
        { objectName, lock: 'COMPLIANCE', encoding: undefined },
      );
    }
    assert.deepEqual((await store.stat('copied')).metadata, { name: 'kept' });
  });

  it('gets a stream whole, however its size and its chunks fall on the frames', async () => {
    const nearFrames = fc
      .tuple(fc.nat(3), fc.integer({ min: -2, max: 2 }))
      .map(([n, off]) => Math.max(1, n * 2 ** 19 + off));
    const bytes = randomBytes(2 << 20);
    await fc.assert(
      fc.asyncProperty(nearFrames, fc.constantFrom(4_099, 2 ** 19 - 1, 2 ** 19, 2 ** 21), async (size, chunkBytes) => {
        await store.putStream('framed', size, inChunks(bytes, chunkBytes));
        assert.ok(bytes.subarray(0, size).equals(await store.get('framed')));
      }),
      { seed: 1, numRuns: 25 },
    );
  });

  it('sends again a write that was damaged on its way', async () => {
    const damaged = new Set();
    proxy.handle = async (incoming, _reply, forward) => {
      if (incoming.method !== 'PUT' || damaged.has(incoming.url)) return forward();
      damaged.add(incoming.url);
      const body = Buffer.concat(await incoming.toArray());
      body[500] ^= 1;
      return forward(body);
    };
    const bytes = randomBytes(100_000);
    await store.put('damaged/put', bytes);
    await store.putStream('damaged/stream', bytes.length, inChunks(bytes, 10_000));
    assert.equal(damaged.size, 2);
    assert.deepEqual([await store.get('damaged/put'), await store.get('damaged/stream')], [bytes, bytes]);
  });

  it('stores a download once that is slow from its start, or pauses for longer than a write may idle', async () => {
    const bytes = randomBytes(2_000_000);
    const rest = sleep(IDLE_LIMIT_MS + 1_000, 'its hash');
    const record = (feed, arrivedBytes) =>
      versionWriter(store)(
        { feed, at: '2027-01-02T06:00:00Z', extension: '.bin', name: 'a.bin', size: bytes.length },
        { sha256: rest, content: inChunks(bytes, 500_000, (needed) => needed > arrivedBytes && rest) },
      );
    await Promise.all([record('slow', 0), record('pausing', 1_000_000)]);
    for (const name of ['history/2027-01-02T06:00:00Z.bin', 'latest.bin']) {
      assert.deepEqual(outcomesOf(`locked/raw/slow/${name}`), ['stored']);
      assert.deepEqual(outcomesOf(`locked/raw/pausing/${name}`), ['broken off', 'stored']);
      for (const feed of ['slow', 'pausing']) assert.ok(bytes.equals(await store.get(`raw/${feed}/${name}`)));
    }
  });

  it('looks again for a known object that a node which has just started calls missing', async () => {
    await store.put('known', 'content');
    let denials = 0;
    proxy.handle = (_incoming, reply, forward) =>
      denials < 2 ? (denials++, refuse(reply, 404, 'NoSuchKey', 'The specified key does not exist.')) : forward();
    const body = await store.openStream('known', { start: 3, end: 7 });
    assert.deepEqual({ text: String(await body.toArray()), denials }, { text: 'tent', denials: 2 });
  });

  it('gives up the requests that wait for an answer when it is told to', async () => {
    let held = 0;
    proxy.handle = () => held++;
    const stop = new AbortController();
    const stoppable = store.with({ signal: stop.signal, attempts: Infinity });
    const requests = [stoppable.get('a'), stoppable.put('a', 'b'), stoppable.listAll(''), stoppable.remove(['a'])];
    await until('all are held', () => held === requests.length);
    stop.abort();
    await Promise.all(requests.map((request) => assert.rejects(request, { name: 'AbortError' })));
  }).timeout(30_000);

  for (const [habit, lookMs, message] of [
    ['ignores create-only writes', Infinity, /ignores "If-None-Match: \*"/],
    ['honours create-only writes one at a time, but not in a race', 200, /let [234] of 4 writers create one object/],
  ]) {
    it(`is refused as the store if it ${habit}`, async () => {
      const firstSeenMs = new Map();
      let overwritten = 0;
      proxy.handle = (incoming, reply, forward) => {
        if (!incoming.headers['if-none-match']) return forward();
        const isFirst = !firstSeenMs.has(incoming.url);
        if (isFirst) firstSeenMs.set(incoming.url, performance.now());
        if (isFirst || performance.now() - firstSeenMs.get(incoming.url) > lookMs) return forward();
        overwritten++;
        return sleep(250).then(() => reply.end());
      };
      await assert.rejects(openStore({ ...settings, bucket: 'racy' }), { type: 'BadConfiguration', message });
      assert.ok(overwritten > 0);
    });
  }
});
