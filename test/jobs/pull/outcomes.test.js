import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { appendFileSync, chmodSync, existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { findSecret } from '#dist/test/support/find-secret.js';
import { startOpenSsh } from '#dist/test/support/openssh.js';
import { startRclone } from '#dist/test/support/rclone.js';
import { Stack } from '#dist/test/support/stack.js';
import { until } from '#dist/test/support/wait.js';
import { putFiles, TestSource } from './helpers.js';

const PASSWORD = 'c0rrect "horse" #battery';
const FILES = { 'a.txt': 'first', 'b + é #1.csv': 'second', empty: '', 'big.bin': randomBytes(9_000_001) };

describe("a pull's outcomes", () => {
  let stack, worker, server, unreachable;
  const others = [];
  const started = async (starting) => others[others.push(await starting) - 1];
  const assertStatus = async (source, status, message) => {
    const result = await stack.run(['run', source.name]);
    assert.match(result.stderr, message);
    assert.equal(result.status, status);
  };

  before(async () => {
    stack = await Stack.start();
    worker = await stack.serve('worker');
    // Its real waits pass while the other tests run.
    const dropping = await started(startFaultServer({ faults: { dropConnections: Infinity } }));
    unreachable = await TestSource.create(stack, dropping, {}, { retry: { attempts: 7 } });
    await stack.output(['run', unreachable.name, '--detach']);
  });
  beforeEach(async () => (server = await startFaultServer({ password: PASSWORD })));
  afterEach(async () => {
    await until('every socket is closed', () => server.counts.openSockets === 0, 10_000).finally(() => server.stop());
  });
  after(() => Promise.all([stack.stop(), ...others.map((other) => other.stop())]));

  const realServers = {
    OpenSSH: () => startOpenSsh(),
    'OpenSSH with MaxSessions 1': () => startOpenSsh({ config: ['MaxSessions 1'] }),
    rclone: () => startRclone(),
  };
  for (const [name, start] of Object.entries(realServers)) {
    it(`brings every file from ${name}, and adds a version only for a changed one`, async () => {
      const real = await started(start());
      putFiles(real.folder, { ...FILES, '.hidden': 'no', 'folder/inner.txt': 'no' });
      const source = await TestSource.create(stack, real);
      assert.equal((await source.pull()).versions, 4);
      await source.assertHolds(FILES);

      putFiles(real.folder, { 'a.txt': 'FIRST' });
      putFiles(source.folder, { 'b + é #1.csv': 'spoilt locally' });
      const { files, versions } = await source.pull();
      assert.deepEqual([files, versions], [4, 1]);
      await source.assertHolds({ ...FILES, 'a.txt': 'FIRST' });
      assert.deepEqual(await source.versionsOf('a.txt'), ['first', 'FIRST']);
    });
  }

  it('keeps files of every size apart, though their memory is reused', async () => {
    const edges = [128 << 10, 4 << 20].flatMap((size) => [size - 1, size, size + 1]);
    const sizes = [...edges, ...Array.from({ length: 24 }, (_, index) => 500_000 - index * 9_999)];
    const files = Object.fromEntries(sizes.map((size) => [`${size}.bin`, randomBytes(size)]));
    putFiles(server.folder, files);
    const source = await TestSource.create(stack, server);
    await source.pull();
    await source.assertHolds(files);
  });

  it('stops after one login with a wrong password', async () => {
    await assertStatus(
      await TestSource.create(stack, server, { password: `not ${PASSWORD}` }),
      3,
      /^AuthenticationFailed/m,
    );
    assert.deepEqual([server.counts.connections, server.counts.logins], [1, 1]);
  });

  it('stops after one login with an expired password', async () => {
    server.faults.expiredPassword = true;
    assert.equal((await (await TestSource.create(stack, server)).pull()).type, 'AuthenticationFailed');
    assert.deepEqual([server.fired, server.counts.logins], [['expiredPassword'], 1]);
  });

  it('sends no credential to a changed host key, until check accepts it', async () => {
    putFiles(server.folder, { 'a.txt': 'first' });
    const source = await TestSource.create(stack, server);
    await source.pull();
    server.swapHostKey();
    await assertStatus(source, 3, /^HostKeyMismatch/m);
    assert.equal((await stack.run(['check', source.name])).status, 3);
    assert.equal(server.counts.logins, 1);

    const found = JSON.parse(await stack.output(['check', source.name, '--accept-host-key', '--json']));
    assert.deepEqual([found.hostKey.fingerprint, found.files.map(({ path }) => path)], [server.fingerprint, ['a.txt']]);
    assert.equal((await source.pull()).files, 1);
  });

  it('names both directories when neither exists', async () => {
    const source = await TestSource.create(stack, server, {
      directory: undefined,
      business_unit: 'italy_galbani',
      root: '/data',
    });
    await assertStatus(source, 4, /Tried \/data\/italy\/italy_galbani and \/data\/italy\/italy__galbani/);
    assert.equal(server.counts.logins, 1);
  });

  it('gives up after the fifth attempt, with no wait after it, and labels each row', async () => {
    server.faults.dropConnections = Infinity;
    const source = await TestSource.create(stack, server);
    await assertStatus(source, 5, /^RetriesExhausted: .*5 attempts. The last cause: .*127\.0\.0\.1/m);
    assert.equal(server.counts.connections, 5);
    const { rows, waits, causes } = await source.timeline();
    assert.deepEqual(rows.slice(1, 4), [
      'Download, attempt 1 of 5',
      'Wait 0.01 s after attempt 1 of 5 failed: NetworkError',
      'Download, attempt 2 of 5',
    ]);
    assert.deepEqual([waits.length, causes], [4, Array(5).fill('NetworkError')]);
    assert.match(worker.stderr, new RegExp(`${source.name}: attempt 2 of 5`));
  });

  it('survives a cut or a stall at any byte offset, with short reads or without', async () => {
    const content = randomBytes(300_000);
    putFiles(server.folder, { 'a.bin': content });
    const faults = fc.record({
      kind: fc.constantFrom('cut', 'stall'),
      offset: fc.nat(content.length),
      shortReads: fc.constantFrom(undefined, 9_999),
    });
    const survives = async ({ kind, offset, shortReads }) => {
      server.faults = { [kind]: { during: 'read', offset }, shortReads };
      server.fired.length = 0;
      const source = await TestSource.create(stack, server, { stall_timeout: '700ms' });
      assert.ok((await source.pull()).attempts >= 2);
      assert.ok(server.fired.includes(kind));
      assert.equal((await source.timeline()).causes[0], kind === 'cut' ? 'NetworkError' : 'Stalled');
      await source.assertHolds({ 'a.bin': content });
    };
    const examples = [[{ kind: 'cut', offset: 0 }], [{ kind: 'stall', offset: content.length }]];
    await fc.assert(fc.asyncProperty(faults, survives), { seed: 4, numRuns: 10, examples, endOnFailure: true });
  });

  it('keeps finished files through a failure, and leaves nothing of the unfinished one', async () => {
    putFiles(server.folder, { 'a.txt': 'first' }, 7200);
    putFiles(server.folder, { 'big.bin': FILES['big.bin'] });
    const source = await TestSource.create(
      stack,
      server,
      { transfer: 'cautious' },
      { retry: { attempts: 2, base_delay: '10ms' } },
    );
    const opened = [];
    server.faults.cut = { during: 'read', name: 'big', offset: 8_000_000, times: Infinity };
    server.faults.after = ({ type, path }) => type === 'open' && opened.push(path);
    assert.equal((await source.pull()).type, 'RetriesExhausted');
    assert.ok(server.fired.includes('cut'));
    assert.equal(opened.filter((path) => path === '/a.txt').length, 1);
    await source.assertHolds({ 'a.txt': 'first' });
  });

  it('does not record a file that changes while it is read', async () => {
    putFiles(server.folder, { 'a.txt': 'half' });
    server.faults.before = ({ type }) => {
      if (type !== 'read') return;
      putFiles(server.folder, { 'a.txt': 'half and the rest' }, 1800);
      delete server.faults.before;
    };
    const source = await TestSource.create(stack, server);
    await source.pull();
    assert.deepEqual((await source.timeline()).causes, ['FileNotSteady']);
    assert.deepEqual(await source.versionsOf('a.txt'), ['half and the rest']);
  });

  it('waits for a recent file to be steady, and takes the others meanwhile', async () => {
    putFiles(server.folder, { 'old.txt': 'old' });
    putFiles(server.folder, { 'growing.txt': 'half' }, 0);
    const source = await TestSource.create(stack, server);
    server.faults.after = ({ type, path }) => {
      if (type !== 'open' || path !== '/old.txt') return;
      appendFileSync(join(server.folder, 'growing.txt'), ' and the rest');
      delete server.faults.after;
    };
    await source.pull();
    assert.deepEqual((await source.timeline()).causes, ['FileNotSteady']);
    assert.deepEqual(await source.versionsOf('growing.txt'), ['half and the rest']);
  });

  it('brings the others when one file is forbidden or cannot be named', async () => {
    putFiles(server.folder, { 'a.txt': 'first', 'locked.txt': 'no' });
    Object.assign(server.faults, { forbidden: ['locked'], extraNames: ['../../escape', 'x/y'] });
    const source = await TestSource.create(stack, server);
    await assertStatus(source, 6, /^FilesUnreadable[^]*escape: [^]*x\/y: [^]*locked\.txt: /m);
    assert.equal(server.counts.logins, 1);
    assert.ok(!existsSync(join(stack.folder, 'escape')));
    await source.assertHolds({ 'a.txt': 'first' });
  });

  it('names a file that OpenSSH forbids', async () => {
    const real = await started(startOpenSsh());
    putFiles(real.folder, { 'a.txt': 'first', 'locked.txt': 'no' });
    chmodSync(join(real.folder, 'locked.txt'), 0);
    const source = await TestSource.create(stack, real);
    assert.match((await source.pull()).message, /locked\.txt/);
    await source.assertHolds({ 'a.txt': 'first' });
  });

  it('takes the true size of a file that is listed with none', async () => {
    putFiles(server.folder, FILES);
    server.faults.reportedSize = 0;
    const source = await TestSource.create(stack, server);
    await source.pull();
    assert.ok(server.fired.includes('reportedSize'));
    await source.assertHolds(FILES);
  });

  it('cancels on Ctrl-C, leaving nothing partial', async () => {
    putFiles(server.folder, { 'big.bin': FILES['big.bin'] });
    server.faults.stall = { during: 'read', offset: 6_000_000 };
    const source = await TestSource.create(stack, server);
    const command = stack.spawn(['run', source.name]);
    await until('the download stalls', () => server.fired.includes('stall'));
    const { status, stderr } = await command.stop('SIGINT');
    assert.deepEqual([status, stderr.trim()], [1, 'Cancelled: Cancelled.']);
    await source.assertHolds({});
  });

  it('waits for MinIO without a further attempt or download, even from a read-once mailbox', async () => {
    putFiles(server.folder, FILES);
    let killed;
    server.faults.readOnce = true;
    server.faults.before = ({ type }) => (type === 'open' ? (killed ??= stack.killServer('minio')) : undefined);
    const source = await TestSource.create(stack, server, { transfer: 'cautious' });
    const pulling = source.pull();
    await until('the worker waits for the store', () =>
      new RegExp(`${source.name}: The store .* waiting for it`).test(worker.stderr),
    );
    assert.equal(server.counts.opens, 1);
    await stack.startServer('minio');
    assert.equal((await pulling).attempts, 1);
    assert.equal(server.counts.opens, 4);
    await source.assertHolds(FILES);
  });

  it('goes on from another worker when one is killed mid-file', async () => {
    putFiles(server.folder, { 'big.bin': 'yesterday' });
    const source = await TestSource.create(stack, server);
    await source.pull();
    putFiles(server.folder, { 'big.bin': FILES['big.bin'] });
    server.faults.stall = { during: 'read', offset: 7_000_000 };
    const pulling = source.pull();
    const hasPart = (path) => path.startsWith('.') && readFileSync(join(source.folder, path)).length > 5_000_000;
    await until(
      'most of the file is on disk',
      () => server.fired.includes('stall') && source.localFiles().some(hasPart),
    );
    await worker.stop('SIGKILL');
    assert.equal(readFileSync(join(source.folder, 'big.bin'), 'utf8'), 'yesterday');
    assert.equal(String(await stack.services.store.get(`raw/${source.name}/big.bin/latest.bin`)), 'yesterday');

    worker = await stack.serve('worker');
    assert.equal((await pulling).attempts, 2);
    assert.equal((await source.versionsOf('big.bin')).length, 2);
    assert.ok(FILES['big.bin'].equals(readFileSync(join(source.folder, 'big.bin'))));
    assert.ok(FILES['big.bin'].equals(await stack.services.store.get(`raw/${source.name}/big.bin/latest.bin`)));
  });

  it('waits 5, 10, 20 and 40 s by default, and then no more than 60', async () => {
    await until('the fifth wait starts', async () => (await unreachable.timeline()).waits.length >= 5, 110_000);
    assert.deepEqual((await unreachable.timeline()).waits.slice(0, 5), [5, 10, 20, 40, 60]);
    assert.equal(JSON.parse(await stack.output(['cancel', unreachable.name, '--json'])).cancelled, true);
  });

  it('left the password in no history, log or object, even when the server repeats it', async () => {
    putFiles(server.folder, { 'a.txt': 'first' });
    server.faults.before = ({ type }) =>
      type === 'open' ? { status: 3, message: `Denied for ${PASSWORD}` } : undefined;
    const source = await TestSource.create(stack, server);
    await assertStatus(source, 6, /Denied for \*\*\*/);
    await stack.output(['check', source.name, '--debug-log', 'trace.log']);
    const trace = readFileSync(join(stack.folder, 'trace.log'), 'utf8');
    assert.ok(trace.includes('USERAUTH') && !trace.includes('battery'));
    assert.deepEqual(await findSecret(stack, 'battery'), []);
    assert.ok((await findSecret(stack, source.name)).length >= 3, 'the search does find what is there');
  });
});
