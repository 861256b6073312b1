import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { keyInLine } from '#dist/connectors/sftp/login/known-hosts.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { generateKeyPair, openSshProgram, startOpenSsh } from '#dist/test/support/openssh.js';
import { scratchFolder } from '#dist/test/support/scratch.js';
import { memoryPins } from '#dist/test/support/sftp-server.js';
import { until } from '#dist/test/support/wait.js';
import { cleanUpAfterEach, connect } from './sessions.js';

const MISMATCH = { type: 'HostKeyMismatch' };

describe('host keys', () => {
  const using = cleanUpAfterEach();
  let openSsh, other, keygen;

  before(async () => {
    openSsh = await startOpenSsh({ hostKeyTypes: ['ed25519', 'ecdsa', 'rsa'] });
    other = (await generateKeyPair()).publicKey;
    keygen = await openSshProgram('ssh-keygen');
  });
  after(() => openSsh.stop());

  async function keyShown(server, settings, options) {
    const session = await connect(server, settings, options);
    await session.close();
    return session.hostKey;
  }

  it('pins the first key, and sends no credential to another', async () => {
    const [server, pins] = [await using(startFaultServer()), memoryPins()];
    const first = await keyShown(server, {}, { pins });
    assert.deepEqual(await pins.get(`127.0.0.1:${server.port}`), first);
    assert.deepEqual(await keyShown(server, {}, { pins }), first);
    server.swapHostKey();
    await assert.rejects(connect(server, {}, { pins }), (error) => {
      assert.ok(error.message.includes(server.fingerprint) && error.message.includes(first.fingerprint));
      return error.type === 'HostKeyMismatch';
    });
    assert.equal(server.counts.logins, 2);
    await until('the socket is closed', () => server.counts.openSockets === 0);
    await keyShown(server, { host_key: server.fingerprint }, { pins });
  });

  it('yields to a key that somebody pinned meanwhile, and sends nothing if it cannot pin', async () => {
    const server = await using(startFaultServer());
    const get = async () => undefined;
    await assert.rejects(connect(server, {}, { pins: { get, pin: async () => keyInLine(other) } }), MISMATCH);
    const down = new Error('the store is down');
    await assert.rejects(connect(server, {}, { pins: { get, pin: () => Promise.reject(down) } }), down);
    assert.equal(server.counts.logins, 0);
  });

  it("finds whichever of a server's keys is known, by line, fingerprint or pin", async () => {
    for (const line of openSsh.hostKeys) {
      const printed = execFileSync(keygen, ['-lf', '-'], { input: line, encoding: 'utf8' });
      const key = { type: line.split(' ')[0], fingerprint: printed.split(' ')[1] };
      for (const host_key of [line, key.fingerprint, [other, printed]])
        assert.deepEqual(await keyShown(openSsh, { host_key }), key);
      assert.deepEqual(await keyShown(openSsh, {}, { pins: { get: async () => key } }), key);
    }
  });

  it('refuses a server none of whose keys is known', async () => {
    const server = await using(startFaultServer());
    for (const host_key of [other, keyInLine(other).fingerprint]) {
      await assert.rejects(connect(openSsh, { host_key }), MISMATCH);
      await assert.rejects(connect(server, { host_key }), MISMATCH);
    }
    assert.equal(server.counts.logins, 0);
  });

  it('reads known_hosts: ports, lists, wildcards, hashes and revocations', async () => {
    const [name, key] = [`[127.0.0.1]:${openSsh.port}`, openSsh.hostKeys[1]];
    const file = join(scratchFolder(), 'known_hosts');
    writeFileSync(file, `${name} ${key}\n`);
    execFileSync(keygen, ['-Hf', file], { stdio: 'ignore' });
    const hashed = readFileSync(file, 'utf8');
    assert.match(hashed, /^\|1\|/);
    for (const known_hosts of [hashed, `# note\r\nnonsense\r\nelse,${name} ${key}\r\n`, `[127.0.?.*]:* ${key}`])
      assert.deepEqual(await keyShown(openSsh, { known_hosts }), keyInLine(key));
    await assert.rejects(connect(openSsh, { known_hosts: `${name} ${other}` }), MISMATCH);
    await assert.rejects(connect(openSsh, { known_hosts: `${hashed}@revoked * ${key}` }), {
      ...MISMATCH,
      message: /revoked/,
    });
    for (const known_hosts of [`127.0.0.1 ${key}`, `*,!${name} ${key}`, `#${name} ${key}`, `@cert-authority * ${key}`])
      await assert.rejects(connect(openSsh, { known_hosts }), { type: 'BadConfiguration', message: /no key for/ });
  });
});
