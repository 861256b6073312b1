import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { readdirSync, readFileSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { decryptFile, encryptBytes, encryptFile } from '#dist/platform/pgp/files.js';
import { checkPgpKeys, encryptionOverheadBytes } from '#dist/platform/pgp/keys.js';
import { inboundPgpSchema } from '#dist/platform/pgp/schema.js';
import { startGnuPg } from '#dist/test/support/gnupg.js';
import { scratchFolder } from '#dist/test/support/scratch.js';

const PASSPHRASE = 'pässphrase #1';
const CONTENT = Buffer.concat([randomBytes(300_000), Buffer.from('sku;qty\r\n001;2\n'.repeat(20_000))]);

describe('PGP, against GnuPG', () => {
  let gpg, us, partner, stranger, inbound, toUs, byPartner;

  before(async () => {
    gpg = await startGnuPg();
    us = await gpg.generateKey({ passphrase: PASSPHRASE });
    partner = await gpg.generateKey({ algorithms: ['rsa2048', 'rsa2048'] });
    stranger = await gpg.generateKey();
    inbound = { private_key: us.privateKey, passphrase: PASSPHRASE, verify_key: partner.publicKey };
    toUs = ['--encrypt', '--recipient', us.fingerprint];
    byPartner = ['--sign', '--local-user', partner.fingerprint];
  });
  after(() => gpg.stop());

  function saved(content) {
    const file = join(scratchFolder(), 'file');
    writeFileSync(file, content);
    return file;
  }

  async function sent(args, plain = saved(CONTENT)) {
    await gpg.run('--output', `${plain}.pgp`, ...args, plain);
    return `${plain}.pgp`;
  }

  async function opened(file, settings = inbound) {
    const folder = scratchFolder();
    try {
      await decryptFile(file, join(folder, 'plain'), settings);
    } catch (error) {
      assert.deepEqual(readdirSync(folder), [], 'a failure left output behind');
      throw error;
    }
    return readFileSync(join(folder, 'plain'));
  }

  const assertRefused = (file, message, settings) =>
    assert.rejects(opened(file, settings), { type: 'BadData', message });

  describe('on the way in', () => {
    for (const options of ['', '--armor', '--throw-keyids', '-z 0', '--compress-algo zip', '--compress-algo bzip2']) {
      it(`decrypts and verifies gpg --sign --encrypt ${options}`, async () => {
        const file = await sent([...toUs, ...byPartner, ...options.split(' ').filter(Boolean)]);
        assert.ok((await opened(file)).equals(CONTENT));
      });
    }

    it('opens an empty file, one only signed, and one only encrypted', async () => {
      assert.equal((await opened(await sent([...toUs, ...byPartner], saved('')))).length, 0);
      assert.ok((await opened(await sent(byPartner), { verify_key: partner.publicKey })).equals(CONTENT));
      const unverified = { ...inbound, verify_key: undefined };
      for (const args of [toUs, [...toUs, ...byPartner]])
        assert.ok((await opened(await sent(args), unverified)).equals(CONTENT));
    });

    it('reads armour and keys as Windows saves them, and old keys beside new ones', async () => {
      const windows = (text) => `\uFEFF${text.replaceAll('\n', '\r\n')}`;
      const file = saved(windows(readFileSync(await sent([...toUs, ...byPartner, '--armor']), 'utf8')));
      const both = {
        private_key: stranger.privateKey + us.privateKey,
        verify_key: stranger.publicKey + partner.publicKey,
      };
      const settings = { ...inbound, private_key: windows(both.private_key), verify_key: windows(both.verify_key) };
      assert.ok((await opened(file, settings)).equals(CONTENT));
    });

    it("refuses a missing signature, and somebody else's", async () => {
      const byStranger = ['--sign', '--local-user', stranger.fingerprint];
      await assertRefused(await sent(toUs), /is not signed, and/);
      await assertRefused(await sent([...toUs, ...byStranger]), /not signed by pgp.verify_key/);
      await assertRefused(await sent(byStranger), /not signed by pgp.verify_key/);
    });

    it('says what a file is when it cannot open it', async () => {
      await assertRefused(saved('sku;qty\n'), /not a PGP message/);
      await assertRefused(saved(''), /not a PGP message/);
      await assertRefused(
        await sent(['--encrypt', '--recipient', stranger.fingerprint]),
        /encrypted to the key \w{16}/,
      );
      await assertRefused(await sent(['--clearsign', '--local-user', partner.fingerprint]), /clear-signed/);
      await assertRefused(await sent(['--store']), /neither encrypted nor signed/, {
        ...inbound,
        verify_key: undefined,
      });
    });

    it('refuses a weak signature, no integrity check, and a password', async () => {
      const unverified = { ...inbound, verify_key: undefined };
      await assertRefused(await sent([...byPartner, '--digest-algo', 'SHA1']), /Insecure message hash algorithm/);
      await assertRefused(await sent([...toUs, '--rfc2440']), /not authenticated/, unverified);
      await assertRefused(await sent(['--symmetric', '--passphrase', 'shared']), /cannot be decrypted/, unverified);
    });

    it('refuses a file that is altered or cut anywhere', async () => {
      const unverified = { ...inbound, verify_key: undefined };
      const cases = [
        { bytes: readFileSync(await sent([...toUs, ...byPartner])), settings: inbound },
        { bytes: readFileSync(await sent([...toUs, '-z', '0'])), settings: unverified },
        { bytes: readFileSync(await sent(toUs)), settings: unverified },
        { bytes: readFileSync(await sent([...byPartner, '-z', '0'])), settings: inbound },
      ];
      const damage = fc.record({ which: fc.nat(3), fromEnd: fc.integer({ min: 1, max: 300_000 }), cut: fc.boolean() });
      const refused = fc.asyncProperty(damage, async ({ which, fromEnd, cut }) => {
        const bytes = Buffer.from(cases[which].bytes);
        bytes[bytes.length - fromEnd] ^= 1;
        await assertRefused(saved(cut ? bytes.subarray(0, -fromEnd) : bytes), /./, cases[which].settings);
      });
      await fc.assert(refused, { seed: 6, numRuns: 40 });
    });

    it('refuses a decompression bomb', async () => {
      const zeros = saved('');
      truncateSync(zeros, 270 * 1024 * 1024);
      await assertRefused(await sent([...toUs, '-z', '1'], zeros), /unpacks to more than/, {
        ...inbound,
        verify_key: undefined,
      });
    });
  });

  describe('on the way out', () => {
    async function assertGnuPgOpens(content, settings) {
      const plain = saved(content);
      await encryptFile(plain, `${plain}.pgp`, settings);
      assert.ok(statSync(`${plain}.pgp`).size <= content.length + encryptionOverheadBytes(content.length));
      const { stdout } = await gpg.run('--status-fd', '1', '--output', `${plain}.out`, '--decrypt', `${plain}.pgp`);
      assert.ok(readFileSync(`${plain}.out`).equals(content));
      return stdout;
    }

    it('encrypts and signs, within the stated overhead', async () => {
      const settings = { public_key: partner.publicKey, sign_key: us.privateKey, passphrase: PASSPHRASE };
      for (const content of [Buffer.alloc(0), CONTENT, randomBytes(5_000_000)])
        assert.match(await assertGnuPgOpens(content, settings), new RegExp(`VALIDSIG ${us.fingerprint}`));
    });

    it('encrypts in memory', async () => {
      const file = saved(await encryptBytes(CONTENT, { public_key: partner.publicKey }));
      await gpg.run('--output', `${file}.out`, '--decrypt', file);
      assert.ok(readFileSync(`${file}.out`).equals(CONTENT));
    });

    it('encrypts without signing, to an old DSA and ElGamal key too', async () => {
      const old = await gpg.generateKey({ algorithms: ['dsa1024', 'elg1024'] });
      for (const { publicKey } of [stranger, old])
        assert.doesNotMatch(await assertGnuPgOpens(CONTENT, { public_key: publicKey }), /SIG/);
    });
  });

  it('explains unusable keys before there is a file', async () => {
    const assertBad = (settings, message) =>
      assert.rejects(checkPgpKeys(settings), { type: 'BadConfiguration', message });
    await checkPgpKeys(inbound);
    await assertBad({ private_key: us.privateKey }, /private_key is locked/);
    await assertBad({ ...inbound, passphrase: 'wrong' }, /does not open with pgp.passphrase/);
    await assertBad({ private_key: us.publicKey }, /is a public key/);
    await assertBad({ verify_key: './partner.asc' }, /verify_key is not an armoured PGP key/);
    await gpg.run(
      '--faked-system-time',
      '20200101T000000',
      '--passphrase',
      '',
      '--quick-generate-key',
      'lapsed',
      'future-default',
      'default',
      '1d',
    );
    await assertBad({ public_key: (await gpg.run('--armor', '--export', 'lapsed')).stdout }, /cannot encrypt.*expired/);
    assert.equal(inboundPgpSchema.safeParse({}).success, false);
  });
});
