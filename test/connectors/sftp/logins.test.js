import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { generateKeyPair, startOpenSsh } from '#dist/test/support/openssh.js';
import { startRclone } from '#dist/test/support/rclone.js';
import { until } from '#dist/test/support/wait.js';
import { assertSame, assertSameFiles, fetchAll, fetchFile, MIB, remote } from '../files.js';
import { cleanUpAfterEach, connect, put } from './sessions.js';

const REFUSED = { type: 'AuthenticationFailed' };
const hidden = (prompt) => ({ prompt, echo: false });

describe('logging in', () => {
  const using = cleanUpAfterEach();
  const assertWorks = async (server, settings, options) =>
    assert.ok(await (await using(connect(server, settings, options))).list(server.directory));

  for (const methods of [['password'], ['keyboard-interactive'], ['password', 'keyboard-interactive']]) {
    it(`sends a password once, right or wrong, to a server that offers ${methods.join(' and ')}`, async () => {
      const server = await using(startFaultServer({ login: [methods] }));
      await assert.rejects(connect(server, { password: 'wrong' }), { ...REFUSED, message: /not accept the password/ });
      assert.deepEqual([server.counts.logins, server.counts.connections], [1, 1]);
      await until('the socket is closed', () => server.counts.openSockets === 0);
      await assertWorks(server);
      assert.equal(server.counts.logins, 2);
    });
  }

  it('makes one attempt with a wrong password on OpenSSH and rclone', async () => {
    const openSsh = await using(
      startOpenSsh({ config: ['PasswordAuthentication yes', 'KbdInteractiveAuthentication yes'] }),
    );
    await assert.rejects(connect(openSsh, { private_key: undefined, password: 'wrong' }), REFUSED);
    await until('sshd has seen us leave', () => /Connection (closed|reset)/.test(openSsh.log()));
    assert.equal(openSsh.log().match(/Failed (password|keyboard)/g).length, 1);
    await assert.rejects(connect(await using(startRclone()), { password: 'wrong' }), REFUSED);
  });

  it('says so when the server takes no RSA key, and goes on to the password', async () => {
    const { privateKey, publicKey } = await generateKeyPair('rsa');
    const config = ['PubkeyAcceptedAlgorithms ssh-ed25519', 'PasswordAuthentication yes'];
    const server = await using(startOpenSsh({ config, authorizedKeys: [publicKey] }));
    await assert.rejects(connect(server, { private_key: privateKey }), { ...REFUSED, message: /not accept the key\./ });
    await assert.rejects(connect(server, { private_key: privateKey, password: 'wrong' }), {
      message: /key and password/,
    });
  });

  it('stops at a wrong key, also where the server then hangs up', async () => {
    const { privateKey } = await generateKeyPair();
    for (const config of [[], ['MaxAuthTries 1']])
      await assert.rejects(connect(await using(startOpenSsh({ config })), { private_key: privateKey }), REFUSED);
  });

  it('answers a prompt for the user name, and names a prompt that needs a person', async () => {
    const start = (...prompts) => using(startFaultServer({ login: [['keyboard-interactive']], prompts }));
    await assertWorks(await start([{ prompt: 'Username: ', echo: true }, hidden('Mot de passe : ')]));
    const password = [hidden('Password: ')];
    await assert.rejects(connect(await start(password, [hidden('Verification code: ')])), {
      ...REFUSED,
      message: /Verification code/,
    });
    await assert.rejects(connect(await start(password, [hidden('New password: ')])), {
      ...REFUSED,
      message: /expired/,
    });
    await assert.rejects(connect(await start(password, password)), { ...REFUSED, message: /password again/ });
  });

  for (const steps of ['publickey,password', 'password,publickey', 'publickey,keyboard-interactive']) {
    it(`gives key and password to a server that wants ${steps}`, async () => {
      const { privateKey, publicKey } = await generateKeyPair();
      const login = steps.split(',').map((method) => [method]);
      const server = await using(startFaultServer({ login, authorizedKey: publicKey }));
      await assertWorks(server, { private_key: privateKey });
      assert.equal(server.counts.logins, 1);
      await assert.rejects(connect(server), { ...REFUSED, message: /asks for publickey/ });
    });
  }

  it('goes on from the key to the password on OpenSSH, and says when the password is missing', async () => {
    const config = ['PasswordAuthentication yes', 'AuthenticationMethods publickey,password', 'LogLevel VERBOSE'];
    const server = await using(startOpenSsh({ config }));
    await assert.rejects(connect(server), { ...REFUSED, message: /also asks for password/ });
    await assert.rejects(connect(server, { password: 'wrong' }), REFUSED);
    await until('sshd has logged both steps', () => /Partial publickey[^]*Failed password/.test(server.log()));
  });

  it('falls back on the password when the key is unknown', async () => {
    const server = await using(startFaultServer({ login: [['publickey', 'password']] }));
    await assertWorks(server, { private_key: (await generateKeyPair()).privateKey });
  });

  for (const { fault, message } of [
    { fault: 'expiredPassword', message: /has expired/ },
    { fault: 'expiredAfterLogin', message: /has expired/ },
    { fault: 'hangUpOnPassword', message: /hung up/ },
  ]) {
    it(`takes ${fault} for a refusal`, async () => {
      const server = await using(startFaultServer({ faults: { [fault]: true } }));
      await assert.rejects(connect(server), { ...REFUSED, message });
      assert.deepEqual([server.fired, server.counts.logins], [[fault], 1]);
    });
  }

  it("names a login script's output, as a failure that a retry does not cure", async () => {
    const server = await using(startOpenSsh({ config: ['ForceCommand echo "Welcome to ACME"; cat'] }));
    await assert.rejects(connect(server), { type: 'Unsupported', message: /printed ".+" where.*login script/ });
    const chatty = await using(startFaultServer({ faults: { loginScript: 'Welcome to ACME' } }));
    await assert.rejects(connect(chatty), { type: 'Unsupported', message: /printed "Welcome to ACME"/ });
  });

  it('takes a refused, reset or silent connection for the network', async () => {
    const server = await using(startFaultServer({ faults: { dropConnections: 1, silentConnections: 1 } }));
    await assert.rejects(connect(server), { type: 'NetworkError' });
    await assert.rejects(connect(server, { login_timeout: '200ms' }), {
      type: 'NetworkError',
      message: /within 200ms/,
    });
    assert.deepEqual(server.fired, ['dropConnections', 'silentConnections']);
    await until('the socket is closed', () => server.counts.openSockets === 0);
    await server.stop();
    await assert.rejects(connect(server), { type: 'NetworkError', message: /ECONNREFUSED/ });
  });

  for (const line of [
    'KexAlgorithms diffie-hellman-group14-sha1',
    'Ciphers aes128-cbc',
    'HostKeyAlgorithms ssh-rsa',
    'MACs hmac-md5\nCiphers aes128-ctr',
  ]) {
    it(`needs legacy_algorithms for ${line.split('\n')[0]}`, async () => {
      const server = await using(
        startOpenSsh({ config: [line], hostKeyTypes: [line.includes('rsa') ? 'rsa' : 'ed25519'] }),
      );
      await assert.rejects(connect(server), { type: 'Unsupported', message: /legacy_algorithms: true/ });
      await assertWorks(server, { legacy_algorithms: true });
    });
  }

  it('offers group exchange last, and keeps secrets out of the trace', async () => {
    const server = await using(startFaultServer({ login: [['keyboard-interactive']] }));
    const lines = [];
    const session = await using(connect(server, {}, { trace: (line) => lines.push(line) }));
    await session.upload('a', Buffer.from('confidential'));
    assert.match(
      lines.find((line) => line.includes('(local) KEX method')),
      /group18-sha512,diffie-hellman-group-exchange-sha256,ext-info/,
    );
    assert.match(lines.join('\n'), /USERAUTH_SUCCESS[^]*open "a"/);
    assert.ok(!lines.some((line) => line.includes(server.password) || line.includes('confidential')));
  });

  for (const cipher of ['aes128-gcm@openssh.com', 'aes256-ctr', 'chacha20-poly1305@openssh.com']) {
    it(`keeps every byte across new keys with ${cipher}`, async () => {
      const server = await using(startOpenSsh({ config: [`Ciphers ${cipher}`, 'RekeyLimit 1M'] }));
      const content = put(server, 'a', 12 * MIB);
      let exchanges = 0;
      const session = await using(
        connect(server, {}, { trace: (line) => (exchanges += line === 'Handshake completed') }),
      );
      await session.upload(remote(server, 'b'), content);
      assertSame(await fetchFile(session, remote(server, 'b')), content);
      assert.ok(exchanges > 5);
    });
  }

  it("works without ssh2's native cipher binding", async () => {
    const server = await using(startOpenSsh());
    const content = put(server, 'a', 3 * MIB);
    const script = `
      const { connect } = await import(${JSON.stringify(import.meta.resolve('./sessions.js'))});
      const { fetchFile } = await import(${JSON.stringify(import.meta.resolve('../files.js'))});
      const session = await connect(${JSON.stringify({ connection: server.connection })}, {}, { trace: console.error });
      process.stdout.write(await fetchFile(session, 'a'));
      await session.close();`;
    const args = ['--no-addons', '--input-type=module', '--eval', script];
    const { stdout, stderr } = await promisify(execFile)(process.execPath, args, {
      encoding: 'buffer',
      maxBuffer: Infinity,
    });
    assert.match(stderr.toString(), /binding not available/);
    assertSame(stdout, content);
  });

  it("logs in when the server's banner comes before ssh2 has set up its ciphers", async () => {
    const server = await using(startOpenSsh());
    const script = `
      const ciphers = (await import('ssh2/lib/protocol/crypto.js')).default;
      const ready = ciphers.init;
      ciphers.init = { then: (go) => new Promise((resolve) => setTimeout(resolve, 500)).then(() => (console.log('late'), ready)).then(go) };
      const { connect } = await import(${JSON.stringify(import.meta.resolve('./sessions.js'))});
      const session = await connect(${JSON.stringify({ connection: server.connection })}, { login_timeout: '20s' });
      console.log('logged in');
      await session.close();`;
    const { stdout } = await promisify(execFile)(process.execPath, ['--input-type=module', '--eval', script]);
    assert.equal(stdout, 'late\nlogged in\n');
  });

  describe('through a jump host', () => {
    it('transfers, with a host key for each, while both change their keys', async () => {
      const jump = await using(startOpenSsh({ config: ['RekeyLimit 3M'] }));
      const server = await using(startOpenSsh({ config: ['RekeyLimit 2M'] }));
      const files = new Map([['a', put(server, 'a', 20 * MIB)]]);
      const session = await using(
        connect(server, { host_key: server.hostKeys, jump: { ...jump.connection, host_key: jump.hostKeys } }),
      );
      files.set('b', files.get('a').subarray(5 * MIB));
      await session.upload(remote(server, 'b'), files.get('b'));
      assertSameFiles(await fetchAll(session, server.directory), files);
      assert.match(jump.log(), /Accepted publickey/);
    });

    it('names the hop that failed, and leaves no socket', async () => {
      const [jump, server] = [await using(startOpenSsh()), await using(startFaultServer())];
      const naming = (type, { port }) => ({ type, message: new RegExp(`^(Cannot reach )?127.0.0.1:${port}`) });
      const wrongKey = { ...jump.connection, host_key: server.fingerprint };
      await assert.rejects(connect(server, { jump: wrongKey }), naming('HostKeyMismatch', jump));
      await assert.rejects(
        connect(server, { jump: { ...jump.connection, username: 'other' } }),
        naming('AuthenticationFailed', jump),
      );
      await assert.rejects(
        connect(server, { jump: jump.connection, password: 'wrong' }),
        naming('AuthenticationFailed', server),
      );
      const closed = await using(startOpenSsh({ config: ['AllowTcpForwarding no'] }));
      await assert.rejects(connect(server, { jump: closed.connection }), naming('NetworkError', server));
      server.faults.cut = { during: 'read', offset: 5 };
      put(server, 'a', 10);
      await assert.rejects(fetchFile(await using(connect(server, { jump: jump.connection })), 'a'), {
        type: 'NetworkError',
      });
      await until('the sockets are closed', () => server.counts.openSockets === 0);
    });
  });
});
