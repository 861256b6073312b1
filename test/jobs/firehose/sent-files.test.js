import assert from 'node:assert/strict';
import { hash, randomBytes } from 'node:crypto';
import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { buffer, text } from 'node:stream/consumers';
import { generateKey } from 'openpgp';
import { Quayside } from '#dist/client/index.js';
import { blobsPrefix } from '#dist/jobs/firehose/keys.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { TestFeed } from '#dist/test/support/feeds.js';
import { filesIn, FirehoseApi, pathsIn } from '#dist/test/support/firehose-api.js';
import { scratchFolder } from '#dist/test/support/scratch.js';
import { Stack } from '#dist/test/support/stack.js';
import { until } from '#dist/test/support/wait.js';
import { putFiles, TestSource } from '../pull/helpers.js';

const NDJSON = { 'content-type': 'application/x-ndjson' };

async function all(items) {
  const list = [];
  for await (const item of items) list.push(item);
  return list;
}

describe('the files that a firehose sent', () => {
  let stack, api, client, partner;
  const filesOf = (id, choice) => all(client.firehoses.files(id, choice));
  const sendFile = (id, name, body = name) =>
    api.send(id, body, { 'content-type': 'text/html', 'file-path': Buffer.from(name).toString('latin1') });
  const flush = async (id) => assert.equal((await api.flush(id)).state, 'delivered');
  const deliveriesOf = (id, count) =>
    until('each delivery is in the event log', async () => {
      const events = await all(client.events({ subject: id, type: 'file.delivered' }));
      return events.length === count && events;
    });

  before(async () => {
    stack = await Stack.start({ env: { QUAYSIDE_DELIVERY_DELAY: '50ms' } });
    api = new FirehoseApi((await stack.serve('up')).url, stack.env.QUAYSIDE_TOKEN);
    client = new Quayside(api);
  });
  beforeEach(async () => (partner = await startFaultServer()));
  afterEach(() => partner.stop());
  after(() => stack.stop());

  it('have the hash and the bytes that the partner got, whatever their kind', async () => {
    const { publicKey } = await generateKey({ userIDs: [{ name: 'partner' }] });
    const packed = { gzip: true, pgp: { public_key: publicKey } };
    const ids = [
      await api.create(partner, { path: 'plain/rows.csv', max_size_mb: 2 }),
      await api.create(partner, { path: 'packed/rows.csv', ...packed }),
    ];
    const rows = Array.from({ length: 300 }, () => JSON.stringify({ noise: randomBytes(4_000).toString('hex') }));
    await api.send(ids.join(), rows.join('\n'), NDJSON);
    await sendFile(ids.join(), '.../small.html');
    const [source, directory] = [new TestSource(stack, 'inbox'), scratchFolder('inbox')];
    await source.configure({ folder: { directory }, forward: ids.map((firehose) => ({ firehose })) });
    putFiles(directory, { 'large.bin': randomBytes(4_100_000), 'empty.bin': '' });
    await source.pull();
    const feed = await TestFeed.declare(stack, 'stock', { key: 'sku', load: { firehose: ids[0], records: 'all' } });
    const { outcome } = await feed.add('sku\n1\n');

    const listed = [];
    for (const [id, count] of [
      [ids[0], 6],
      [ids[1], 4],
    ]) {
      await flush(id);
      await deliveriesOf(id, count);
      await client.firehoses.resend(id, id === ids[0] ? 'large.bin' : 'large.bin.gz.pgp');
      const events = await deliveriesOf(id, count + 1);
      for (const file of await filesOf(id)) {
        const received = hash('sha256', readFileSync(join(partner.folder, file.path)));
        const event = events.find(({ number }) => number === file.number);
        const downloaded = hash('sha256', await buffer(await client.firehoses.download(id, file.number)));
        assert.deepEqual(
          { listed: file.sha256, downloaded, event: event.sha256, version: event.version, available: file.available },
          { listed: received, downloaded: received, event: received, version: file.version, available: true },
          file.path,
        );
        listed.push(file);
      }
    }
    assert.deepEqual(new Set(listed.map(({ path }) => path)), new Set(pathsIn(partner.folder)));
    const [{ at }] = await client.history('inbox/large.bin');
    assert.deepEqual(
      ['inbox/large.bin', 'stock'].map((name) => listed.find((file) => file.feed === name)?.version),
      [at, outcome.at],
    );
  });

  it('are all found, through pages and filters, and no browser shows one as a page', async () => {
    const id = await api.create(partner);
    await Promise.all(Array.from({ length: 69 }, (_, n) => sendFile(id, `in/${n}.txt`)));
    await flush(id);
    await sendFile(id, 'in/é "(1)".html').then(() => flush(id));
    const numbers = [];
    for (let query = ''; query !== undefined;) {
      const { files, before } = (await api.call('GET', `/v1/configs/${id}/files?limit=30${query}`)).body;
      numbers.push(...files.map(({ number }) => number));
      query = before && `&before=${before}`;
    }
    assert.deepEqual(
      numbers,
      Array.from({ length: 70 }, (_, n) => 70 - n),
    );
    const [last] = await filesOf(id, { limit: 1 });
    const countOf = async (choice) => (await filesOf(id, choice)).length;
    assert.deepEqual(
      {
        glob: await countOf({ name: '6?.TXT' }),
        brackets: await countOf({ name: 'in/*(1)*' }),
        text: await countOf({ search: 'É "(' }),
        hash: await countOf({ search: last.sha256 }),
        since: await countOf({ since: last.at }),
        lately: await countOf({ since: '1d' }),
        waiting: await countOf({ state: 'waiting' }),
      },
      { glob: 9, brackets: 1, text: 1, hash: 1, since: 1, lately: 70, waiting: 0 },
    );
    await assert.rejects(countOf({ name: '*a'.repeat(6) }), /too many wildcards/);
    await assert.rejects(countOf({ since: 'last week' }), /is not a time/);

    const { headers } = (await client.firehoses.download(id, 70)).resume();
    assert.match(headers['content-disposition'], /^attachment; .*''%C3%A9%20%22/);
    assert.deepEqual(
      [headers['content-type'], headers['x-content-type-options']],
      ['application/octet-stream', 'nosniff'],
    );
    assert.equal(await stack.output(['firehose', 'get', id, '7.txt']), 'in/7.txt');
    assert.match(
      await stack.output(['firehose', 'files', id, '--name', '7.*']),
      new RegExp(`^NO.*\\n\\d+ +delivered .* ${hash('sha256', 'in/7.txt')} +in/7.txt\\n$`),
    );

    await stack.services.store.remove(await stack.keys(blobsPrefix(id)));
    assert.equal((await filesOf(id, { limit: 1 }))[0].available, false);
    await assert.rejects(client.firehoses.download(id, 70), { status: 404, message: /no longer in the bucket/ });
  });

  it('are not mixed up when they had one name', async () => {
    const id = await api.create(partner, { on_conflict: 'overwrite' });
    await sendFile(id, 'in/a.txt', 'first').then(() => flush(id));
    assert.equal((await client.firehoses.resend(id, 1)).path_if_taken, undefined);
    await flush(id);
    assert.equal(await text(await client.firehoses.download(id, 'a.txt')), 'first');
    await sendFile(id, 'in/a.txt', 'second').then(() => flush(id));
    for (const name of ['a.txt', 'in/a.txt'])
      await assert.rejects(client.firehoses.download(id, name), /2 files named .*number 3.*number 2.*Give the number/);
    assert.equal((await client.firehoses.resend(id, 2)).path_if_taken, 'in/a-resent2.txt');
    await flush(id);
    assert.deepEqual(filesIn(partner.folder), { 'in/a.txt': 'second', 'in/a-resent2.txt': 'first' });
  });

  it('get one copy from many resends in an outage, under a name that was told beforehand', async () => {
    const id = await api.create(partner, { path: 'orders_{date:YYYY}.csv' });
    for (const n of [1, 2]) await api.send(id, { n }).then(() => flush(id));
    const [second, first] = await filesOf(id);
    await partner.stop();
    const foretold = await client.firehoses.resend(id, 2, { dryRun: true });
    assert.equal((await filesOf(id)).length, 2);
    const copies = await Promise.all([2, 2, second.path].map((file) => client.firehoses.resend(id, file)));
    assert.deepEqual(
      { numbers: copies.map(({ number }) => number), made: copies.filter((copy) => !copy.already_waiting).length },
      { numbers: [3, 3, 3], made: 1 },
    );
    await client.firehoses.resend(id, 1);
    await api.send(id, { n: 3 });
    const report = await until('the flush has failed', async () => {
      const flushed = await api.flush(id, '100ms');
      return flushed.failure && flushed.files.length === 3 && flushed;
    });
    assert.deepEqual([report.state, report.attempts > 0, typeof report.next_try], ['waiting', true, 'string']);
    assert.deepEqual(
      (await filesOf(id, { state: 'waiting' })).map(({ provisional, copy_of, resent_by }) => ({
        provisional,
        copy_of,
        resent_by,
      })),
      [
        { provisional: true, copy_of: undefined, resent_by: undefined },
        { provisional: true, copy_of: 1, resent_by: 'admin' },
        { provisional: true, copy_of: 2, resent_by: 'admin' },
      ],
    );
    await assert.rejects(client.firehoses.resend(id, 5), /is waiting, and will be sent without a resend/);

    rmSync(join(partner.folder, first.path));
    await partner.start();
    await flush(id);
    assert.equal(foretold.path_if_taken, second.path.replace('-1.csv', '-1-resent.csv'));
    assert.deepEqual(filesIn(partner.folder), {
      [first.path]: 'n\n1\n',
      [second.path]: 'n\n2\n',
      [foretold.path_if_taken]: 'n\n2\n',
      [first.path.replace('.csv', '-2.csv')]: 'n\n3\n',
    });
    assert.equal((await all(client.events({ subject: id, type: 'resend' }))).length, 2);
  });
});
