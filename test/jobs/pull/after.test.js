import assert from 'node:assert/strict';
import { readFileSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { SourceJournal } from '#dist/jobs/history/source-journal.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { pathsIn } from '#dist/test/support/firehose-api.js';
import { Stack } from '#dist/test/support/stack.js';
import { until } from '#dist/test/support/wait.js';
import { putFiles, TestSource } from './helpers.js';

const HOUR_MS = 3_600_000;

describe('taking files off the server', () => {
  let stack, server, worker;
  const onServer = () =>
    Object.fromEntries(pathsIn(server.folder).map((path) => [path, readFileSync(join(server.folder, path), 'utf8')]));
  const deleting = (sftp = {}, settings = {}) =>
    TestSource.create(stack, server, { after: 'delete', ...sftp }, settings);

  /** Runs `act` once, before the first request of that type. The result tells whether it did. */
  function onFirst(wantedType, act) {
    const hook = { fired: false };
    server.faults.before = (request) => {
      if (request.type !== wantedType || hook.fired) return undefined;
      hook.fired = true;
      return act(request);
    };
    return hook;
  }

  /** As if the runs so far had been that much earlier. */
  async function letTimePass({ name: source }, passedMs) {
    await new SourceJournal(stack.services.store, source).commit((feeds) =>
      [...feeds].flatMap(([feed, { files }]) =>
        [...files].map(([name, { modifiedMs, unchangedSinceMs }]) => ({
          op: 'seen',
          feed,
          name,
          modifiedMs,
          unchangedSinceMs: unchangedSinceMs - passedMs,
        })),
      ),
    );
  }

  before(async () => {
    stack = await Stack.start();
    worker = await stack.serve('worker');
  });
  beforeEach(async () => (server = await startFaultServer()));
  afterEach(() => server.stop());
  after(() => stack.stop());

  describe('under append', () => {
    const feeds = { sales: { match: '*.csv', append: true }, copy: { match: '*.csv' } };
    const letLooksAge = ({ name }, passedMs) =>
      new SourceJournal(stack.services.store, name).commit((records) =>
        [...records].map(([feed, { watched = [] }]) => ({
          op: 'watch',
          feed,
          files: watched.map((file) => ({ ...file, unchangedSinceMs: file.unchangedSinceMs - passedMs })),
        })),
      );

    it('takes a file only once two looks show it unchanged, says so, and then deletes it at once', async () => {
      const source = await deleting({}, { feeds });
      putFiles(server.folder, { 'old.csv': 'id\n1\n' }, 310);
      putFiles(server.folder, { 'recent.csv': 'id\n2\n' }, 60);
      assert.match(await stack.output(['check', source.name]), /old.csv .* fetch\n.*recent.csv .* wait/);
      assert.match(await stack.output(['run', source.name]), /1 left for a later run until unchanged for 5 minutes/);

      await letLooksAge(source, 310_000);
      putFiles(server.folder, { 'recent.csv': 'id\n2\n3\n' }, 30);
      assert.equal((await source.pull()).settling, 1);
      await letLooksAge(source, 290_000);
      assert.equal((await source.pull()).settling, 1);
      await letLooksAge(source, 20_000);
      assert.equal((await source.pull()).settling, undefined);
      for (const feed of ['sales', 'copy']) assert.deepEqual(await source.versionsOf(feed), ['id\n1\n', 'id\n2\n3\n']);
      assert.deepEqual(onServer(), {});
    });

    it('needs no wait with ready, and adds no version for a file that is touched or ingested again', async () => {
      const source = await TestSource.create(stack, server, { ready: { min_age: '15s' } }, { feeds });
      putFiles(server.folder, { 'am.csv': 'id\n1\n' }, 90);
      putFiles(server.folder, { 'pm.csv': 'id\n1\n2\n' }, 60);
      assert.equal((await source.pull()).versions, 4);
      putFiles(server.folder, { 'am.csv': 'id\n1\n' }, 30);
      await source.pull();
      await stack.run(['ingest', `${source.name}/sales`, join(server.folder, 'pm.csv')]);
      const counts = {
        sales: (await source.versionsOf('sales')).length,
        copy: (await source.versionsOf('copy')).length,
      };
      assert.deepEqual(counts, { sales: 2, copy: 4 });
    });
  });

  describe('without ready', () => {
    it('records a recent file at once, says that it stays, and takes the old one', async () => {
      putFiles(server.folder, { 'old.csv': 'old' }, 310);
      putFiles(server.folder, { 'recent.csv': 'recent' }, 60);
      const source = await deleting({ after: { move: 'done' } });
      const report = JSON.parse(await stack.output(['run', source.name, '--json']));
      assert.deepEqual(report.left_on_server, { recent: 1, cut: 0, changed: 0 });
      await source.assertHolds({ 'old.csv': 'old', 'recent.csv': 'recent' });
      assert.match(await stack.output(['run', source.name]), /1 left on the server until unchanged for 5 minutes/);
      assert.deepEqual(onServer(), { 'done/old.csv': 'old', 'recent.csv': 'recent' });
    });

    for (const [clock, faults] of Object.entries({
      'is ahead': { clockOffsetMs: HOUR_MS },
      'is far behind': { clockOffsetMs: -5 * HOUR_MS },
      'is far behind, and which cannot rename': { clockOffsetMs: -5 * HOUR_MS, noRename: true },
    })) {
      it(`goes by two looks on a server whose clock ${clock}`, async () => {
        server.faults = faults;
        const source = await deleting();
        putFiles(server.folder, { 'a.csv': 'half' }, 60);
        assert.deepEqual((await source.pull()).leftOnServer, { recent: 1 });
        await letTimePass(source, 310_000);
        putFiles(server.folder, { 'a.csv': 'half and the rest' }, 30);
        assert.deepEqual((await source.pull()).leftOnServer, { recent: 1 });
        assert.deepEqual(onServer(), { 'a.csv': 'half and the rest' });
        await letTimePass(source, 310_000);
        await source.pull();
        assert.deepEqual(onServer(), {});
        assert.deepEqual(await source.versionsOf('a.csv'), ['half', 'half and the rest']);
        for (const fault of Object.keys(faults)) assert.ok(server.fired.includes(fault), fault);
      });
    }

    it('takes an old file at once from a folder that has not changed since', async () => {
      putFiles(server.folder, { 'a.csv': 'a' }, 600);
      utimesSync(server.folder, Date.now() / 1000 - 600, Date.now() / 1000 - 600);
      await (await deleting()).pull();
      assert.deepEqual(onServer(), {});
    });

    for (const sftp of [{ ready: { min_age: '30s' } }, { transfer: 'cautious' }]) {
      it(`does not wait with ${JSON.stringify(sftp)}`, async () => {
        putFiles(server.folder, { 'a.csv': 'a' }, 60);
        await (await deleting(sftp)).pull();
        assert.deepEqual(onServer(), {});
      });
    }
  });

  describe('a file that looks cut', () => {
    const FEED = { feed: { match: 'stock*', key: 'sku' } };
    const [WHOLE, CUT] = ['sku,price\nA1,10.50\nA2,2600.50\n', 'sku,price\nA1,10.50\nA2,26'];
    async function upload(source, files, ageSeconds) {
      putFiles(server.folder, files, ageSeconds);
      return JSON.parse((await stack.run(['run', source.name, '--json'])).stdout);
    }

    it('stays however old it is, until the whole file has come', async () => {
      const source = await deleting({}, FEED);
      await upload(source, { 'stock.csv': WHOLE }, 3000);
      assert.equal((await upload(source, { 'stock.csv': CUT }, 2000)).left_on_server.cut, 1);
      assert.deepEqual(onServer(), { 'stock.csv': CUT });
      await upload(source, { 'stock.csv': `${WHOLE}A3,1\n` }, 1000);
      assert.deepEqual(onServer(), {});
    });

    for (const { what, feed, files } of [
      {
        what: 'lacks its trailer',
        feed: { trailer: 'END,{count}' },
        files: [`${WHOLE}END,2`, WHOLE, `${WHOLE}A3,1\nEND,3`],
      },
      { what: 'is the first, and ends in a short row', feed: {}, files: [undefined, 'sku,price\nA1,1\nA', WHOLE] },
      { what: 'is empty', feed: { deletes: false }, files: [undefined, '', WHOLE] },
    ]) {
      it(`stays if it ${what}`, async () => {
        const [earlier, paused, whole] = files;
        const source = await deleting({}, { feed: { ...FEED.feed, ...feed } });
        if (earlier) await upload(source, { 'stock.csv': earlier }, 3000);
        assert.deepEqual(onServer(), {});
        await upload(source, { 'stock.csv': paused }, 2000);
        await source.pull();
        assert.deepEqual(onServer(), { 'stock.csv': paused });
        await upload(source, { 'stock.csv': whole }, 1000);
        assert.deepEqual(onServer(), {});
      });
    }

    it('goes once a replay has loaded it', async () => {
      const source = await deleting({}, FEED);
      await upload(source, { 'stock.csv': WHOLE }, 3000);
      await upload(source, { 'stock.csv': CUT }, 2000);
      assert.deepEqual(onServer(), { 'stock.csv': CUT });
      await stack.output(['replay', source.name, '--allow-deletions']);
      assert.equal((await source.pull()).versions, 0);
      assert.deepEqual(onServer(), {});
    });

    it('goes if it is packed, or a done-file vouches for it', async () => {
      const packed = await deleting({}, FEED);
      await upload(packed, { 'stock.csv': WHOLE }, 3000);
      await upload(packed, { 'stock.csv': gzipSync(WHOLE) }, 2000);
      assert.deepEqual(onServer(), {});
      const vouched = await deleting({ ready: { done_file: 'ok' } }, FEED);
      await upload(vouched, { 'stock.csv': WHOLE, ok: '' }, 3000);
      await upload(vouched, { 'stock.csv': CUT, ok: '' }, 2000);
      assert.deepEqual(onServer(), {});
    });
  });

  describe('while the partner replaces the file', () => {
    const replace = (content = 'tuesday') => putFiles(server.folder, { 'a.csv': content }, 1800);
    beforeEach(() => putFiles(server.folder, { 'a.csv': 'monday' }));

    it('does not delete one that came after the last look', async () => {
      const hook = onFirst('remove', () => replace());
      await (await deleting()).pull();
      assert.ok(hook.fired);
      assert.deepEqual(onServer(), { 'a.csv': 'tuesday' });
    });

    for (const { after, content } of [
      { after: 'delete', content: 'tuesday' },
      { after: 'delete', content: 'friday' },
      { after: { move: 'done' }, content: 'tuesday' },
    ]) {
      it(`gives back "${content}", which it claimed by mistake, with ${JSON.stringify(after)}`, async () => {
        const hook = onFirst('rename', () => replace(content));
        const source = await deleting({ after });
        assert.deepEqual((await source.pull()).leftOnServer, { changed: 1 });
        assert.ok(hook.fired);
        assert.deepEqual(onServer(), { 'a.csv': content });
      });
    }

    it('fetches a claimed file whose name was taken again, before the newer one', async () => {
      onFirst('rename', () => replace());
      server.faults.after = ({ type }) => type === 'rename' && putFiles(server.folder, { 'a.csv': 'wednesday' }, 900);
      const source = await deleting();
      await source.pull();
      server.faults = {};
      await source.pull();
      assert.deepEqual(await source.versionsOf('a.csv'), ['monday', 'tuesday', 'wednesday']);
      assert.deepEqual(onServer(), {});
    });

    for (const fault of ['cutBeforeRename', 'loseRenameReply', 'cutAfterRename']) {
      it(`strands nothing after ${fault}`, async () => {
        server.faults[fault] = 1;
        const source = await deleting({ after: { move: 'done' } });
        assert.equal((await source.pull()).attempts, 2);
        assert.ok(server.fired.includes(fault));
        assert.deepEqual(onServer(), { 'done/a.csv': 'monday' });
        assert.deepEqual(await source.versionsOf('a.csv'), ['monday']);
      });
    }

    it('leaves alone what another source has claimed', async () => {
      putFiles(server.folder, { '.quayside-01234567-a.csv': 'sunday' });
      await (await deleting({ include: '*.pdf' })).pull();
      assert.deepEqual(onServer(), { '.quayside-01234567-a.csv': 'sunday', 'a.csv': 'monday' });
    });

    it('deletes on a server that cannot rename', async () => {
      server.faults.noRename = true;
      await (await deleting()).pull();
      assert.ok(server.fired.includes('noRename'));
      assert.deepEqual(onServer(), {});
    });

    it('deletes on a server whose rename gives the file a new time', async () => {
      server.faults.after = ({ type, to }) => type === 'rename' && utimesSync(join(server.folder, to), 2e9, 2e9);
      putFiles(server.folder, { ok: '' });
      await (await deleting({ ready: { done_file: 'ok' } })).pull();
      assert.deepEqual({ opens: server.counts.opens, left: onServer() }, { opens: 2, left: {} });
    });

    it('gives the name back when the delete is forbidden', async () => {
      const hook = onFirst('remove', () => ({ status: 3 }));
      const { type, message } = await (await deleting()).pull();
      assert.equal(type, 'FilesUnreadable');
      assert.match(message, /1 file arrived, but 1 could not be deleted or moved afterwards:\na\.csv: /);
      assert.ok(hook.fired);
      assert.deepEqual(onServer(), { 'a.csv': 'monday' });
    });
  });

  it('records what a read-once mailbox served to a worker that was stopped while the bucket was away', async () => {
    putFiles(server.folder, { 'a.txt': 'served once' });
    server.faults.readOnce = true;
    const hook = onFirst('open', () => stack.killServer('minio'));
    const source = await TestSource.create(stack, server, { transfer: 'cautious' });
    const pulling = source.pull();
    await until(
      'it has been served',
      () => source.localFiles().includes('a.txt') && pathsIn(server.folder).length === 0,
    );
    await worker.stop('SIGKILL');
    await stack.startServer('minio');
    worker = await stack.serve('worker');
    const { files, versions } = await pulling;
    assert.deepEqual({ files, versions, fired: hook.fired }, { files: 1, versions: 1, fired: true });
    await source.assertHolds({ 'a.txt': 'served once' });
  });
});
