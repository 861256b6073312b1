import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect as connectTo, createServer } from 'node:net';
import { join } from 'node:path';
import { connectionSchema } from '#dist/connectors/sftp/schema.js';
import { firehoseSchema } from '#dist/jobs/firehose/schema.js';
import { masked, unmasked } from '#dist/platform/schemas/secrets.js';
import { firehoseDocument } from '#dist/test/support/firehose-api.js';
import { startOpenSsh } from '#dist/test/support/openssh.js';
import { ELSEWHERE, skipWithoutProxies, startDante, startTinyproxy } from '#dist/test/support/proxies.js';
import { memoryPins } from '#dist/test/support/sftp-server.js';
import { startSilentHost } from '#dist/test/support/silent-host.js';
import { until } from '#dist/test/support/wait.js';
import { freePort } from '#dist/worker/local/ports.js';
import { assertSameFiles, fetchAll } from '../files.js';
import { cleanUpAfterEach, connect, put } from './sessions.js';

describe('SFTP through a proxy', () => {
  const using = cleanUpAfterEach();
  let server, jump, tinyproxy, dante, files;

  before(async function () {
    skipWithoutProxies(this);
    [server, jump, tinyproxy, dante] = await Promise.all([
      startOpenSsh(),
      startOpenSsh(),
      startTinyproxy({ password: 'proxy-word' }),
      startDante(),
    ]);
    files = new Map([['a', put(server, 'a', 3 << 20)]]);
  });
  after(() => Promise.all([server, jump, tinyproxy, dante].map((one) => one?.stop())));

  const KINDS = {
    'HTTP CONNECT': {
      url: () => tinyproxy.url,
      saw: (port) => tinyproxy.requests().includes(`CONNECT 127.0.0.1:${port}`),
    },
    SOCKS5: { url: () => dante.url, saw: (port) => dante.log().includes(`127.0.0.1.${port}`) },
  };

  /** A proxy for the server alone, which sends its last reply and the server's banner in one packet. */
  async function startHastyProxy(dialogue) {
    async function serve(near) {
      const reply = await dialogue(
        async () => (await once(near, 'data'))[0],
        near.on('error', () => {}),
      );
      if (!reply) return;
      const far = connectTo(server.port, '127.0.0.1').on('error', () => {});
      near.on('close', () => far.destroy()).write(Buffer.concat([Buffer.from(reply), ...(await once(far, 'data'))]));
      near.pipe(far).pipe(near);
    }
    const proxy = createServer((near) => void serve(near));
    await once(proxy.listen(0, '127.0.0.1'), 'listening');
    return { address: `127.0.0.1:${proxy.address().port}`, stop: () => proxy.close() };
  }

  for (const [kind, { url, saw }] of Object.entries(KINDS)) {
    it(`transfers over ${kind}, under the host key that was pinned without a proxy`, async () => {
      const pins = memoryPins();
      await using(connect(server, {}, { pins }));
      const session = await using(connect(server, { proxy: url() }, { pins: { ...pins, pin: assert.fail } }));
      files.set('b', files.get('a').subarray(kind.length));
      await session.upload(join(server.directory, 'b'), files.get('b'));
      assertSameFiles(await fetchAll(session, server.directory), files);
      await until('the proxy has logged it', () => saw(server.port));
    });

    it(`reaches a jump host over ${kind}`, async () => {
      const session = await using(connect(server, { proxy: url(), jump: jump.connection }));
      assertSameFiles(await fetchAll(session, server.directory), files);
      await until('the proxy has logged it', () => saw(jump.port));
    });

    it(`says what the ${kind} proxy forbids, cannot reach, or that it is down`, async () => {
      const port = await freePort();
      await assert.rejects(connect(server, { proxy: url(), host: kind === 'SOCKS5' ? ELSEWHERE : '127.0.0.3' }), {
        type: 'ProxyRefused',
        message: /^The proxy at .* does not allow a connection to .* to allow it\.$/,
      });
      await assert.rejects(connect(server, { proxy: url(), port }), {
        type: 'NetworkError',
        message: /the proxy at .* could not reach/,
      });
      await assert.rejects(connect(server, { proxy: url().replace(/\d+$/, port) }), {
        type: 'NetworkError',
        message: /the proxy at .* does not answer \(ECONNREFUSED\)/,
      });
    });
  }

  it('logs in to a SOCKS5 proxy, and loses no banner that comes with its reply', async () => {
    const { address } = await using(
      startHastyProxy(async (read, socket) => {
        if (!(await read()).subarray(2).includes(2)) return void socket.end(Buffer.from([5, 255]));
        socket.write(Buffer.from([5, 2]));
        if (!String(await read()).endsWith('p@ss/word')) return void socket.end(Buffer.from([1, 1]));
        socket.write(Buffer.from([1, 0]));
        await read();
        return [5, 0, 0, 1, 0, 0, 0, 0, 0, 0];
      }),
    );
    const session = await using(connect(server, { proxy: `socks5://staff:p%40ss%2Fword@${address}` }));
    assertSameFiles(await fetchAll(session, server.directory), files);
    for (const [login, message] of [
      ['', /needs a login/],
      ['staff:other@', /refused the login/],
    ])
      await assert.rejects(connect(server, { proxy: `socks5://${login}${address}` }), {
        type: 'ProxyRefused',
        message,
      });
  });

  it('loses no banner that comes with the reply to CONNECT', async () => {
    const { address } = await using(startHastyProxy((read) => read().then(() => 'HTTP/1.1 200 OK\r\n\r\n')));
    const session = await using(connect(server, { proxy: `http://${address}` }));
    assertSameFiles(await fetchAll(session, server.directory), files);
  });

  it('gives up on a silent proxy, and leaves no socket', async () => {
    const silent = await using(startSilentHost());
    for (const scheme of ['http', 'socks5'])
      await assert.rejects(connect(server, { proxy: `${scheme}://127.0.0.1:${silent.port}`, login_timeout: '200ms' }), {
        type: 'NetworkError',
        message: /through the proxy at .* within 200ms/,
      });
    await until('the sockets are closed', () => silent.held() === 0);
  });

  it('refuses a proxy of another kind', () => {
    const { error } = connectionSchema.safeParse({ ...server.connection, proxy: 'socks4://127.0.0.1:1' });
    assert.deepEqual(
      error.issues.map(({ path }) => path),
      [['proxy']],
    );
  });

  it("masks a firehose's proxy, and sends no stored secret through another one", () => {
    const stored = firehoseSchema.parse(firehoseDocument(server, {}, { proxy: tinyproxy.url }));
    const shown = masked(firehoseSchema, stored);
    assert.ok(!JSON.stringify(shown).includes('proxy-word'));
    assert.deepEqual(unmasked(firehoseSchema, firehoseSchema.parse(shown), stored), stored);
    for (const proxy of [dante.url, undefined]) {
      shown.output.sftp.proxy = proxy;
      assert.throws(() => unmasked(firehoseSchema, shown, stored), /output\.sftp\.proxy has changed/);
    }
  });
});
