import assert from 'node:assert/strict';
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { decrypt, generateKey, readMessage, readPrivateKey } from 'openpgp';
import { failureOf } from '#dist/domain/failures.js';
import { MAIN_QUEUE } from '#dist/domain/task-queues.js';
import { sourceSchema } from '#dist/jobs/sources/schema.js';
import { putSource } from '#dist/jobs/sources/stored-sources.js';
import { deliver } from '#dist/jobs/firehose/delivery/deliver.js';
import { expireFirehose } from '#dist/jobs/firehose/expire.js';
import { findFirehose } from '#dist/jobs/firehose/firehoses.js';
import { blobsPrefix, runsPrefix, segmentsPrefix, sortable } from '#dist/jobs/firehose/keys.js';
import { announceFilesAhead } from '#dist/jobs/firehose/ledger-journal.js';
import { aggregate } from '#dist/jobs/firehose/seal/aggregate.js';
import { isHidden } from '#dist/jobs/pull/choose-files.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { findSecret } from '#dist/test/support/find-secret.js';
import { filesIn, FirehoseApi, firehoseDocument, pathsIn } from '#dist/test/support/firehose-api.js';
import { Stack } from '#dist/test/support/stack.js';
import { until } from '#dist/test/support/wait.js';

const DAY_MS = 86_400_000;

describe('a firehose whose partner goes wrong', () => {
  let stack, api, partner;
  const contents = () => Object.values(filesIn(partner.folder));
  const sendFile = (id, name, text = name) => api.send(id, text, { 'content-type': 'text/plain', 'file-path': name });
  const act = (id, action, file) => api.call('POST', `/v1/configs/${id}/${action}`, file && { file });
  const update = (id, ...settings) => api.call('PUT', `/v1/configs/${id}`, firehoseDocument(partner, ...settings));
  const flushedAs = async (id, state) => {
    const report = await api.flush(id);
    assert.equal(report.state, state, JSON.stringify(report));
    return report;
  };
  const takeAfterRename =
    (taken) =>
    ({ type, to }) => {
      if (type !== 'rename' || !existsSync(join(partner.folder, to))) return;
      taken.push(readFileSync(join(partner.folder, to), 'utf8'));
      rmSync(join(partner.folder, to));
    };

  before(async () => {
    stack = await Stack.start({ env: { QUAYSIDE_DELIVERY_DELAY: '50ms', QUAYSIDE_SWEEP_EVERY: '2s' } });
    api = new FirehoseApi((await stack.serve('up')).url, stack.env.QUAYSIDE_TOKEN);
  });
  beforeEach(async () => (partner = await startFaultServer()));
  afterEach(() => partner.stop());
  after(() => stack.stop());

  it('tries a wrong password once however many windows wait, and sends the backlog in order after a PUT', async () => {
    const id = await api.create({ connection: { ...partner.connection, password: 'not-the-password' } });
    for (const n of [1, 2, 3]) await api.send(id, { n }).then(() => flushedAs(id, 'parked'));
    const flush = await stack.run(['firehose', 'flush', id]);
    assert.deepEqual([flush.status, /AuthenticationFailed: The firehose is parked/.test(flush.stderr)], [3, true]);
    assert.equal((await deliver(stack.services, id)).next, 'idle');
    const { state, backlog } = await api.status(id);
    assert.deepEqual([state, backlog.files, partner.counts.logins], ['parked', 3, 1]);

    await act(id, 'retry');
    await flushedAs(id, 'parked');
    assert.equal(partner.counts.logins, 2);

    const taken = [];
    partner.faults.after = takeAfterRename(taken);
    await update(id);
    await until('the backlog is sent', () => taken.length === 3);
    assert.deepEqual([taken, partner.counts.logins], [['n\n1\n', 'n\n2\n', 'n\n3\n'], 3]);
    for (const secret of ['not-the-password', partner.password]) assert.deepEqual(await findSecret(stack, secret), []);
  });

  it('spends one refused login between the firehoses and the scheduled sources of an account', async () => {
    const connection = { ...partner.connection, password: 'not-yet-the-password' };
    const ids = await Promise.all([1, 2, 3].map((n) => api.create({ connection }, { path: `${n}.csv` })));
    await Promise.all(ids.map((id) => sendFile(id, `${id}.txt`)));
    const states = async () =>
      (await Promise.all(ids.map((id) => api.status(id)))).map(({ state }) => String(state)).sort();
    await until('each has met the refusal', async () => !(await states()).includes('ok'));
    const source = { name: 'same-account', ...sourceSchema.parse({ sftp: { ...connection, directory: '/' } }) };
    await putSource(stack.services.vault, source);
    const options = { taskQueue: MAIN_QUEUE, workflowId: source.name, args: [source.name] };
    const pulled = await stack.services.temporal.workflow.execute('scheduledPull', options).catch(failureOf);
    assert.deepEqual(
      { states: await states(), pull: pulled.type, logins: partner.counts.logins },
      { states: ['parked', 'retrying', 'retrying'], pull: 'AuthenticationFailed', logins: 1 },
    );

    for (const id of ids) await update(id);
    for (const id of ids) await flushedAs(id, 'delivered');
  });

  it('logs in once for a large window, which it does while sealing, whether or not the login is refused', async () => {
    const messages = Array.from({ length: 5_000 }, (_, n) => ({ n, text: 'x'.repeat(1_000) }));
    const id = await api.create({ connection: { ...partner.connection, password: 'not-the-password' } });
    await api.send(id, messages).then(() => flushedAs(id, 'parked'));
    const ending = await stack.services.temporal.workflow.getHandle(`deliver/${id}`).result().catch(failureOf);
    assert.equal(ending.type, 'AuthenticationFailed');
    assert.equal(partner.counts.logins, 1);
    await update(id).then(() => flushedAs(id, 'delivered'));
    await stack.services.temporal.workflow.getHandle(`deliver/${id}`).result();

    await announceFilesAhead(stack.services, id, 5_000_000);
    await until('it has logged in with an empty outbox', () => partner.counts.logins === 3);
    await api.send(id, messages).then(() => flushedAs(id, 'delivered'));
    assert.deepEqual([partner.counts.logins, contents().length], [3, 2]);
  });

  it('parks on a changed host key before any password is sent, until the key is accepted', async () => {
    const id = await api.create(partner);
    assert.equal((await act(id, 'check')).body.host_key.fingerprint, partner.fingerprint);
    partner.swapHostKey();
    await api.send(id, { n: 1 });
    assert.equal((await flushedAs(id, 'parked')).failure.type, 'HostKeyMismatch');
    assert.equal(partner.counts.logins, 1);
    await act(id, 'check?accept_host_key=true');
    await act(id, 'retry');
    await flushedAs(id, 'delivered');

    await update(id, {}, { host_key: `SHA256:${'A'.repeat(43)}` });
    await api.send(id, { n: 2 });
    assert.equal((await flushedAs(id, 'parked')).failure.type, 'HostKeyMismatch');
  });

  it('sets a refused file aside, lets the others through, and sends it on retry', async () => {
    partner.faults.forbidden = ['locked/', 'b.txt'];
    const id = await api.create(partner);
    for (const name of ['a.txt', 'b.txt', 'locked/c.txt', 'd.txt']) await sendFile(id, name);
    await until('all are settled', async () => !(await api.status(id)).backlog.oldest);
    const { set_aside } = await api.status(id);
    assert.deepEqual(set_aside.map(({ path }) => path).sort(), ['b.txt', 'locked/c.txt']);
    assert.match(set_aside[0].reason, /refused/);
    await flushedAs(id, 'incomplete');
    await until('no temporary file is left', () => pathsIn(partner.folder).join() === 'a.txt,d.txt');

    partner.faults.forbidden = [];
    assert.deepEqual((await act(id, 'retry')).status, 202);
    await flushedAs(id, 'delivered');
    assert.deepEqual(contents(), ['a.txt', 'b.txt', 'd.txt', 'locked/c.txt']);
  });

  it('waits out a server that is down and a disk that is full', async () => {
    const id = await api.create(partner);
    await partner.stop();
    await api.send(id, { n: 1 });
    assert.equal((await api.flush(id, '0s')).state, 'waiting');
    await until('it has tried thrice', async () => (await api.status(id)).problem?.attempts >= 3);
    partner.faults.diskFull = true;
    await partner.start();
    await until('it names the disk', async () => /disk/.test((await api.status(id)).problem.failure.message));
    partner.faults.diskFull = false;
    await flushedAs(id, 'delivered');
    assert.deepEqual([contents(), (await api.status(id)).state], [['n\n1\n'], 'ok']);
  });

  const CUTS = { cut: { during: 'write', offset: 2 }, cutBeforeRename: 1, loseRenameReply: 1, cutAfterRename: 1 };
  for (const [fault, setting] of Object.entries(CUTS)) {
    it(`delivers one whole file and its done-file after ${fault}`, async () => {
      partner.faults[fault] = setting;
      const id = await api.create(partner, { done_file: '.done' });
      await api.send(id, { n: 1 });
      await flushedAs(id, 'delivered');
      assert.deepEqual([partner.fired, contents()], [[fault], ['n\n1\n', '']]);
    });
  }

  it('counts a file that the partner takes at once as delivered, or as unconfirmed if the reply was lost too', async () => {
    const taken = [];
    partner.faults.after = takeAfterRename(taken);
    const id = await api.create(partner);
    await api.send(id, { n: 1 }).then(() => flushedAs(id, 'delivered'));
    partner.faults.loseRenameReply = 2;
    for (const n of [2, 3]) await api.send(id, { n }).then(() => flushedAs(id, 'incomplete'));
    await act(id, 'retry');
    await flushedAs(id, 'delivered');
    assert.deepEqual([taken.length, (await api.status(id)).unconfirmed.map(({ number }) => number)], [3, [3, 2]]);

    await act(id, 'dismiss', 2);
    await act(id, 'resend', 3);
    await flushedAs(id, 'delivered');
    assert.deepEqual([taken.slice(2), (await api.status(id)).unconfirmed], [['n\n3\n', 'n\n3\n'], []]);
  });

  it('leaves a file alone that is there, on a server whose rename would overwrite, or that appears meanwhile', async () => {
    partner.faults.renameOverwrites = true;
    const id = await api.create(partner);
    writeFileSync(join(partner.folder, 'a.txt'), 'theirs');
    await sendFile(id, 'a.txt').then(() => flushedAs(id, 'delivered'));
    partner.faults = {
      before: ({ to }) => (to === 'b.txt' ? writeFileSync(join(partner.folder, to), 'theirs') : undefined),
    };
    await sendFile(id, 'b.txt').then(() => flushedAs(id, 'delivered'));
    assert.deepEqual(filesIn(partner.folder), {
      'a.txt': 'theirs',
      'a-1.txt': 'a.txt',
      'b.txt': 'theirs',
      'b-1.txt': 'b.txt',
    });
  });

  const emptyColonFiles = ({ type, to }) =>
    type === 'rename' && to.includes(':') && writeFileSync(join(partner.folder, to), '');
  const dashes = { advice: /time_separator/, cure: { time_separator: '-' } };
  const QUIRKS = {
    'refuses colons': { faults: { windowsNames: true }, ...dashes },
    'makes an empty file of a name with a colon': { faults: { after: emptyColonFiles }, ...dashes },
    'cannot rename': { faults: { noRename: true }, advice: /atomic/, cure: { atomic: false } },
    'forbids the folder': { faults: { forbidden: ['in/'] }, advice: /refused/, cure: { path: 'out/file.csv' } },
  };
  for (const [quirk, { faults, advice, cure }] of Object.entries(QUIRKS)) {
    it(`says what is wrong with a server that ${quirk}, and delivers once that is set`, async () => {
      partner.faults = faults;
      const id = await api.create(partner, { path: 'in/file.csv' });
      assert.match((await act(id, 'check')).body.message, advice);
      await api.send(id, { n: 1 });
      assert.match((await flushedAs(id, 'incomplete')).files[0].reason, advice);
      await update(id, { path: 'in/file.csv', ...cure });
      await flushedAs(id, 'delivered');
      assert.deepEqual(contents(), ['n\n1\n']);
    });
  }

  it("sends nothing while the partner's PGP key is expired, and everything once there is a new one", async () => {
    const keyFor = (keyExpirationTime) => generateKey({ userIDs: [{ name: 'partner' }], keyExpirationTime });
    const [old, next] = [await keyFor(3), await keyFor(0)];
    const expiredMs = Date.now() + 3_000;
    const id = await api.create(partner, { pgp: { public_key: old.publicKey } });
    await api.send(id, { n: 1 });
    await until('the key has expired', () => Date.now() > expiredMs);
    assert.match((await flushedAs(id, 'blocked')).failure.message, /public_key.*expired/);
    assert.deepEqual(contents(), []);

    await update(id, { pgp: { public_key: next.publicKey } });
    await flushedAs(id, 'delivered');
    const binaryMessage = readFileSync(join(partner.folder, pathsIn(partner.folder)[0]));
    const decryptionKeys = await readPrivateKey({ armoredKey: next.privateKey });
    assert.equal((await decrypt({ message: await readMessage({ binaryMessage }), decryptionKeys })).data, 'n\n1\n');
  });

  it('delivers to a drop box that shows nothing', async () => {
    partner.faults.before = ({ type }) => (type === 'stat' ? { status: 3 } : undefined);
    const id = await api.create(partner);
    await api.send(id, { n: 1 }).then(() => flushedAs(id, 'delivered'));
    assert.deepEqual(contents(), ['n\n1\n']);
  });

  for (const step of ['write', 'rename']) {
    it(`delivers once when an attempt that was frozen at its ${step} wakes after another has finished`, async () => {
      const taken = [];
      let thaw;
      partner.faults.after = takeAfterRename(taken);
      partner.faults.before = ({ type }) =>
        type === step && !thaw ? new Promise((resolve) => (thaw = resolve)) : undefined;
      const id = await api.create(partner);
      await sendFile(id, 'a.txt');
      await until('the worker is frozen', () => thaw);
      await deliver(stack.services, id);
      assert.deepEqual(taken, ['a.txt']);
      thaw();
      await stack.services.temporal.workflow.getHandle(`deliver/${id}`).result();
      const { totals, unconfirmed, set_aside } = await api.status(id);
      assert.deepEqual([taken, totals.files, unconfirmed, set_aside, contents()], [['a.txt'], 1, [], [], []]);
    });
  }

  it('compacts an open window, and takes no segment twice that is written again or claimed by rivals', async () => {
    const { store } = stack.services;
    const id = await api.create(partner);
    const numbers = Array.from({ length: 260 }, (_, n) => n);
    await api.send(id, { n: 0 });
    const [first] = await stack.keys(segmentsPrefix(id, 'messages'));
    const segment = await store.get(first);
    for (const n of numbers.slice(1)) await api.send(id, { n });
    await Promise.all([1, 2, 3].map(() => aggregate(stack.services, id, { mayBeHeavy: true })));
    assert.ok((await stack.keys(runsPrefix(id))).length > 0);
    assert.ok((await stack.keys(segmentsPrefix(id, 'messages'))).length < 200);
    await store.put(first, segment);
    await flushedAs(id, 'delivered');
    await store.put(first, segment);
    await flushedAs(id, 'delivered');
    assert.deepEqual(
      contents()
        .flatMap((text) => text.split('\n').slice(1, -1))
        .map(Number),
      numbers,
    );
  });

  it('is picked up by the sweep when its workflows are gone', async () => {
    const id = await api.create(partner);
    await partner.stop();
    await sendFile(id, 'a.txt');
    await until('it has tried', async () => (await api.status(id)).problem);
    await stack.services.temporal.workflow.getHandle(`deliver/${id}`).terminate();
    await partner.start();
    await until('the file has arrived', () => pathsIn(partner.folder).some((path) => !isHidden(path)));
  });

  it('keeps files for resend until their retention ends, and in the end nothing of a deleted firehose', async () => {
    const { services } = stack;
    const id = await api.create(partner, {}, { retention: '10d' });
    const expireAfter = async (days) =>
      expireFirehose(services, await findFirehose(services.vault, id), Date.now() + days * DAY_MS);
    const orphan = `${blobsPrefix(id)}${sortable(Date.now())}-orphan`;
    await services.store.put(orphan, 'of an attempt that died');
    await Promise.all(Array.from({ length: 70 }, (_, n) => sendFile(id, `${n}.txt`)));
    await flushedAs(id, 'delivered');
    partner.faults.forbidden = ['held.txt'];
    await sendFile(id, 'held.txt');
    await until('it is set aside', async () => (await api.status(id)).set_aside_count === 1);

    assert.equal(await expireAfter(9), 0);
    assert.equal((await act(id, 'resend', 1)).status, 202);
    await flushedAs(id, 'incomplete');
    assert.equal(contents().length, 71);
    await expireAfter(11);
    assert.equal((await act(id, 'resend', 1)).status, 404);
    assert.equal((await stack.keys(blobsPrefix(id))).length, 1);

    await api.call('DELETE', `/v1/configs/${id}`);
    await expireAfter(11);
    partner.faults.forbidden = [];
    await act(id, 'retry');
    await flushedAs(id, 'delivered');
    assert.equal(filesIn(partner.folder)['held.txt'], 'held.txt');
    await services.temporal.workflow.getHandle(`deliver/${id}`).result();
    await expireAfter(11);
    assert.deepEqual(
      (await stack.keys()).filter((key) => key.includes(id)),
      [],
    );
  });
});
