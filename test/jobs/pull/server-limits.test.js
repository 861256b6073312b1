import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { startMinioSftp } from '#dist/test/support/minio-sftp.js';
import { Stack } from '#dist/test/support/stack.js';
import { cleanUpAfterEach } from '../../connectors/sftp/sessions.js';
import { putFiles, TestSource } from './helpers.js';

const numbered = (count, folder = '') =>
  Object.fromEntries(Array.from({ length: count }, (_, index) => [`${folder}${index}.csv`, `file ${index}`]));

describe('a pull, within the limits of servers', () => {
  const using = cleanUpAfterEach();
  let stack, worker;
  before(async () => {
    stack = await Stack.start();
    worker = await stack.serve('worker');
  });
  after(() => stack.stop());

  describe("from MinIO's SFTP server", () => {
    let minio;
    const sourceAt = (folder, sftp) =>
      TestSource.create(stack, minio, {
        directory: `${minio.directory}/${folder}`,
        ready: { steady_for: '10ms' },
        ...sftp,
      });
    const under = async (folder) => (await minio.paths()).filter((path) => path.startsWith(`${folder}/`));
    before(async () => (minio = await startMinioSftp()));
    after(() => minio.stop());

    it('ends with status 4 for a directory that is not there', async () => {
      const { status, stderr } = await stack.run(['run', (await sourceAt('none')).name]);
      assert.match(stderr, /no such directory/);
      assert.equal(status, 4);
    });

    it('deletes, and takes the folder that went with its last file for empty', async () => {
      await Promise.all(['a.csv', 'b.csv'].map((name) => minio.write(`gone/${name}`, name)));
      const source = await sourceAt('gone', { after: 'delete' });
      assert.equal((await source.pull()).files, 2);
      await source.assertHolds({ 'a.csv': 'a.csv', 'b.csv': 'b.csv' });
      assert.deepEqual(await under('gone'), []);
      assert.deepEqual([(await source.pull()).files, (await source.pull()).files], [0, 0]);
    });

    it('moves without a rename, and replaces no archived file', async () => {
      const large = randomBytes(9_000_000);
      await Promise.all([minio.write('out/a.csv', 'first'), minio.write('out/large.bin', large)]);
      const source = await sourceAt('out', { after: { move: 'done' }, recursive: true });
      assert.equal((await source.pull()).files, 2);
      assert.deepEqual(await under('out'), ['out/done/a.csv', 'out/done/large.bin']);
      assert.ok((await minio.read('out/done/large.bin')).equals(large));

      await minio.write('out/a.csv', 'second');
      assert.equal((await source.pull()).files, 1);
      const [second, first] = await under('out');
      assert.match(second, /^out\/done\/a-\d{8}T\d{6}Z\.csv$/);
      assert.deepEqual([String(await minio.read(first)), String(await minio.read(second))], ['first', 'second']);
    });

    it('leaves a file that may still be on its way', async () => {
      await minio.write('young/a.csv', 'whole');
      const source = await sourceAt('young', { after: 'delete', ready: {} });
      assert.deepEqual((await source.pull()).leftOnServer, { recent: 1 });
      assert.deepEqual(await under('young'), ['young/a.csv']);
    });
  });

  it('gives up, and keeps the file, where every name in the archive is taken', async () => {
    const server = await using(startFaultServer());
    putFiles(server.folder, { 'a.csv': 'whole' });
    let looks = 0;
    server.faults.before = ({ type, path }) => {
      if (type === 'stat' && path.startsWith('/done/a') && ++looks) putFiles(server.folder, { [path]: 'taken' });
    };
    const { message } = await (await TestSource.create(stack, server, { after: { move: 'done' } })).pull();
    assert.match(message, /a\.csv: it was fetched, but cannot be moved: .*100 names in \/done are all taken/);
    assert.equal(looks, 100);
  });

  describe('from a server that denies permission beyond 20 open files', () => {
    it('brings all 100 files, and reports the one that is forbidden', async () => {
      const server = await using(startFaultServer({ faults: { maxOpenFiles: 20, forbidden: ['secret'] } }));
      putFiles(server.folder, { ...numbered(100), '50-secret.csv': 'no' });
      const source = await TestSource.create(stack, server);
      const { type, message } = await source.pull();
      assert.equal(type, 'FilesUnreadable');
      assert.match(message, /100 files arrived, but 1 had errors:\n50-secret\.csv: The server refused to open/);
      await source.assertHolds(numbered(100));
      assert.ok(server.fired.includes('maxOpenFiles'));
    });

    it('brings all files of four sources that share the limit', async () => {
      const server = await using(startFaultServer({ faults: { maxOpenFiles: 20 } }));
      putFiles(server.folder, numbered(100));
      const sources = await Promise.all([1, 2, 3, 4].map(() => TestSource.create(stack, server)));
      const summaries = await Promise.all(sources.map((source) => source.pull()));
      assert.deepEqual(
        summaries.map(({ files, attempts, message }) => message ?? { files, attempts }),
        sources.map(() => ({ files: 100, attempts: 1 })),
      );
      assert.ok(server.fired.includes('maxOpenFiles'));
    });
  });

  describe('by a worker that may open 256 files', () => {
    before(async () => {
      await worker.stop();
      const starting = stack.spawn(['worker']);
      execFileSync('prlimit', ['--pid', String(starting.child.pid), '--nofile=256:256']);
      worker = await starting.ready();
    });

    for (const [pulls, files] of [
      [1, 600],
      [4, 300],
    ]) {
      it(`brings ${pulls} × ${files} files at the first attempt`, async () => {
        const server = await using(startFaultServer());
        putFiles(server.folder, numbered(files));
        const sources = await Promise.all(Array.from({ length: pulls }, () => TestSource.create(stack, server)));
        const summaries = await Promise.all(sources.map((source) => source.pull()));
        assert.deepEqual(
          summaries.map((summary) => summary.message ?? { files: summary.files, attempts: summary.attempts }),
          sources.map(() => ({ files, attempts: 1 })),
        );
        assert.doesNotMatch(worker.stdout + worker.stderr, /EMFILE/);
      });
    }
  });
});
