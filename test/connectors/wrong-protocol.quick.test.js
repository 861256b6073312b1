import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { mock } from 'node:test';
import { TLSSocket } from 'node:tls';
import { openSession } from '#dist/connectors/s3/open-session.js';
import { s3SourceSchema } from '#dist/connectors/s3/schema.js';
import { parseProxy } from '#dist/platform/http/proxy.js';
import { connectThrough } from '#dist/platform/http/tunnel.js';
import { generateCertificate } from '#dist/test/support/ftp-servers.js';
import { LOOPBACK } from '#dist/worker/local/ports.js';
import { connect as connectFtp } from './ftp/sessions.js';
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

  it('is known as SSH by its greeting', async () =>
    assert.rejects(connectFtp(await serve((socket) => socket.write('SSH-2.0-OpenSSH_9.2\r\n'))), {
      type: 'BadConfiguration',
      message: /greets as an SSH server.* Use sftp in place of ftp/,
    }));

  // Only a vsftpd that runs as root checks the account's folder.
  for (const [command, type, message] of [
    ['PASS', 'Unsupported', /^\S+ broke off TLS after the password.*allow_writeable_chroot=YES\.$/],
    ['USER', 'NetworkError', /^The connection to \S+ was lost: the server broke off TLS\.$/],
  ]) {
    it(`is explained if it answers ${command} in plain text, inside TLS`, async () => {
      const { certFile, keyFile } = await generateCertificate([LOOPBACK]);
      const [cert, key] = [certFile, keyFile].map((file) => readFileSync(file, 'utf8'));
      const server = await serve((socket) => {
        const secure = new TLSSocket(socket, { isServer: true, cert, key }).on('error', () => {});
        secure.on('data', (line) =>
          line.includes(command) ? socket.write('500 OOPS: chroot\r\n') : secure.write('331 Next\r\n'),
        );
        secure.write('220 Hello\r\n');
      });
      await assert.rejects(connectFtp(server, { tls: 'implicit', ca: cert }), { type, message });
    });
  }

  for (const [scheme, message] of [
    ['http', /answered HTTP 400, .* write https:\/\/ in endpoint\.$/],
    ['https', /does not speak TLS\. .* write http:\/\//],
  ]) {
    it(`is named as the fault of a bucket's ${scheme}:// endpoint`, async () => {
      const reply = 'HTTP/1.0 400 Bad Request\r\n\r\nClient sent an HTTP request to an HTTPS server.\n';
      const { port } = await serve((socket) => socket.once('data', () => socket.end(reply)));
      const bucket = {
        endpoint: `${scheme}://${LOOPBACK}:${port}`,
        bucket: 'drop',
        access_key: 'a',
        secret_key: 'a secret',
      };
      await assert.rejects(openSession(s3SourceSchema.parse(bucket), {}), { type: 'BadConfiguration', message });
    });
  }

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
