import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { mock } from 'node:test';
import { parseProxy } from '#dist/platform/http/proxy.js';
import { connectThrough } from '#dist/platform/http/tunnel.js';
import { LOOPBACK } from '#dist/worker/local/ports.js';
import { cleanUpAfterEach, connect as connectSftp } from './sftp/sessions.js';

describe('a port that speaks another protocol', () => {
  const use = cleanUpAfterEach();

  async function serve(talk) {
    const server = createServer((socket) => void talk(socket.on('error', () => {}).resume()));
    await once((await use(server)).listen(0, LOOPBACK), 'listening');
    const { port } = server.address();
    return { port, directory: '/', connection: { host: LOOPBACK, port, username: 'u', password: 'a password' } };
  }

  it('is known as FTP by its greeting, unless SSH follows', async () => {
    await assert.rejects(connectSftp(await serve((socket) => socket.write('220 (vsFTPd 3.0.3)\r\n'))), {
      type: 'BadConfiguration',
      message: /greets as an FTP server.* Use ftp in place of sftp/,
    });
    await assert.rejects(connectSftp(await serve((socket) => socket.end('220 Main Street\r\nSSH-2.0-x\r\n'))), {
      type: 'NetworkError',
    });
  });

  describe('as a proxy', () => {
    afterEach(() => mock.timers.reset());

    async function tunnel(scheme, talk) {
      const { port } = await serve(talk);
      return connectThrough(parseProxy(`${scheme}://${LOOPBACK}:${port}`, 'HTTPS_PROXY'), { host: LOOPBACK, port }, {});
    }

    for (const scheme of ['socks5', 'https']) {
      it(`is given up early if it is silent at ${scheme}://`, async () => {
        mock.timers.enable({ apis: ['setTimeout'] });
        await assert.rejects(
          tunnel(scheme, (socket) => socket.once('data', () => mock.timers.tick(10_000))),
          new RegExp(`silent for 10 s.*Check that ${scheme}:// in HTTPS_PROXY .* Most proxies need http://`),
        );
      });
    }

    it('gets the same hint if it hangs up', () =>
      assert.rejects(
        tunnel('http', (socket) => socket.once('data', () => socket.end())),
        /Check that http:\/\/ in HTTPS_PROXY .* It may need socks5/,
      ));

    it('is not taken for a firewall when the login times out first', async () => {
      const silent = await serve(() => {});
      const settings = { proxy: `socks5://${LOOPBACK}:${silent.port}`, login_timeout: '50ms' };
      await assert.rejects(connectSftp(silent, settings), /within 50ms\. Check that socks5:\/\/ in proxy/);
    });
  });
});
