import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { readFileSync, rmSync, statSync, symlinkSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { getLastRun } from '#dist/jobs/pull/last-run.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { pathsIn } from '#dist/test/support/firehose-api.js';
import { startOpenSsh } from '#dist/test/support/openssh.js';
import { Stack } from '#dist/test/support/stack.js';
import { until } from '#dist/test/support/wait.js';
import { newOutbox, putFiles, TestSource } from './helpers.js';

describe("a pull, with partners' habits", () => {
  let stack, openSsh, real, faulty;

  before(async () => {
    [stack, openSsh] = await Promise.all([Stack.start(), startOpenSsh()]);
    await stack.serve('worker');
  });
  beforeEach(async () => {
    real = newOutbox(openSsh);
    faulty = await startFaultServer();
  });
  afterEach(() => faulty.stop());
  after(() => Promise.all([stack.stop(), openSsh.stop()]));

  describe('choosing files', () => {
    it('goes into subfolders and follows links, by include and exclude', async () => {
      putFiles(real.folder, { 'a.csv': 'a', 'x/y/b.CSV': 'b', 'x/c.pdf': 'no', 'old/d.csv': 'no', '.git/e.csv': 'no' });
      symlinkSync('a.csv', join(real.folder, 'link.csv'));
      symlinkSync('nowhere', join(real.folder, 'dangling.csv'));
      const source = await TestSource.create(stack, real, { recursive: true, include: '*.csv', exclude: ['old'] });
      assert.equal((await source.pull()).files, 3);
      await source.assertHolds({ 'a.csv': 'a', 'link.csv': 'a', 'x/y/b.CSV': 'b' });
    });

    it('skips by path, size and time under incremental, and takes a late file with an old time', async () => {
      putFiles(real.folder, { 'same.txt': 'same', 'touched.txt': 'touched', 'changed.txt': 'before' });
      const source = await TestSource.create(stack, real, { incremental: true });
      await source.pull();
      putFiles(real.folder, { 'touched.txt': 'touched', 'changed.txt': 'after!' }, 1800);
      putFiles(real.folder, { 'late.txt': 'late' }, 86_400 * 400);
      const counts = ({ files, versions, skipped }) => [files, versions, skipped];
      assert.deepEqual(counts(await source.pull()), [3, 2, 1]);
      assert.deepEqual(counts(await source.pull()), [0, 0, 4]);
      await source.assertHolds({
        'same.txt': 'same',
        'touched.txt': 'touched',
        'changed.txt': 'after!',
        'late.txt': 'late',
      });
    });

    it('does not skip a file whose local copy failed', async () => {
      putFiles(real.folder, { 'a.txt': 'a' });
      const source = await TestSource.create(stack, real, { incremental: true });
      putFiles(source.folder, { 'a.txt/in the way': '' });
      const { type, message } = await source.pull();
      assert.equal(type, 'FilesUnreadable');
      assert.ok(message.includes(`the local copy ${source.folder}/a.txt is in the way`), message);
      rmSync(join(source.folder, 'a.txt'), { recursive: true });
      await source.pull();
      await source.assertHolds({ 'a.txt': 'a' });
    });

    it('names the old local copy that is in the way of a new folder', async () => {
      putFiles(real.folder, { 'report/2027/a.txt': 'a' });
      const source = await TestSource.create(stack, real, { recursive: true });
      putFiles(source.folder, { report: 'once a file' });
      const { message } = await source.pull();
      assert.ok(message.includes(`the local copy ${source.folder}/report is in the way. Move or delete`), message);
    });

    it('remembers since when a file waits for its done-file, unless it has fetched that file', async () => {
      putFiles(real.folder, { 'a.csv': 'a' });
      const source = await TestSource.create(stack, real, { ready: { done_file: '{name}.done' } });
      const unmarked = () =>
        source.pull().then(async () => (await getLastRun(stack.services.store, source.name)).unmarked);
      const first = await unmarked();
      assert.equal(first.marker, 'a.csv.done');
      assert.deepEqual(await unmarked(), first);
      putFiles(real.folder, { 'a.csv.done': '' });
      assert.equal(await unmarked(), undefined);
      rmSync(join(real.folder, 'a.csv.done'));
      assert.equal(await unmarked(), undefined);
    });

    it('leaves a file until it is old enough', async () => {
      putFiles(real.folder, { 'old.txt': 'old' });
      putFiles(real.folder, { 'young.txt': 'young' }, 60);
      const source = await TestSource.create(stack, real, { ready: { min_age: '5m' } });
      assert.equal((await source.pull()).notReady, 1);
      await source.assertHolds({ 'old.txt': 'old' });
    });

    it('watches even an old-looking file under steady_for', async () => {
      putFiles(faulty.folder, { 'a.txt': 'half' });
      let listings = 0;
      faulty.faults.before = ({ type }) => {
        if (type === 'opendir' && ++listings === 2) putFiles(faulty.folder, { 'a.txt': 'half and the rest' });
      };
      const source = await TestSource.create(stack, faulty, { ready: { steady_for: '100ms' } });
      assert.equal((await source.pull()).attempts, 2);
      assert.deepEqual(await source.versionsOf('a.txt'), ['half and the rest']);
    });

    it("records one feed's files in order, though the first is unsteady and the second arrives", async () => {
      putFiles(faulty.folder, { 'z.csv': 'id\n1\n' }, 7200);
      putFiles(faulty.folder, { 'a.csv': 'id\n2\n' });
      const source = await TestSource.create(stack, faulty, {}, { feed: { match: '*.csv' } });
      faulty.faults.before = ({ type, path }) => {
        if (type !== 'read' || path !== '/z.csv') return;
        delete faulty.faults.before;
        putFiles(faulty.folder, { 'z.csv': 'id\n1\n' }, 7100);
      };
      assert.equal((await source.pull()).attempts, 2);
      assert.deepEqual(await source.versionsOf(), ['id\n1\n', 'id\n2\n']);
    });
  });

  describe('resuming', () => {
    const content = randomBytes(12_000_000);

    /** Cuts the first attempt late in the file, and runs `change` before the second lists the directory. */
    async function pullThroughCut(change) {
      putFiles(faulty.folder, { 'big.bin': content });
      const source = await TestSource.create(stack, faulty);
      const onDisk = () => source.localFiles().map((path) => statSync(join(source.folder, path)).size)[0];
      let listings = 0;
      let firstOffset;
      faulty.faults.before = async ({ type, offset }) => {
        if (type === 'opendir' && ++listings === 2) change?.(join(faulty.folder, 'big.bin'));
        if (type !== 'read') return;
        if (listings > 1) firstOffset ??= offset;
        else if (offset > 9_000_000) return until('much is on disk', () => onDisk() > 6_000_000).then(() => 'cut');
      };
      await source.pull();
      await source.assertHolds({ 'big.bin': readFileSync(join(faulty.folder, 'big.bin')) });
      return { firstOffset, causes: (await source.timeline()).causes };
    }

    it('goes on where a cut left an unchanged file', async () => {
      const { firstOffset, causes } = await pullThroughCut();
      assert.ok(firstOffset > 5_000_000);
      assert.deepEqual(causes, ['NetworkError']);
    });

    it('starts again if the time has changed', async () => {
      const { firstOffset } = await pullThroughCut(() =>
        putFiles(faulty.folder, { 'big.bin': randomBytes(content.length) }, 1800),
      );
      assert.equal(firstOffset, 0);
    });

    it('starts again if the bytes have changed under the same size and time', async () => {
      const { causes } = await pullThroughCut((path) => {
        const { atime, mtime } = statSync(path);
        writeFileSync(path, randomBytes(content.length));
        utimesSync(path, atime, mtime);
      });
      assert.deepEqual(causes, ['NetworkError', 'FileNotSteady']);
    });
  });

  describe('after', () => {
    it('deletes the files that were ready, with their done-files', async () => {
      putFiles(real.folder, { 'a.csv': 'a', 'a.csv.done': '', 'b.csv': 'unfinished' });
      const source = await TestSource.create(stack, real, { after: 'delete', ready: { done_file: '{name}.done' } });
      await source.pull();
      await source.assertHolds({ 'a.csv': 'a' });
      assert.deepEqual(pathsIn(real.folder), ['b.csv']);
    });

    it('moves into an archive that it neither overwrites nor reads', async () => {
      const source = await TestSource.create(stack, real, { after: { move: 'archive' }, recursive: true });
      for (const day of ['monday', 'tuesday']) {
        putFiles(real.folder, { 'x/a.csv': day });
        assert.equal((await source.pull()).files, 1);
      }
      const archived = pathsIn(real.folder).map((path) => [
        path.replace(/\d{8}T\d{6}Z/, 'TIME'),
        readFileSync(join(real.folder, path), 'utf8'),
      ]);
      assert.deepEqual(archived, [
        ['archive/x/a-TIME.csv', 'tuesday'],
        ['archive/x/a.csv', 'monday'],
      ]);
    });

    it('leaves a file that the partner replaced meanwhile', async () => {
      putFiles(faulty.folder, { 'a.csv': 'monday' });
      faulty.faults.before = ({ type, path }) => {
        if (type === 'stat' && path === '/a.csv') putFiles(faulty.folder, { 'a.csv': 'tuesday' }, 1800);
      };
      const source = await TestSource.create(stack, faulty, { after: 'delete' });
      await source.pull();
      assert.deepEqual([await source.versionsOf('a.csv'), pathsIn(faulty.folder)], [['monday'], ['a.csv']]);
    });

    it('deletes only once the version is in the bucket, even one that retention had removed', async () => {
      const source = await TestSource.create(stack, faulty, { after: 'delete' });
      const inBucketAtDelete = [];
      faulty.faults.before = async ({ type }) => {
        if (type === 'remove') inBucketAtDelete.push(await source.versionsOf('a.csv'));
      };
      for (let run = 0; run < 2; run++) {
        putFiles(faulty.folder, { 'a.csv': 'same' });
        await source.pull();
        await stack.services.store.remove(await stack.keys(`raw/${source.name}/`));
      }
      assert.deepEqual(inBucketAtDelete, [['same'], ['same']]);
    });

    it('says so when the server forbids the delete', async () => {
      putFiles(faulty.folder, { 'a.csv': 'a' });
      faulty.faults.before = ({ type }) => (type === 'remove' ? { status: 3 } : undefined);
      const source = await TestSource.create(stack, faulty, { after: 'delete' });
      assert.match((await source.pull()).message, /a\.csv: it was fetched, but cannot be deleted/);
      await source.assertHolds({ 'a.csv': 'a' });
    });
  });
});
