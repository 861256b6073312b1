import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { createServer } from 'node:tls';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { FirehoseApi } from '#dist/test/support/firehose-api.js';
import { PrivateAuthority } from '#dist/test/support/private-authority.js';
import { scratchFolder } from '#dist/test/support/scratch.js';
import { Stack } from '#dist/test/support/stack.js';
import { putFiles, TestSource } from '../jobs/pull/helpers.js';

describe('Temporal behind mutual TLS', () => {
  const authority = new PrivateAuthority();
  const pathOf = (name) => authority.pathOf(name);
  const clients = [];
  let stack, partner, proxy, withoutCertificate, withCertificate;
  let refused = 0;

  before(async () => {
    authority.certify('quayside', 'extendedKeyUsage=clientAuth');
    [stack, partner] = await Promise.all([Stack.start(), startFaultServer()]);
    const [host, port] = stack.env.TEMPORAL_ADDRESS.split(':');
    const [ca, cert, key] = ['ca.pem', 'server.pem', 'server.key'].map((name) => readFileSync(pathOf(name)));
    proxy = createServer({ ca, cert, key, requestCert: true, ALPNProtocols: ['h2'], noDelay: true }, (socket) => {
      clients.push(socket.getPeerCertificate().subject.CN);
      const upstream = connect({ host, port, noDelay: true }).on('error', () => socket.destroy());
      socket.on('error', () => {}).on('close', () => upstream.destroy());
      socket.pipe(upstream).pipe(socket);
    }).on('tlsClientError', () => refused++);
    await once(proxy.listen(0, '127.0.0.1'), 'listening');
    withoutCertificate = {
      TEMPORAL_ADDRESS: `127.0.0.1:${proxy.address().port}`,
      TEMPORAL_TLS_SERVER_CA_CERT_PATH: pathOf('ca.pem'),
      TEMPORAL_TLS_SERVER_NAME: 'temporal.test',
    };
    withCertificate = {
      ...withoutCertificate,
      TEMPORAL_TLS_CLIENT_CERT_PATH: pathOf('quayside.pem'),
      TEMPORAL_TLS_CLIENT_KEY_PATH: pathOf('quayside.key'),
    };
  });
  after(async () => {
    await Promise.all([stack.stop(), partner.stop()]);
    proxy.close();
  });

  it('serves a worker, a command and the API that show a certificate', async () => {
    const [, node] = await Promise.all([stack.serve('worker', withCertificate), stack.serve('api', withCertificate)]);
    putFiles(partner.folder, { 'a.csv': 'whole' });
    const source = await TestSource.create(stack, partner);
    await stack.output(['run', source.name], { ...withCertificate, QUAYSIDE_HOME: scratchFolder('elsewhere') });
    await source.assertHolds({ 'a.csv': 'whole' });
    const { body } = await new FirehoseApi(node.url, stack.env.QUAYSIDE_TOKEN).call('GET', '/v1/status');
    assert.deepEqual(body.problems, []);
    assert.deepEqual({ clients: new Set(clients), refused }, { clients: new Set(['quayside']), refused: 0 });
    await node.stop();
  });

  for (const command of [['worker'], ['run', 'any'], ['status']]) {
    it(`tells ${command[0]} that a client certificate is missing`, async () => {
      const before = refused;
      const { stdout, stderr } = await stack.run(command, withoutCertificate);
      assert.match(stdout + stderr, /Temporal at 127\.0\.0\.1:\d+.*client certificate.*TEMPORAL_TLS_CLIENT_CERT_PATH/s);
      assert.ok(refused > before);
    });
  }

  for (const { what, key, message } of [
    { what: 'a certificate without its key', key: undefined, message: /needs both/ },
    { what: 'a file that is not there', key: pathOf('none.key'), message: /TEMPORAL_TLS_.*none\.key/ },
    { what: "another certificate's key", key: pathOf('server.key'), message: /TEMPORAL_TLS_.*mismatch/ },
  ]) {
    it(`refuses ${what}`, async () => {
      const { status, stderr } = await stack.run(['run', 'any'], {
        ...withCertificate,
        TEMPORAL_TLS_CLIENT_KEY_PATH: key,
      });
      assert.match(stderr, message);
      assert.equal(status, 2);
    });
  }
});
