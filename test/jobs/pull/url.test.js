import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { gzipSync } from 'node:zlib';
import { findSecret } from '#dist/test/support/find-secret.js';
import { Stack } from '#dist/test/support/stack.js';
import { TestSource } from './helpers.js';

describe('a url source', () => {
  let stack;
  let count = 0;
  const servers = [];

  /** Answers with each handler in turn, and with the last from then on. */
  async function serve(...handlers) {
    const requests = [];
    const server = createServer((request, response) =>
      (handlers[requests.push(request.headers) - 1] ?? handlers.at(-1))(response, request),
    );
    await once(server.listen(0, '127.0.0.1'), 'listening');
    servers.push(server);
    return { requests, origin: `http://127.0.0.1:${server.address().port}` };
  }

  async function sourceAt(origin, path = '/token-in-path.csv?key=token-in-query') {
    const source = new TestSource(stack, `web${count++}`);
    await source.configure({ url: origin + path, headers: { 'X-Key': 'token-in-header' } });
    return source;
  }

  const status = (code, headers) => (response) => response.writeHead(code, headers).end();

  before(async () => {
    stack = await Stack.start();
    await stack.serve('worker');
  });
  after(() => Promise.all([stack.stop(), ...servers.map((server) => once(server.close(), 'close'))]));

  it('fetches once, and then asks whether it has changed', async () => {
    const { origin, requests } = await serve((response, { headers }) =>
      headers['if-none-match'] === '"1"'
        ? response.writeHead(304).end()
        : response.writeHead(200, { etag: '"1"', 'content-encoding': 'gzip' }).end(gzipSync('id\n1\n')),
    );
    const source = await sourceAt(origin);
    assert.equal((await source.pull()).versions, 1);
    assert.equal((await source.pull()).skipped, 1);
    assert.equal(requests[0]['x-key'], 'token-in-header');
    await source.assertHolds({ [`${source.name}.csv`]: 'id\n1\n' });
  });

  it('gives its file to each feed that shares it, and to a later one without a download', async () => {
    const { origin, requests } = await serve((response, { headers }) =>
      headers['if-none-match']
        ? response.writeHead(304).end()
        : response.writeHead(200, { etag: '"1"' }).end('id\n1\n'),
    );
    const source = new TestSource(stack, `web${count++}`);
    const pullWith = async (...names) => {
      const feeds = Object.fromEntries(names.map((name) => [name, { match: '*.csv' }]));
      await source.configure({ url: `${origin}/a.csv`, local_copy: false, feeds });
      return source.pull();
    };
    assert.equal((await pullWith('a', 'b')).versions, 2);
    assert.equal((await pullWith('a', 'b', 'c')).skipped, 1);
    assert.equal((await pullWith('unrelated')).versions, 1);
    for (const feed of ['a', 'b', 'c', 'unrelated']) assert.deepEqual(await source.versionsOf(feed), ['id\n1\n']);
    assert.deepEqual({ requests: requests.length, local: source.localFiles() }, { requests: 3, local: [] });
  });

  it('retries a 503, a 429 and a cut, and records only the whole file', async () => {
    const cut = (response) => response.writeHead(200, { 'content-length': 100 }).write('<a>', () => response.destroy());
    const whole = (response) => response.writeHead(200, { 'content-type': 'application/xml' }).end('<a/>');
    const source = await sourceAt((await serve(status(503), status(429), cut, whole)).origin, '/feed.php');
    assert.equal((await source.pull()).attempts, 4);
    assert.deepEqual(await source.versionsOf(`${source.name}.xml`), ['<a/>']);
  });

  it('stores a large file while it arrives, and nothing of one that is cut', async () => {
    const content = randomBytes(9_000_000);
    const cut = (response) =>
      response
        .writeHead(200, { 'content-length': content.length })
        .write(content.subarray(1), () => response.destroy());
    const source = await sourceAt((await serve(cut, (response) => response.end(content))).origin);
    assert.equal((await source.pull()).attempts, 2);
    await source.assertHolds({ [`${source.name}.csv`]: content });
    assert.equal((await source.versionsOf(`${source.name}.csv`)).length, 1);
  });

  it('takes a gzip stream that was cut short for a cut, though its framing is whole', async () => {
    const zipped = gzipSync('id\n1\n2\n');
    const reply = (bytes) => (response) => response.writeHead(200, { 'content-encoding': 'gzip' }).end(bytes);
    const source = await sourceAt((await serve(reply(zipped.subarray(0, -10)), reply(zipped))).origin);
    assert.equal((await source.pull()).attempts, 2);
    assert.deepEqual(await source.versionsOf(`${source.name}.csv`), ['id\n1\n2\n']);
  });

  for (const [code, type] of [
    [401, 'AuthenticationFailed'],
    [404, 'DirectoryNotFound'],
  ]) {
    it(`stops at once on ${code}`, async () => {
      const { origin, requests } = await serve(status(code));
      assert.deepEqual([(await (await sourceAt(origin)).pull()).type, requests.length], [type, 1]);
    });
  }

  it('follows a redirect, without passing its secrets to another origin', async () => {
    const other = await serve((response) => response.end('id\n1\n'));
    const first = await serve(status(302, { location: '/moved' }), status(307, { location: other.origin }));
    const source = await sourceAt(first.origin.replace('//', '//user:token-in-login@'));
    assert.equal((await source.pull()).versions, 1);
    const secretsIn = (headers) => [headers['x-key'], headers.authorization];
    assert.deepEqual(secretsIn(first.requests[1]), ['token-in-header', `Basic ${btoa('user:token-in-login')}`]);
    assert.deepEqual(secretsIn(other.requests[0]), [undefined, undefined]);
  });

  it('left no part of a URL or header anywhere', async () => {
    assert.deepEqual(await findSecret(stack, 'token-in-'), []);
    assert.ok(!(await stack.keys()).join().includes('token-in-'));
  });
});
