import assert from 'node:assert/strict';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { segmentsPrefix } from '#dist/jobs/firehose/keys.js';
import { isHidden } from '#dist/jobs/pull/choose-files.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { filesIn, FirehoseApi, firehoseDocument, pathsIn } from '#dist/test/support/firehose-api.js';
import { startMinioSftp } from '#dist/test/support/minio-sftp.js';
import { Stack } from '#dist/test/support/stack.js';
import { until } from '#dist/test/support/wait.js';

describe("a firehose and its server's folders, names and limits", () => {
  let stack, api, partner;
  const contents = () => Object.values(filesIn(partner.folder));
  const sendFile = (id, name, text = name) => api.send(id, text, { 'content-type': 'text/plain', 'file-path': name });
  const check = async (id) => (await api.call('POST', `/v1/configs/${id}/check`)).body;
  async function flushedAs(id, state) {
    const report = await api.flush(id);
    assert.equal(report.state, state, JSON.stringify(report.files.at(-1)));
    return report;
  }

  before(async () => {
    stack = await Stack.start({ env: { QUAYSIDE_DELIVERY_DELAY: '50ms' } });
    api = new FirehoseApi((await stack.serve('up')).url, stack.env.QUAYSIDE_TOKEN);
  });
  beforeEach(async () => (partner = await startFaultServer()));
  afterEach(() => partner.stop());
  after(() => stack.stop());

  it("names the setting that MinIO's server needs, and then delivers each file once under its plain name", async () => {
    const minio = await startMinioSftp();
    try {
      const path = `${minio.directory}/in/o.csv`;
      const id = await api.create(minio, { path });
      assert.match((await check(id)).message, /set file\.atomic to false/);
      await api.send(id, { n: 1 });
      assert.match((await flushedAs(id, 'incomplete')).files[0].reason, /set file\.atomic to false/);
      assert.deepEqual(await minio.paths(), []);

      await api.call('PUT', `/v1/configs/${id}`, firehoseDocument(minio, { path, atomic: false }));
      assert.deepEqual((await check(id)).steps, ['login', 'write', 'delete']);
      await Promise.all([minio.write('in/b.txt', ''), minio.write('in/c.txt/inner', 'theirs')]);
      for (const name of ['a.txt', 'b.txt', 'c.txt']) await sendFile(id, `.../${name}`, name);
      await flushedAs(id, 'delivered');
      const paths = await minio.paths();
      assert.deepEqual(paths.slice(0, -1), ['in/a.txt', 'in/b-1.txt', 'in/b.txt', 'in/c-1.txt', 'in/c.txt/inner']);
      assert.match(paths.at(-1), /^in\/o-[\d-]+_00:00-[\d-]+_00:00\.csv$/);
      assert.equal(String(await minio.read(paths.at(-1))), 'n\n1\n');
    } finally {
      await minio.stop();
    }
  });

  for (const atomic of [true, false]) {
    it(`sets none of 60 files aside where the server denies more than 20 open ones, with atomic: ${atomic}`, async () => {
      partner.faults.maxOpenFiles = 20;
      await partner.stop();
      const id = await api.create(partner, { atomic, done_file: '.done' });
      await Promise.all(Array.from({ length: 60 }, (_, n) => sendFile(id, `${n}.txt`)));
      await until(
        'all are in the outbox',
        async () => (await stack.keys(segmentsPrefix(id, 'documents'))).length === 0,
      );
      const claimEntries = async () => (await stack.keys('_quayside/name-claims/entries/')).length;
      const entriesBefore = await claimEntries();
      await partner.start();
      await flushedAs(id, 'delivered');
      assert.equal(contents().length, 120);
      // Only those of the first burst: after it, fewer go at once.
      assert.ok(partner.fired.length > 0 && partner.fired.length < 60, `${partner.fired.length} were denied`);
      assert.ok((await claimEntries()) - entriesBefore <= 2);
    });
  }

  it("waits while another firehose holds the account's open files, and still sets a forbidden file aside", async () => {
    let thaw;
    partner.faults.maxOpenFiles = 1;
    partner.faults.before = ({ type }) =>
      type === 'write' && !thaw ? new Promise((resolve) => (thaw = resolve)) : undefined;
    // Under another name, the sessions know as little of each other as on two workers.
    const byName = { connection: { ...partner.connection, host: 'localhost' } };
    const [holder, waiter, refused] = await Promise.all([partner, byName, byName].map((server) => api.create(server)));
    await sendFile(holder, 'a.txt');
    await until('it holds a file open', () => thaw);
    partner.faults.forbidden = ['locked/'];
    await sendFile(refused, 'locked/c.txt').then(() => flushedAs(refused, 'incomplete'));
    await sendFile(waiter, 'b.txt');
    const { failure } = await until('it is refused', async () => (await api.status(waiter)).problem);
    thaw();
    assert.match(failure.message, /permission denied.*Other firehoses/);
    await Promise.all([holder, waiter].map((id) => flushedAs(id, 'delivered')));
    assert.deepEqual([contents(), partner.fired.includes('maxOpenFiles')], [['a.txt', 'b.txt'], true]);
  });

  it('gives up the search for a name on a server that says every name is a file', async () => {
    const asked = [];
    partner.faults.before = (request) => {
      if (request.type !== 'stat' || isHidden(request.path)) return;
      asked.push(request.path);
      writeFileSync(request.file, 'theirs');
    };
    const id = await api.create(partner);
    await sendFile(id, 'a.txt');
    assert.match((await flushedAs(id, 'incomplete')).files[0].reason, /says that a\.txt exists.*on_conflict/);
    assert.ok(asked.length > 20 && asked.length < 30, asked.join());
  });

  it('takes another name where an empty folder has the one it wants', async () => {
    mkdirSync(join(partner.folder, 'a.txt'));
    const id = await api.create(partner);
    await sendFile(id, 'a.txt').then(() => flushedAs(id, 'delivered'));
    assert.deepEqual(pathsIn(partner.folder), ['a-1.txt']);
  });

  it('puts what `firehose send` sends in the folder of file.path, unless --file-path says where', async () => {
    const [one, other] = await Promise.all(['in/o.csv', '/out/o.csv'].map((path) => api.create(partner, { path })));
    writeFileSync(join(stack.folder, 'x.pdf'), 'pdf');
    await stack.output(['firehose', 'send', `${one},${other}`, 'x.pdf']);
    await stack.output(['firehose', 'send', one, 'x.pdf', '--file-path', 'y.pdf']);
    await sendFile(one, '.../2027/z.txt');
    await api.send(one, { n: 1 }, { 'file-path': '.../rows.csv' });
    await Promise.all([one, other].map((id) => flushedAs(id, 'delivered')));
    assert.deepEqual(
      pathsIn(partner.folder).map((path) => path.replace(/-.*_.*/, '-<window>')),
      ['in/2027/z.txt', 'in/rows-<window>', 'in/x.pdf', 'out/x.pdf', 'y.pdf'],
    );
    for (const path of ['.../../a', '.../.ssh/a', '...//a', '.../', '.../.../a'])
      assert.equal((await api.post(one, 'x', { 'content-type': 'text/plain', 'file-path': path })).status, 400, path);
  });
});
