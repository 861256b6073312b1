import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { generateKeyPairSync } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import which from 'which';
import { z } from 'zod';
import { routeOf } from '#dist/connectors/sftp/login/hop.js';
import { readPrivateKey } from '#dist/connectors/sftp/login/private-key.js';
import { connectionSchema } from '#dist/connectors/sftp/schema.js';
import { generateKeyPair, startOpenSsh } from '#dist/test/support/openssh.js';
import { cleanUpAfterEach, connect } from './sessions.js';

const PASSPHRASE = 'pässphrase #1';
const ACCOUNT = { host: 'sftp.example.com', username: 'partner' };
const check = (settings) => routeOf(connectionSchema.parse({ ...ACCOUNT, ...settings }));
const assertBad = (settings, message) => assert.throws(() => check(settings), { type: 'BadConfiguration', message });

describe('private keys', () => {
  const using = cleanUpAfterEach();

  async function assertAllLogIn(keys) {
    const server = await using(startOpenSsh({ authorizedKeys: keys.map(({ publicKey }) => publicKey) }));
    for (const { privateKey, passphrase } of keys) {
      await (await connect(server, { private_key: privateKey, passphrase })).close();
      if (!passphrase) continue;
      assertBad({ private_key: privateKey }, /Set passphrase/);
      assertBad({ private_key: privateKey, passphrase: 'wrong' }, /does not open with passphrase/);
    }
  }

  it('logs in to OpenSSH with each format that ssh-keygen writes, locked or not', async () => {
    const kinds = [
      'ed25519 -a 1',
      'rsa -a 1',
      'ecdsa -a 1',
      'rsa -m PEM',
      'ecdsa -m PEM',
      'rsa -m PKCS8',
      'ecdsa -m PKCS8',
    ];
    const making = kinds.flatMap((kind) => {
      const [type, ...args] = kind.split(' ');
      return ['', PASSPHRASE].map(async (passphrase) => ({
        ...(await generateKeyPair(type, passphrase, ...args)),
        passphrase,
      }));
    });
    await assertAllLogIn(await Promise.all(making));
  });

  it('logs in with an Ed25519 key in PKCS#8', async () => {
    const pair = generateKeyPairSync('ed25519');
    const privateKey = pair.privateKey.export({
      format: 'pem',
      type: 'pkcs8',
      cipher: 'aes-256-cbc',
      passphrase: PASSPHRASE,
    });
    const blob = readPrivateKey(privateKey, PASSPHRASE, '').getPublicSSH();
    assert.equal(blob.subarray(-32).toString('base64url'), pair.publicKey.export({ format: 'jwk' }).x);
    await assertAllLogIn([{ privateKey, passphrase: PASSPHRASE, publicKey: `ssh-ed25519 ${blob.toString('base64')}` }]);
  });

  it("logs in with PuTTY's keys, and explains the one kind that it cannot open", async function () {
    if (!which.sync('puttygen', { nothrow: true }) && process.env.CI !== 'true') {
      console.log('    puttygen is missing: apt-get install putty-tools');
      this.skip();
    }
    const asPutty = ({ file, publicKey }, version, passphrase) => {
      writeFileSync(`${file}.passphrase`, passphrase);
      const options = ['--ppk-param', `version=${version},passes=1`, '-P', '--new-passphrase', `${file}.passphrase`];
      execFileSync('puttygen', [file, '-o', `${file}.ppk`, ...options]);
      return { publicKey, passphrase, privateKey: readFileSync(`${file}.ppk`, 'utf8').replaceAll('\n', '\r\n') };
    };
    const pairs = await Promise.all(['ed25519', 'rsa', 'ecdsa'].map((type) => generateKeyPair(type)));
    await assertAllLogIn(
      pairs.flatMap((pair) => [asPutty(pair, 2, ''), asPutty(pair, 2, PASSPHRASE), asPutty(pair, 3, '')]),
    );
    assertBad({ private_key: asPutty(pairs[0], 3, PASSPHRASE).privateKey, passphrase: PASSPHRASE }, /puttygen key.ppk/);
  });

  it('reads a key as editors and variables leave it', async () => {
    const { privateKey, publicKey } = await generateKeyPair();
    const saved = [
      `\uFEFF${privateKey.replaceAll('\n', '\r\n')}`,
      privateKey.replace(/^/gm, '  '),
      privateKey.replaceAll('\n', '\\n'),
      privateKey.replaceAll('\n', '\\r\\n'),
      privateKey.replaceAll('\n', ' '),
    ];
    await assertAllLogIn(saved.map((text) => ({ privateKey: text, publicKey })));
  });

  it('unlocks a key once, and only for its passphrase', async () => {
    const { privateKey } = await generateKeyPair('ed25519', PASSPHRASE, '-a', '1');
    assert.equal(readPrivateKey(privateKey, PASSPHRASE, ''), readPrivateKey(privateKey, PASSPHRASE, ''));
    assertBad({ private_key: privateKey, passphrase: 'wrong' }, /does not open with passphrase/);
  });

  it('explains what is no key, without repeating it', async () => {
    const { privateKey, publicKey } = await generateKeyPair();
    assertBad({ private_key: publicKey }, /is a public key/);
    assertBad({ private_key: '~/.ssh/id_ed25519' }, /not its file name/);
    assertBad({ private_key: privateKey.slice(0, 200) }, /^private_key is damaged[^=+/]*$/);
    assertBad({}, /Set password or private_key/);
    assertBad({ password: 'x', jump: ACCOUNT }, /Set jump.password or jump.private_key/);
    assertBad({ password: 'x', host_key: 'MD5:16:27:ac' }, /host_key cannot be read/);
  });
});

describe('the connection schema', () => {
  it('gives defaults, and takes back what it gave', () => {
    const parsed = connectionSchema.parse({ ...ACCOUNT, jump: ACCOUNT });
    assert.deepEqual(
      [parsed.port, parsed.jump.port, parsed.max_connections, parsed.login_timeout],
      [22, 22, 4, '120s'],
    );
    assert.deepEqual(connectionSchema.parse(JSON.parse(JSON.stringify(parsed))), parsed);
    assert.ok(Object.values(z.toJSONSchema(connectionSchema).properties).every(({ description }) => description));
  });

  it('refuses what cannot be meant', () => {
    for (const wrong of [
      { host: 'sftp://example.com' },
      { host: 'example.com:22' },
      { port: 0 },
      { stall_timeout: '60' },
      { stall_timeout: '0s' },
      { pasword: 'x' },
    ])
      assert.equal(connectionSchema.safeParse({ ...ACCOUNT, ...wrong }).success, false, JSON.stringify(wrong));
    assert.ok(connectionSchema.safeParse({ ...ACCOUNT, host: '::1' }).success);
  });
});
