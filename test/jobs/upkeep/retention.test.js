import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { timestampInKey } from '#dist/domain/layout.js';
import { feedStatus } from '#dist/jobs/feed/status.js';
import { RawHistory } from '#dist/jobs/history/raw-history.js';
import { getSource } from '#dist/jobs/sources/stored-sources.js';
import { expireVersions } from '#dist/jobs/upkeep/expire-versions.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { Stack } from '#dist/test/support/stack.js';
import { until } from '#dist/test/support/wait.js';
import { putFiles, TestSource } from '../pull/helpers.js';

const DAY_MS = 86_400_000;

describe('retention', () => {
  let stack, server;
  const expire = async ({ name }, daysLater) =>
    expireVersions(
      stack.services.store,
      await getSource(stack.services.vault, name),
      Date.now() + daysLater * DAY_MS,
      stack.env.INPUTS_DIR,
    );
  const timesIn = async (prefix) => [...new Set((await stack.keys(prefix)).map(timestampInKey).filter(Boolean))];

  async function deliver(source, files) {
    putFiles(server.folder, files);
    await source.pull();
    await until('the feed is idle', async () => (await feedStatus(stack.services.store, source.name)).pending === 0);
  }

  before(async () => {
    stack = await Stack.start({ env: { QUAYSIDE_RETENTION_EVERY: '1s' } });
    await stack.serve('worker');
  });
  beforeEach(async () => (server = await startFaultServer()));
  afterEach(() => server.stop());
  after(() => stack.stop());

  it('keeps everything by default', async () => {
    const source = await TestSource.create(stack, server);
    for (const text of ['one', 'two']) await deliver(source, { 'a.txt': text });
    assert.equal(await expire(source, 9999), 0);
  });

  it('runs by itself', async () => {
    const source = await TestSource.create(stack, server, {}, { retention: '1s' });
    for (const text of ['one', 'two']) await deliver(source, { 'a.txt': text });
    await until('the older version is gone', async () => (await source.versionsOf('a.txt').catch(String)).length === 1);
    await source.assertHolds({ 'a.txt': 'two' });
  });

  it('keeps a file that is on the server, and expires whole one that left long ago', async () => {
    const source = await TestSource.create(stack, server, {}, { retention: '30d' });
    await deliver(source, { 'stays.txt': 'one', 'leaves.bin': Buffer.alloc(5_000_000) });
    rmSync(join(server.folder, 'leaves.bin'));
    await deliver(source, { 'stays.txt': 'two' });
    assert.equal(await expire(source, 29), 0);
    assert.equal((await stack.keys(`_quayside/hashes/${source.name}/`)).length, 1);

    assert.deepEqual(source.localFiles(), ['leaves.bin', 'stays.txt']);
    assert.equal(await expire(source, 31), 3);
    assert.deepEqual(source.localFiles(), ['stays.txt']);
    assert.deepEqual(await source.versionsOf('stays.txt'), ['two']);
    assert.deepEqual(
      [await stack.keys(`raw/${source.name}/leaves`), await stack.keys(`_quayside/hashes/${source.name}/`)],
      [[], []],
    );
    putFiles(server.folder, { 'leaves.bin': Buffer.alloc(5_000_000) });
    assert.equal((await source.pull()).versions, 1);
  });

  it("removes a copy with its last version, leaves the user's files, and never lets appended rows come back", async () => {
    const feeds = { sales: { match: '*.csv', append: true }, copy: { match: '*.csv', append: true } };
    const source = await TestSource.create(stack, server, { after: 'delete' }, { retention: '30d', feeds });
    putFiles(server.folder, { '20270101.csv': 'id\n1\n', '20270102.csv': 'id\n2\n' });
    await stack.output(['run', source.name]);
    await source.pull();
    putFiles(source.folder, { 'notes.txt': 'mine' });
    await expire(source, 31);
    assert.deepEqual(source.localFiles(), ['20270102.csv', 'notes.txt']);
    for (const feed of ['sales', 'copy']) assert.deepEqual(await source.versionsOf(feed), ['id\n2\n']);

    putFiles(server.folder, { '20270101.csv': 'id\n1\n' }, 600);
    const { files, versions } = await source.pull();
    assert.deepEqual({ files, versions }, { files: 1, versions: 0 });
  });

  it('remembers only so many files that have left, and still expires those that it forgot', async () => {
    const source = await TestSource.create(stack, server, { after: 'delete' }, { retention: '30d' });
    for (const name of ['a.txt', 'b.txt', 'c.txt']) await deliver(source, { [name]: name });
    const history = await RawHistory.open(stack.services.store, await getSource(stack.services.vault, source.name));
    await history.noteListing(() => false, 1);
    assert.deepEqual([...history.journal.feeds.keys()], [`${source.name}/b.txt`, `${source.name}/c.txt`]);
    assert.equal(await stack.output(['get', `${source.name}/a.txt`, '--stage', 'raw']), 'a.txt');
    assert.deepEqual([await expire(source, 29), await expire(source, 31)], [0, 6]);
  });

  it('keeps what was last loaded beside the newest version, so the next comparison is right', async () => {
    const source = await TestSource.create(stack, server, {}, { retention: '30d', feed: { key: 'id' } });
    for (const rows of ['1\n', '1\n2\n', '']) await deliver(source, { 'a.csv': `id\n${rows}` });
    const [, loaded, held] = await timesIn(`raw/${source.name}/`);
    await expire(source, 31);
    for (const stage of ['raw', 'json', 'result'])
      assert.deepEqual(await timesIn(`${stage}/${source.name}/`), [loaded, held]);
    assert.ok(await stack.services.store.stat(`json/${source.name}/latest.json`));

    await deliver(source, { 'a.csv': 'id\n1\n2\n3\n' });
    assert.deepEqual(JSON.parse(await stack.output(['get', source.name, '--stage', 'created'])), [{ id: '3' }]);
  });
});
