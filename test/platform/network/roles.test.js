import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { redact } from '#dist/domain/redaction.js';
import { BucketRequests } from '#dist/platform/store/bucket-requests.js';
import { closeMinioClient, createMinioClient } from '#dist/platform/store/minio-client.js';
import { Store } from '#dist/platform/store/store.js';
import { uploadStream } from '#dist/platform/store/upload-stream.js';
import { withEnvironment } from '#dist/test/support/own-environment.js';
import { skipWithoutProxies, startTinyproxy } from '#dist/test/support/proxies.js';
import { RoleServer } from '#dist/test/support/role-server.js';
import { Stack } from '#dist/test/support/stack.js';
import { refuse, startStoreProxy } from '#dist/test/support/store-proxy.js';

const WITHOUT_KEYS = { MINIO_ACCESS_KEY: undefined, MINIO_SECRET_KEY: undefined };
const PART_BYTES = 5 << 20;

describe("a store with a role's credentials", () => {
  let stack, role, proxy;

  before(async function () {
    skipWithoutProxies(this);
    [stack, proxy] = await Promise.all([Stack.start({ servers: ['minio'] }), startTinyproxy()]);
    role = await RoleServer.start(stack.services.store.settings);
  });
  after(() => Promise.all([stack, role, proxy].map((one) => one?.stop())));

  const openBucket = (kind, more) =>
    stack.run(['reseal'], {
      ...WITHOUT_KEYS,
      MINIO_CREDENTIALS: 'aws',
      HTTP_PROXY: proxy.url,
      ...role.env(kind),
      ...more,
    });

  it("takes an instance's keys without the proxy, and a web identity's through it", async () => {
    for (const [kind, requests] of [
      ['instance', []],
      ['web identity', [`POST ${role.url}/`]],
    ]) {
      const before = role.issued.length;
      const { status, stderr } = await openBucket(kind, { NODE_USE_ENV_PROXY: '1' });
      assert.equal(status, 0, stderr);
      assert.deepEqual({ keys: role.issued.length - before, requests: proxy.requests() }, { keys: 1, requests });
    }
  });

  it('gives status 3 if there is no role, or after one request if the identity is refused', async () => {
    const before = role.paths.length;
    role.identity = 'another';
    const [none, refused] = await Promise.all([openBucket('none'), openBucket('web identity')]);
    assert.match(none.stderr, /Found no AWS credentials/);
    assert.match(refused.stderr, /AWS refused.*InvalidIdentityToken/);
    assert.deepEqual(
      { none: none.status, refused: refused.status, requests: role.paths.length - before },
      { none: 3, refused: 3, requests: 1 },
    );
  });

  it('asks for no role unless it is told to', async () => {
    const before = role.paths.length;
    const { status } = await openBucket('container', { MINIO_CREDENTIALS: undefined });
    assert.deepEqual({ status, requests: role.paths.length - before }, { status: 2, requests: 0 });
  });

  describe('in a long run', () => {
    const expired = new Set();
    const used = [];
    let gate, requests, store, refusals;

    before(async () => {
      gate = await startStoreProxy(stack.env.MINIO_ENDPOINT);
      gate.handle = ({ headers }, reply, forward) => {
        used.push(headers['x-amz-security-token']);
        if (!expired.has(used.at(-1))) return forward();
        refusals++;
        refuse(reply, 400, 'ExpiredToken', 'The provided token has expired.');
      };
      const settings = {
        ...stack.services.store.settings,
        ...WITHOUT_KEYS,
        endpoint: gate.endpoint,
        credentials: 'aws',
      };
      requests = new BucketRequests(createMinioClient(settings), settings);
      store = new Store(requests);
    });
    after(() => gate && (closeMinioClient(requests.client), gate.stop()));

    const inRole = (work) => () => ((refusals = 0), withEnvironment(role.env('instance'), work));
    const expireAll = () => role.issued.forEach(({ Token }) => expired.add(Token));

    it(
      'renews keys before they expire, and waits out a source that is down',
      inRole(async () => {
        role.lifeMs = 300;
        await store.put('first', '');
        role.isDown = true;
        await sleep(role.lifeMs);
        expireAll();
        await assert.rejects(store.with({ attempts: 1 }).put('second', ''), {
          type: 'StoreUnavailable',
          message: /cannot get AWS credentials/,
        });
        Object.assign(role, { isDown: false, lifeMs: 3_600_000 });
        await store.put('third', '');
        assert.equal(refusals, 0);
        assert.equal(redact(used.at(-1)), '***');
      }),
    );

    it(
      'renews refused keys once for all the requests that used them',
      inRole(async () => {
        await store.put('fourth', '');
        const before = role.issued.length;
        expireAll();
        await Promise.all(Array.from({ length: 12 }, (_, index) => store.put(`small-${index}`, 'x')));
        assert.deepEqual({ refusals, renewals: role.issued.length - before }, { refusals: 12, renewals: 1 });
      }),
    );

    it(
      'goes on with new keys between the parts of one upload',
      inRole(async () => {
        const content = randomBytes(2 * PART_BYTES + 100);
        async function* source(start, end) {
          if (start === 2 * PART_BYTES && refusals === 0) expireAll();
          yield content.subarray(start, end);
        }
        await uploadStream(requests, { key: 'large', size: content.length, headers: {} }, source, PART_BYTES);
        assert.ok((await store.get('large')).equals(content));
        assert.equal(refusals, 1);
      }),
    );
  });
});
