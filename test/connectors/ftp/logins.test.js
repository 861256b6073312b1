import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect as connectTcp, createServer } from 'node:net';
import { isLimit } from '#dist/connectors/ftp/login.js';
import { startRelay } from '#dist/test/support/delay-proxy.js';
import { generateCertificate } from '#dist/test/support/ftp-servers.js';
import { until } from '#dist/test/support/wait.js';
import { freePort, LOOPBACK } from '#dist/worker/local/ports.js';
import { assertSame, assertSameFiles, fetchAll, fetchFile, KIB, remote } from '../files.js';
import { cleanUpAfterEach, put, putMany } from '../sftp/sessions.js';
import { BOTH, connect, countOf, describeWith } from './sessions.js';

describeWith(BOTH, 'an FTP login', (start, name) => {
  const use = cleanUpAfterEach();
  const limitedTo = (count) => ({ config: [name === 'vsftpd' ? `max_clients=${count}` : `MaxClients ${count}`] });

  for (const tls of ['implicit', 'none']) {
    it(`moves files with tls: ${tls}`, async () => {
      const server = await use(start({ tls }));
      const files = putMany(server, 12, 40 * KIB).set('sent', Buffer.from('a\r\nb\nc'));
      const session = await use(connect(server));
      await session.upload(remote(server, 'sent'), files.get('sent'));
      assertSameFiles(await fetchAll(session, server.directory), files);
    });
  }

  it('sends a wrong password once, and no password to a server that it does not trust', async () => {
    const server = await use(start());
    const ca = readFileSync((await generateCertificate([LOOPBACK])).certFile, 'utf8');
    for (const settings of [{ ca }, { ca: undefined }])
      await assert.rejects(connect(server, settings), { type: 'CertificateNotTrusted', message: /ca_file/ });
    await assert.rejects(connect(server, { host: 'localhost' }), { type: 'CertificateNotTrusted', message: /name/ });
    await assert.rejects(connect(server, { tls: 'none', ca: undefined }), {
      type: 'BadConfiguration',
      message: /demands TLS/,
    });
    await assert.rejects(connect(server, { tls: 'implicit' }), { type: 'BadConfiguration', message: /port and tls/ });

    const traced = [];
    const wrong = connect(server, { password: 'not-the-password' }, { trace: (line) => traced.push(line) });
    await assert.rejects(wrong, { type: 'AuthenticationFailed' });
    await until('the server has logged it', () => countOf(server, 'PASS') > 0);
    assert.equal(countOf(server, 'PASS'), 1);
    assert.ok(traced.includes('> PASS ###') && !traced.join().includes('not-the-password'));
  });

  it('never falls back to plain text', async () => {
    const server = await use(start({ tls: 'none' }));
    await assert.rejects(connect(server, { tls: 'explicit' }), { type: 'BadConfiguration', message: /refused TLS/ });
    assert.equal(countOf(server, 'USER'), 0);
  });

  it('makes do with the connections that the server allows', async () => {
    const server = await use(start(limitedTo(2)));
    const files = putMany(server, 60, KIB);
    const traced = [];
    const session = await use(connect(server, {}, { trace: (line) => traced.push(line) }));
    session.expect({ files: 60, bytes: 0 });
    await until('a login is turned away', () => traced.some((line) => /without a further.*turned/.test(line)));
    assertSameFiles(await fetchAll(session, server.directory), files);
    // The first session gives up its second connection.
    assertSameFiles(await fetchAll(await use(connect(server)), server.directory), files);
  });

  it('waits for its turn at a server that allows one connection', async () => {
    const server = await use(start(limitedTo(1)));
    const first = await use(connect(server));
    const traced = [];
    const second = connect(server, {}, { trace: (line) => traced.push(line) });
    await until('it is turned away', () => traced.some((line) => /^< (421|530)/.test(line)));
    await first.close();
    assert.deepEqual(await (await use(second)).list(server.directory), []);
  });

  it('keeps to max_connections over all sessions', async () => {
    const server = await use(start());
    const [files, settings] = [putMany(server, 30, KIB), { max_connections: 2 }];
    const [first, second] = [await use(connect(server, settings)), await use(connect(server, settings))];
    const third = connect(server, settings);
    assertSameFiles(await fetchAll(first, server.directory), files);
    assert.equal(countOf(server, 'PASS'), 2);
    await second.close();
    assertSameFiles(await fetchAll(await use(third), server.directory), files);
  });

  it('logs in again if the server closes an idle connection', async () => {
    const server = await use(start({ config: [name === 'vsftpd' ? 'idle_session_timeout=1' : 'TimeoutIdle 1'] }));
    const traced = [];
    const session = await use(connect(server, {}, { trace: (line) => traced.push(line) }));
    await until('the server hangs up', () => traced.includes('> QUIT'));
    assert.deepEqual(await session.list(server.directory), []);
    assert.equal(countOf(server, 'PASS'), 2);
  });
});

describeWith(['vsftpd'], 'passive mode', (start) => {
  const use = cleanUpAfterEach();

  it("connects only to the control connection's host, and resumes without REST", async () => {
    const elsewhere = '127.0.0.3';
    const server = await use(start({ config: ['cmds_denied=EPSV,REST', `pasv_address=${elsewhere}`] }));
    let strayed = 0;
    await use(startRelay(server.port, { ...server.front, host: elsewhere }, () => strayed++));
    const content = put(server, 'a', 100 * KIB);
    const session = await use(connect(server));
    assertSame(await fetchFile(session, remote(server, 'a'), { fromOffset: 50_000 }), content.subarray(50_000));
    assert.deepEqual(
      { strayed, pasv: countOf(server, 'PASV'), rest: countOf(server, 'REST') },
      { strayed: 0, pasv: 1, rest: 1 },
    );
  });

  it('checks the certificate of a data connection', async () => {
    const [server, other] = await Promise.all([use(start()), use(start({ tls: 'implicit' }))]);
    const { host } = server.front;
    // The data connections reach a server with another certificate.
    await use(
      startRelay(server.port, server.front, (near, far, port) => {
        const to = port === server.port ? far : far.destroy() && connectTcp(other.port, LOOPBACK);
        near.on('error', () => {}).on('close', () => to.destroy());
        near.pipe(to.on('error', () => {})).pipe(near);
      }),
    );
    const session = await use(connect(server, { host }));
    await assert.rejects(session.upload(remote(server, 'a'), Buffer.from('secret')), {
      type: 'CertificateNotTrusted',
      message: /data connection/,
    });
  });
});

describeWith(['vsftpd'], 'a password that works only once', (start) => {
  const use = cleanUpAfterEach();

  it('is refused once, however many connections are wanted', async () => {
    const server = await use(start({ tls: 'none' }));
    let logins = 0;
    const spoil = (bytes) => (bytes.includes('PASS ') && logins++ > 0 ? 'PASS expired\r\n' : bytes);
    await use(
      startRelay(server.port, server.front, (near, far) => {
        near.on('data', (bytes) => far.write(spoil(bytes))).on('end', () => far.end());
        far.on('error', () => {}).pipe(near.on('error', () => {}));
      }),
    );
    const [files, traced] = [putMany(server, 30, KIB), []];
    const session = await use(connect(server, { host: server.front.host }, { trace: (line) => traced.push(line) }));
    session.expect({ files: 30, bytes: 0 });
    await until('three logins are given up', () => traced.filter((line) => line.startsWith('Going on')).length === 3);
    assertSameFiles(await fetchAll(session, server.directory), files);
    assert.equal(logins, 2);
  });
});

describe('an FTP login', () => {
  const at = (port) => ({
    connection: { host: LOOPBACK, port, username: 'partner', password: 'password' },
    directory: '/',
  });

  it('reports a closed port, and a server that never greets', async () => {
    await assert.rejects(connect(at(await freePort())), {
      type: 'NetworkError',
      message: /Cannot connect.*ECONNREFUSED/,
    });
    const silent = createServer((socket) => socket.on('error', () => {}).resume()).listen(0, LOOPBACK);
    await once(silent, 'listening');
    const login = connect(at(silent.address().port), { login_timeout: '100ms' });
    await assert.rejects(login, { type: 'NetworkError', message: /tls: implicit/ }).finally(() => silent.close());
  });

  it('refuses settings that cannot work, before it connects', async () => {
    const server = at(await freePort());
    for (const settings of [
      { username: 'a\r\nDELE x' },
      { password: 'a\n' },
      { ca: 'ca.pem' },
      { directory: undefined },
    ])
      assert.throws(() => connect(server, settings), { name: 'ZodError' });
    const ca = '-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n';
    await assert.rejects(connect(server, { ca }), { type: 'BadConfiguration', message: /not a certificate/ });
    await assert.rejects(connect(server, { ca, tls: 'none' }), { type: 'BadConfiguration', message: /no effect/ });
  });

  it('tells a limit on connections from a limit on wrong passwords', () => {
    const limits = [
      '530 Sorry, the maximum number of clients (1) from your host are already connected.',
      '421 There are too many connections from your internet address.',
      '530 Too many users',
    ];
    const refusals = ['530 Login incorrect.', '530 Too many failed logins', '530 Maximum login attempts exceeded'];
    assert.deepEqual(
      [...limits, ...refusals].filter((message) => isLimit({ message })),
      limits,
    );
  });
});
