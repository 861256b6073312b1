import assert from 'node:assert/strict';
import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { stringify } from 'yaml';
import { encodeSegment } from '#dist/formats/firehose/segment.js';
import { declareFirehose } from '#dist/jobs/firehose/configure.js';
import { expireFirehose, removeOrphans } from '#dist/jobs/firehose/expire.js';
import { configName, findFirehose, revisionName } from '#dist/jobs/firehose/firehoses.js';
import { segmentName, segmentsPrefix } from '#dist/jobs/firehose/keys.js';
import { fileSettingsOf } from '#dist/jobs/firehose/schema.js';
import { aggregate } from '#dist/jobs/firehose/seal/aggregate.js';
import { sendRows } from '#dist/jobs/firehose/seal/seal-rows.js';
import { wakePending } from '#dist/jobs/upkeep/wake-pending.js';
import { isBusy } from '#dist/platform/temporal/wake.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { filesIn, FirehoseApi, firehoseDocument } from '#dist/test/support/firehose-api.js';
import { Stack } from '#dist/test/support/stack.js';
import { until } from '#dist/test/support/wait.js';
import { freePort } from '#dist/worker/local/ports.js';
import { putFiles } from '../jobs/pull/helpers.js';

const DAY_MS = 86_400_000;

describe('firehoses in quayside.yaml', () => {
  let stack, partner, api;
  // A zone in which it is near noon, so that no day ends during a test.
  const hoursEast = 12 - new Date().getUTCHours();
  const timezone = `Etc/GMT${hoursEast > 0 ? '-' : '+'}${Math.abs(hoursEast)}`;
  const to = (path, file, sftp) => ({ sftp: { ...partner.connection, ...sftp }, file: { path, ...file } });
  const delivered = (folder) => filesIn(join(partner.folder, folder));
  const write = (config) => putFiles(stack.folder, { 'quayside.yaml': stringify(config) });

  /** Resolves to each change, by name. */
  async function apply(config, ...flags) {
    write(config);
    const changes = JSON.parse(await stack.output(['apply', '--json', ...flags]));
    return Object.fromEntries(
      changes.map(({ source, firehose, change, settings }) => [firehose ?? source, [change, ...settings].join(' ')]),
    );
  }

  const declare = (name, declaration) => declareFirehose(stack.services, { name, declaration });
  const untilDelivered = (id, files) =>
    until(`${id} has delivered`, async () => (await api.status(id)).totals.files >= files);

  /** Changes what is stored, as time or an earlier release would have left it. */
  async function rewrite(id, change) {
    const firehose = await findFirehose(stack.services.vault, id);
    change(firehose);
    await stack.services.vault.put(configName(id), firehose);
    await stack.services.vault.put(revisionName(id, firehose.revision), fileSettingsOf(firehose.config));
  }

  before(async () => {
    [stack, partner] = await Promise.all([Stack.start({ env: { QUAYSIDE_SWEEP_EVERY: '1y' } }), startFaultServer()]);
    api = new FirehoseApi((await stack.serve('up')).url, stack.env.QUAYSIDE_TOKEN);
  });
  after(() => Promise.all([stack.stop(), partner.stop()]));

  it('creates one for a feed of the same file, and prunes it only when nothing uses it', async () => {
    const sources = { shop: { feed: { key: 'sku', load: { firehose: 'prices' } } } };
    const config = { sources, firehoses: { prices: to('prices/p.csv') } };
    const ofApi = await api.create(partner);
    assert.deepEqual(await apply(config, '--dry-run'), { shop: 'created', prices: 'created' });
    assert.equal((await api.post('prices', {})).status, 404);
    await apply(config);
    putFiles(stack.folder, { 'p.csv': 'sku,price\nA,1\n' });
    await stack.output(['ingest', 'shop', 'p.csv']);
    await stack.output(['firehose', 'flush', 'prices']);
    assert.deepEqual(Object.values(delivered('prices')), ['sku;price;_change\nA;1;created\n']);

    for (const [method, body] of [
      ['PUT', firehoseDocument(partner)],
      ['DELETE', '{}'],
    ]) {
      const reply = await api.call(method, '/v1/configs/prices', body);
      assert.equal(reply.status, 400);
      assert.match(reply.body.message, /prices is declared in quayside.yaml/);
    }
    assert.ok(
      !JSON.stringify((await api.call('GET', '/v1/configs/prices')).body).includes(partner.connection.password),
    );

    write({ firehoses: {} });
    const refused = await stack.run(['apply', '--prune']);
    assert.match(refused.stderr, /shop: load.firehose: --prune would remove the firehose prices/);
    assert.deepEqual(await apply({ sources: {} }, '--prune'), { shop: 'removed', prices: 'kept' });
    assert.deepEqual(await apply({ firehoses: {} }, '--prune'), { prices: 'removed' });
    assert.deepEqual(
      { pruned: (await api.post('prices', {})).status, ofApi: (await api.post(ofApi, [])).status },
      { pruned: 404, ofApi: 202 },
    );
  });

  it('leaves a parked firehose alone until its settings change', async () => {
    const wrong = to('parked/p.csv', {}, { password: 'not the password' });
    await apply({ firehoses: { parked: wrong } });
    await api.send('parked', { n: 1 });
    assert.equal((await api.flush('parked')).state, 'parked');
    const { problem } = await api.status('parked');
    assert.deepEqual(await apply({ firehoses: { parked: { ...wrong, retention: '30d' } } }), { parked: 'unchanged' });
    assert.deepEqual((await api.status('parked')).problem, problem);

    write({ firehoses: { parked: to('parked/p.csv', { gzip: true }, { password: '${UNSET}' }), more: wrong } });
    assert.match(
      await stack.run(['check', 'parked']).then(({ stderr }) => stderr),
      /firehose parked: file.gzip\n +firehose more: not stored yet\nAuthenticationFailed/,
    );
    assert.deepEqual(await apply({ firehoses: { parked: to('parked/p.csv') } }), { parked: 'updated sftp.password' });
    await until('it is delivered', async () => (await api.status('parked')).totals.files === 1);
  });

  it('goes on where a pruned name stopped, at once or after its retention, without its tokens', async () => {
    const { services } = stack;
    const config = { firehoses: { again: to('again/{seq}.csv', {}, { password: 'wrong again' }) } };
    await apply(config);
    const { token } = (await api.call('POST', '/v1/tokens', { name: 'old', firehoses: ['again'] })).body;
    const producer = new FirehoseApi(api.url, token);
    await producer.send('again', { n: 1 });
    const [key] = await stack.keys('_quayside/pending/aggregate/again/segments/');
    const segment = await services.store.get(key);
    await apply({ firehoses: {} }, '--prune');
    const pruned = await findFirehose(services.vault, 'again');

    config.firehoses.again = to('again/{seq}.csv');
    assert.deepEqual(await apply(config), { again: 'created' });
    assert.equal((await producer.post('again', { n: 0 })).status, 401);
    await api.flush('again');
    // A retention that read the firehose while it was pruned.
    await expireFirehose(services, pruned, Date.now() + 40 * DAY_MS);
    await api.send('again', { n: 2 });
    await api.flush('again');

    await apply({ firehoses: {} }, '--prune');
    await expireFirehose(services, await findFirehose(services.vault, 'again'), Date.now() + 40 * DAY_MS);
    await removeOrphans(services);
    assert.deepEqual(
      {
        blobs: await stack.keys('_quayside/firehoses/again/blobs/'),
        documents: (await services.vault.names()).filter((name) => name.includes('/again')),
      },
      { blobs: [], documents: [] },
    );
    await apply(config);
    // A restore brings back what was sent long ago.
    await services.store.put(key, segment);
    await api.send('again', { n: 3 });
    await api.flush('again');
    assert.deepEqual(delivered('again'), { '1.csv': 'n\n1\n', '2.csv': 'n\n2\n', '3.csv': 'n\n3\n' });
  });

  it('gives each {seq} once while attempts race, and keeps it for a retry and a resend', async () => {
    const { services } = stack;
    const preamble = 'H{seq:6}';
    await declare(
      'seq',
      to('seq/bad:{seq:3}.txt', { preamble, first_seq: 41, when_empty: 'send', period: '1d', timezone }),
    );
    partner.faults.windowsNames = true;
    const firehose = await findFirehose(services.vault, 'seq');
    const run = (key, ...lines) =>
      sendRows(services, firehose, [
        { key, label: key, columns: ['n'], open: () => Readable.from(lines.map((line) => Buffer.from(line))) },
      ]);
    await api.send('seq', { n: 'message' });
    const [report, ...admitted] = await Promise.all([
      api.flush('seq'),
      ...[1, 2, 3].flatMap(() => [run('a', '{"n":1}\n'), run('none')]),
    ]);
    assert.deepEqual(
      { state: report.state, admitted: admitted.filter(Boolean).length },
      { state: 'incomplete', admitted: 2 },
    );
    await until('all are refused', async () => (await api.status('seq')).set_aside_count === 3);

    await declare('seq', to('seq/{seq:3}.txt', { preamble, first_seq: 100, timezone }));
    await untilDelivered('seq', 3);
    partner.faults.windowsNames = false;
    assert.deepEqual(
      Object.values(delivered('seq'))
        .map((text) => text.replace(/^H.*\n/, ''))
        .sort(),
      ['n\n', 'n\n1\n', 'n\nmessage\n'],
    );
    await api.call('POST', '/v1/configs/seq/resend', { file: '042.txt' });
    await api.send('seq', { n: 'later' });
    await api.flush('seq');
    await untilDelivered('seq', 5);
    assert.deepEqual(Object.keys(delivered('seq')).sort(), [
      '041.txt',
      '042-resent.txt',
      '042.txt',
      '043.txt',
      '100.txt',
    ]);
    for (const [name, text] of Object.entries(delivered('seq')))
      assert.ok(text.startsWith(`H000${name.slice(0, 3)}\n`));
  });

  it('writes a file again if its {seq} is taken meanwhile, and reads its rows only once', async () => {
    const { services } = stack;
    await declare('inside', to('inside/a.csv', { header: false, trailer: '{count:1}/{seq}', timezone }));
    const { store } = services;
    const put = store.putStream;
    let opened = 0;
    store.putStream = async (key, ...rest) => {
      if (key.includes('/inside/blobs/')) {
        store.putStream = put;
        await api.send('inside', { n: 'm' });
        await api.flush('inside');
      }
      return put.call(store, key, ...rest);
    };
    async function* open() {
      opened++;
      yield Buffer.from('{"n":1}\n'.repeat(10));
    }
    const rows = { key: 'a', label: 'run', columns: ['n'], open };
    await sendRows(services, await findFirehose(services.vault, 'inside'), [rows]);
    await untilDelivered('inside', 3);
    const trailers = Object.values(delivered('inside')).map((text) => /^(.)\n[^]*\/(\d)\n$/.exec(text).slice(1).join());
    assert.deepEqual({ opened, trailers: trailers.sort() }, { opened: 1, trailers: ['1,2', '1,3', 'm,1'] });
  });

  it('gives every file a fixed name, and replaces the last one only with overwrite', async () => {
    const row = (n) => `{"n":"${String(n).repeat(300_000)}"}\n`;
    async function run(id, ...files) {
      const { totals } = await api.status(id);
      const all = files.map((numbers) => ({
        key: crypto.randomUUID(),
        label: 'run',
        columns: ['n'],
        open: () => Readable.from(numbers.map((n) => Buffer.from(row(n)))),
      }));
      await sendRows(stack.services, await findFirehose(stack.services.vault, id), all);
      await until('all are sent', async () => {
        const status = await api.status(id);
        return status.totals.files > totals.files && status.backlog.files === 0;
      });
      return Object.entries(delivered(id))
        .map(([name, text]) => `${name} ${text.replace(/(\d)\d+|\D/g, '$1')}`)
        .sort();
    }
    await declare('kept', to('kept/STOCK.txt', { fixed_name: true }));
    assert.deepEqual(await run('kept', [1], [2]), ['STOCK-1.txt 2', 'STOCK.txt 1']);
    rmSync(join(partner.folder, 'kept/STOCK.txt'));
    assert.deepEqual(await run('kept', [3]), ['STOCK-1.txt 2', 'STOCK.txt 3']);

    await declare('same', to('same/STOCK.txt', { fixed_name: true, on_conflict: 'overwrite', max_size_mb: 1 }));
    assert.deepEqual(await run('same', [1], [2]), ['STOCK.txt 2']);
    const parts = await run('same', [1, 2, 3, 4], [5, 6, 7, 8]);
    assert.deepEqual(parts, ['STOCK-1.txt 567', 'STOCK-2.txt 8', 'STOCK.txt 2']);
  });

  it("dates a query's files in the zone of its schedule, unless the file has its own, and keeps JSON as JSON", async () => {
    const sql = { connection_string: `postgres://127.0.0.1:${await freePort()}/shop`, query: 'select 1' };
    const input = { sql, schedule: { cron: '30 0 29 2 *', timezone: 'Europe/Rome' } };
    for (const [given, zone] of [
      [undefined, 'Europe/Rome'],
      ['UTC', 'UTC'],
    ]) {
      await declare('zoned', { input, ...to('{date:YYYYMMDD}.csv', given && { timezone: given }) });
      const settings = fileSettingsOf((await findFirehose(stack.services.vault, 'zoned')).config);
      assert.deepEqual([settings.timezone, settings.nested], [zone, 'json']);
    }
  });

  it('sends one file for each window of an outage, in order, and no empty one beside a real one', async () => {
    const { services } = stack;
    const directory = join(partner.folder, 'quiet');
    mkdirSync(directory);
    const file = { path: '{seq}_{date:YYYYMMDD}.csv', timezone, when_empty: 'send' };
    await declare('quiet', { folder: { directory }, file });
    const midnightMs = Date.parse(new Date().toISOString().slice(0, 10)) - hoursEast * 3_600_000;
    const startMs = midnightMs - 2 * DAY_MS;
    const { revision } = await findFirehose(services.vault, 'quiet');
    const segment = {
      startMs,
      endMs: startMs + DAY_MS,
      acceptedMs: startMs,
      revision,
      sequence: 1,
      writer: 'w',
      count: 1,
    };
    const content = encodeSegment([{ body: Buffer.from('{"n":1}\n'), count: 1, fields: ['n'] }], startMs);
    await until('the workflow sleeps', async () => !(await isBusy(services.temporal, 'aggregate', 'quiet')));
    await services.store.put(segmentsPrefix('quiet', 'messages') + segmentName(segment), Buffer.concat(content));
    await rewrite('quiet', (firehose) => (firehose.sendsEmptySinceMs = midnightMs - 3.5 * DAY_MS));
    const steps = await Promise.all([1, 2, 3].map(() => aggregate(services, 'quiet', { mayBeHeavy: true })));
    assert.ok(steps.every(({ waitMs }) => waitMs > 0));
    await api.send('quiet', { n: 2 });
    await api.flush('quiet');
    const name = (seq) =>
      `${seq}_${new Date(midnightMs + hoursEast * 3_600_000 + (seq - 5) * DAY_MS).toISOString().slice(0, 10).replaceAll('-', '')}.csv`;
    assert.deepEqual(delivered('quiet'), {
      [name(1)]: '',
      [name(2)]: '',
      [name(3)]: 'n\n1\n',
      [name(4)]: '',
      [name(5)]: 'n\n2\n',
    });
  });

  it('is woken by the sweep for an empty window', async () => {
    await declare('swept', to('swept/s.csv', { timezone, when_empty: 'send', schema: [{ name: 'n' }] }));
    const workflow = stack.services.temporal.workflow.getHandle('aggregate/swept');
    await until('the workflow is lost', () => workflow.terminate().catch(() => false));
    await rewrite('swept', (firehose) => (firehose.sendsEmptySinceMs -= DAY_MS));
    await wakePending(stack.services);
    await untilDelivered('swept', 1);
    assert.deepEqual(Object.values(delivered('swept')), ['n\n']);
  });

  it('leaves the braces of a path that the first release stored as they are, also after a PUT', async () => {
    const id = await api.create(partner);
    const path = 'old/{seq}{x}.csv';
    await rewrite(id, ({ document, config }) => (document.output.sftp.file.path = config.output.sftp.file.path = path));
    const document = firehoseDocument(partner, { path });
    assert.equal((await api.call('POST', '/v1/configs', document)).status, 400);
    assert.equal((await api.call('PUT', `/v1/configs/${id}`, document)).status, 200);
    await api.send(id, { n: 1 });
    await api.flush(id);
    assert.match(Object.keys(delivered('old')).join(), /^\{seq\}\{x\}-[\d_:-]+\.csv$/);
  });

  it('keeps the uploads of two names that start alike apart', async () => {
    const names = ['one', 'two'].map((end) => `orders_for_partner_${end}`);
    const temporary = new Set();
    partner.faults.after = ({ path, to }) => {
      if (to?.includes('alike')) temporary.add(path);
    };
    for (const name of names) await declare(name, to(`alike/${name}_{seq}.csv`));
    await api.send(names.join(), { n: 1 });
    await Promise.all(names.map((name) => api.flush(name)));
    assert.equal(temporary.size, 2);
  });
});
