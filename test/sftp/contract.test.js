import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { startOpenSsh } from '#dist/test/support/openssh.js';
import { hasProFtpd, startProFtpd } from '#dist/test/support/proftpd.js';
import { startRclone } from '#dist/test/support/rclone.js';
import { until } from '#dist/test/support/wait.js';
import {
  assertSame,
  assertSameFiles,
  connect,
  fetchAll,
  fetchFile,
  KIB,
  MIB,
  put,
  putMany,
  remote,
} from './sessions.js';

const SERVERS = {
  OpenSSH: startOpenSsh,
  rclone: startRclone,
  'the fault server': startFaultServer,
  ProFTPD: startProFtpd,
};
const SIZES = [0, 1, 32 * KIB - 1, 32 * KIB, 32 * KIB + 1, 255 * KIB, 255 * KIB + 1, 9 * MIB + 7];

for (const [name, start] of Object.entries(SERVERS)) {
  describe(`an SFTP session with ${name}`, () => {
    let server, session, here;
    let tests = 0;
    const onDisk = (path) => join(here.folder, path);

    before(async function () {
      if (start === startProFtpd && !hasProFtpd()) {
        const missing = 'ProFTPD is missing: apt-get install proftpd-core proftpd-mod-crypto';
        if (process.env.CI === 'true') throw new Error(missing);
        console.log(`    ${missing}`);
        this.skip();
      }
      server = await start();
      session = await connect(server);
    });
    after(async () => {
      await session?.close();
      await server?.stop();
    });
    beforeEach(() => {
      here = { folder: join(server.folder, `${++tests}`), directory: remote(server, `${tests}`) };
      mkdirSync(here.folder);
    });

    it('lists kinds, sizes and times', async () => {
      put(here, 'prix été €.csv', 5);
      utimesSync(onDisk('prix été €.csv'), 1_700_000_000, 1_700_000_000);
      mkdirSync(onDisk('folder'));
      const entries = (await session.list(here.directory)).sort((a, b) => a.name.localeCompare(b.name));
      assert.deepEqual([entries.length, entries[0].name, entries[0].kind], [2, 'folder', 'directory']);
      const file = { kind: 'file', size: 5, modifiedMs: 1_700_000_000_000 };
      assert.deepEqual(entries[1], { name: 'prix été €.csv', ...file });
      assert.deepEqual(await session.stat(remote(here, 'prix été €.csv')), file);
    });

    it('lists each of 2,500 names once', async () => {
      const names = Array.from({ length: 2500 }, (_, index) => `name-${index}`).sort();
      for (const each of names) writeFileSync(onDisk(each), '');
      assert.deepEqual((await session.list(here.directory)).map((entry) => entry.name).sort(), names);
    });

    it('tells what is not there', async () => {
      assert.equal(await session.list(remote(here, 'none')), undefined);
      assert.equal(await session.stat(remote(here, 'none')), undefined);
      await session.remove(remote(here, 'none'));
      const listed = { kind: 'file', size: 1, modifiedMs: 0 };
      await assert.rejects(fetchFile(session, remote(here, 'none'), { listed }), { type: 'FileNotSteady' });
      await assert.rejects(session.rename(remote(here, 'none'), remote(here, 'b')), { type: 'FileRefused' });
    });

    it('downloads files of every awkward size, and many at once', async () => {
      const files = putMany(here, 150, 3 * KIB);
      for (const size of SIZES) files.set(`size-${size}`, put(here, `size-${size}`, size));
      assertSameFiles(await fetchAll(session, here.directory), files);
    });

    it('downloads from an offset', async () => {
      const content = put(here, 'a', 300_000);
      for (const fromOffset of [1, 299_999, 300_000])
        assertSame(await fetchFile(session, remote(here, 'a'), { fromOffset }), content.subarray(fromOffset));
    });

    it('refuses a file that changed after it was listed', async () => {
      put(here, 'a', 100);
      const listed = await session.stat(remote(here, 'a'));
      for (const size of [50, 150]) {
        put(here, 'a', size);
        await until('the server sees it', async () => (await session.stat(remote(here, 'a'))).size === size);
        await assert.rejects(fetchFile(session, remote(here, 'a'), { listed }), { type: 'FileNotSteady' });
      }
    });

    it('uploads buffers and streams, over what was there', async () => {
      put(here, 'size-1', 100);
      const files = new Map(SIZES.map((size) => [`size-${size}`, randomBytes(size)]));
      for (let index = 0; index < 80; index++) files.set(`small-${index}`, randomBytes(index));
      await Promise.all([...files].map(([each, content]) => session.upload(remote(here, each), content)));
      const pieces = [randomBytes(70_000), Buffer.alloc(0), randomBytes(3), randomBytes(4 * MIB)];
      await session.upload(remote(here, 'stream'), Readable.from(pieces));
      files.set('stream', Buffer.concat(pieces));
      assertSameFiles(new Map(readdirSync(here.folder).map((each) => [each, readFileSync(onDisk(each))])), files);
    });

    it('renames, overwrites when told to, and removes', async () => {
      const content = put(here, 'a', 10);
      put(here, 'c', 20);
      await session.rename(remote(here, 'a'), remote(here, 'b'));
      await session.rename(remote(here, 'b'), remote(here, 'c'), { overwrite: true });
      assert.deepEqual(readdirSync(here.folder), ['c']);
      assertSame(readFileSync(onDisk('c')), content);
      await session.remove(remote(here, 'c'));
      assert.deepEqual(readdirSync(here.folder), []);
    });

    it('makes nested folders, however many ask at once', async () => {
      await Promise.all(['a/b/c', 'a/b/c/', 'a/b/d'].map((path) => session.makeDirectories(remote(here, path))));
      assert.ok(existsSync(onDisk('a/b/c')) && existsSync(onDisk('a/b/d')));
      put(here, 'file', 1);
      await assert.rejects(session.makeDirectories(remote(here, 'file/x')), { type: 'FileRefused' });
    });

    for (const { mode, settings, options } of [
      { mode: 'cautiously', settings: { transfer: 'cautious' } },
      { mode: 'after a stall', options: { afterStall: true } },
    ]) {
      it(`moves files ${mode}`, async () => {
        const careful = await connect(server, settings, options);
        try {
          const files = putMany(here, 6, 100 * KIB).set('sent', randomBytes(300 * KIB));
          await careful.upload(remote(here, 'sent'), files.get('sent'));
          assertSameFiles(await fetchAll(careful, here.directory), files);
        } finally {
          await careful.close();
        }
      });
    }
  });
}
