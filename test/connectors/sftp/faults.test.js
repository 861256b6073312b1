import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { appendFileSync, readdirSync, readFileSync, truncateSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { until } from '#dist/test/support/wait.js';
import { assertSame, assertSameFiles, fetchAll, fetchFile, KIB, MIB } from '../files.js';
import { cleanUpAfterEach, connect, put, putMany } from './sessions.js';

const IMPATIENT = { stall_timeout: '200ms' };

describe('a server that goes wrong', () => {
  const using = cleanUpAfterEach();
  let server;
  beforeEach(async () => (server = await using(startFaultServer())));

  function withFaults(faults, settings, options) {
    server.faults = faults;
    return using(connect(server, settings, options));
  }
  const assertFired = (name) => assert.ok(server.fired.splice(0).includes(name), `${name} did not fire`);
  const allClosed = () =>
    until('the sockets are closed', () => server.counts.openSockets + server.counts.openHandles === 0);

  for (const { fault, type, numRuns } of [
    { fault: 'cut', type: 'NetworkError', numRuns: 40 },
    { fault: 'stall', type: 'Stalled', numRuns: 8 },
  ]) {
    it(`fails on a ${fault} at any byte, passes on only right bytes, and closes its sockets`, async () => {
      const content = put(server, 'a', 200 * KIB);
      const place = fc.record({ during: fc.constantFrom('read', 'write'), offset: fc.nat(content.length - 1) });
      const survives = fc.asyncProperty(place, async ({ during, offset }) => {
        const session = await withFaults({ [fault]: { during, offset } }, fault === 'stall' ? IMPATIENT : {});
        const received = [];
        const sink = (chunks) => void received.push(Buffer.concat(chunks));
        const listed = await session.stat('a');
        await assert.rejects(during === 'read' ? session.download('a', listed, sink) : session.upload('b', content), {
          type,
        });
        assertFired(fault);
        await assert.rejects(session.stat('a'), { type });
        await allClosed();
        const start = Buffer.concat(received);
        const next = await connect(server);
        const rest = await fetchFile(next, 'a', { fromOffset: start.length }).finally(() => next.close());
        assertSame(Buffer.concat([start, rest]), content);
      });
      const edges = [0, content.length].map((offset) => [{ during: 'read', offset }]);
      await fc.assert(survives, { seed: 2, numRuns, examples: edges, endOnFailure: true });
    });
  }

  for (const type of ['opendir', 'readdir', 'stat', 'open', 'fstat', 'close', 'mkdir', 'rename', 'remove']) {
    it(`has a deadline on ${type}`, async () => {
      put(server, 'a', 1);
      const session = await withFaults(
        { before: (request) => (request.type === type ? 'stall' : undefined) },
        IMPATIENT,
      );
      const everything = async () => {
        await session.list('/');
        await session.upload('b', await fetchFile(session, 'a'));
        await session.makeDirectories('c');
        await session.rename('b', 'c/b');
        await session.remove('a');
      };
      await assert.rejects(everything(), { type: 'Stalled' });
      assertFired('before');
      await allClosed();
    });
  }

  it('takes neither a slow sink nor an idle session for a stall', async () => {
    const content = put(server, 'a', 10);
    const session = await withFaults({}, { stall_timeout: '400ms', transfer: 'cautious' });
    const slow = session.download('a', await session.stat('a'), () => sleep(900));
    assertSame(await fetchFile(session, 'a'), content);
    assert.equal(await slow, 10);
  });

  it('does not take a channel that waits behind another for a stall', async () => {
    putMany(server, 2, 10);
    let versions = 0;
    const before = ({ type, path }) => (type === 'read' && path === 'file-1' ? sleep(500) : undefined);
    const trace = (line) => (versions += line.endsWith(': version'));
    const session = await withFaults({ before }, { stall_timeout: '400ms', max_connections: 1 }, { trace });
    session.expect({ files: 128, bytes: 0 });
    await until('there are two channels', () => versions === 2);
    const listed = [await session.stat('file-0'), await session.stat('file-1')];
    let arrived = false;
    const chatter = () => until('the slow file is here', async () => (await session.stat('/')) && arrived);
    const first = session.download('file-0', listed[0], chatter);
    await Promise.all([first, fetchFile(session, 'file-1', { listed: listed[1] }).then(() => (arrived = true))]);
  });

  it('gets through, after a stall, to a server that goes quiet under many reads', async () => {
    const files = putMany(server, 3, MIB);
    await assert.rejects(fetchAll(await withFaults({ quietAboveReads: 16 }, IMPATIENT), '/'), { type: 'Stalled' });
    assertFired('quietAboveReads');
    assertSameFiles(await fetchAll(await using(connect(server, {}, { afterStall: true })), '/'), files);
  });

  it('asks again for the rest of short reads', async () => {
    const files = putMany(server, 3, 150 * KIB);
    const session = await withFaults({});
    const whole = fc.asyncProperty(fc.infiniteStream(fc.integer({ min: 1, max: 40_000 })), async (lengths) => {
      server.faults.shortReads = () => lengths.next().value;
      assertSameFiles(await fetchAll(session, '/'), files);
      assertFired('shortReads');
    });
    await fc.assert(whole, { seed: 2, numRuns: 10 });
  });

  it('never returns wrong bytes from a server that ignores offsets', async () => {
    const content = put(server, 'a', MIB + 5);
    assertSame(await fetchFile(await withFaults({ ignoreOffsets: true }), 'a'), content);
    assertFired('ignoreOffsets');
  });

  for (const fault of [{ ignoreOffsets: true }, { refuseSeeks: 'back' }, { refuseSeeks: 'all' }]) {
    it(`adapts to short reads on a server with ${JSON.stringify(fault)}`, async () => {
      for (const size of [15_000, 25_000, 40_000, MIB + 5]) {
        const content = put(server, 'a', size);
        // The first reads are whole, so that part of the larger file has been handed on when the trouble starts.
        let reads = size > MIB ? 0 : 3;
        const session = await withFaults({ ...fault, shortReads: () => (++reads > 3 ? 10_000 : MIB) });
        assertSame(await fetchFile(session, 'a'), content);
        assertFired(Object.keys(fault)[0]);
        await session.close();
      }
    });
  }

  for (const reportedSize of [0, 'missing']) {
    it(`reads to the end when the size is ${reportedSize}`, async () => {
      const files = new Map([0, 5, 32 * KIB, 2 * MIB + 1].map((size) => [`${size}`, put(server, `${size}`, size)]));
      assertSameFiles(await fetchAll(await withFaults({ reportedSize }), '/'), files);
      assertFired('reportedSize');
    });
  }

  for (const [what, change] of Object.entries({
    grows: (file) => appendFileSync(file, 'more'),
    shrinks: (file) => truncateSync(file, 40_000),
    'is rewritten': (file) => utimesSync(file, 1, 1),
  })) {
    it(`refuses a file that ${what} while it is read, and goes on`, async () => {
      put(server, 'a', 100_000);
      const before = ({ type, offset, file }) => (type === 'read' && offset === 32 * KIB ? change(file) : undefined);
      const session = await withFaults({ before });
      await assert.rejects(fetchFile(session, 'a'), { type: 'FileNotSteady' });
      server.faults = {};
      assertSame(await fetchFile(session, 'a'), readFileSync(join(server.folder, 'a')));
    });
  }

  it('refuses an early end of file, and retries a read that fails', async () => {
    put(server, 'a', 100_000);
    const from = (least, status) => ({ before: ({ offset }) => (offset >= least ? { status } : undefined) });
    await assert.rejects(fetchFile(await withFaults(from(50_000, 1)), 'a'), {
      type: 'FileNotSteady',
      message: /ended after/,
    });
    await assert.rejects(fetchFile(await withFaults(from(50_000, 4)), 'a'), { type: 'NetworkError' });
    assert.equal((await fetchFile(await withFaults(from(100_000, 4)), 'a')).length, 100_000);
  });

  it('empties a read-once mailbox', async () => {
    const files = putMany(server, 5, 50 * KIB);
    const session = await withFaults({ readOnce: true });
    assertSameFiles(await fetchAll(session, '/'), files);
    await until('the files are gone', () => readdirSync(server.folder).length === 0);
    assert.equal(server.counts.opens, 5);
  });

  it('is cautious when told: one file, ascending, and no stat', async () => {
    const files = putMany(server, 2, 40_000);
    const seen = [];
    const before = ({ type, offset }) => void seen.push(offset ?? type);
    assertSameFiles(
      await fetchAll(await withFaults({ before, quietAboveReads: 1 }, { transfer: 'cautious' }), '/'),
      files,
    );
    const transfers = seen.slice(seen.indexOf('open')).slice(0, 9);
    assert.deepEqual(transfers, ['open', 0, 32_768, 40_000, 'close', 'open', 0, 32_768, 40_001]);
  });

  it('tells a full disk, which passes, from a refused name, which does not', async () => {
    const session = await withFaults({ diskFull: true, forbidden: ['secret'] });
    await assert.rejects(session.upload('a', randomBytes(MIB)), { type: 'NetworkError', message: /may be full/ });
    await assert.rejects(session.upload('secret', randomBytes(1)), { type: 'FileRefused' });
    server.faults = { before: ({ type }) => (type === 'close' ? { status: 4 } : undefined) };
    await assert.rejects(session.upload('a', randomBytes(1)), { type: 'NetworkError' });
  });

  it('loses neither file on a server that cannot rename', async () => {
    const files = putMany(server, 2, 10);
    const session = await withFaults({ noRename: true });
    await assert.rejects(session.rename('file-0', 'file-1', { overwrite: true }), { type: 'FileRefused' });
    assertFired('noRename');
    assertSameFiles(await fetchAll(session, '/'), files);
  });

  it("does not take a rename's lost reply for a refusal", async () => {
    put(server, 'a', 1);
    await assert.rejects((await withFaults({ loseRenameReply: 1 })).rename('a', 'b'), { type: 'NetworkError' });
    assert.deepEqual(readdirSync(server.folder), ['b']);
  });

  it("passes on a sink's failure, and goes on", async () => {
    const content = put(server, 'a', 3 * MIB);
    const [session, full] = [await withFaults({}), new Error('our disk is full')];
    await assert.rejects(
      session.download('a', await session.stat('a'), () => Promise.reject(full)),
      full,
    );
    assertSame(await fetchFile(session, 'a'), content);
    await until('the handles are closed', () => server.counts.openHandles === 0);
  });

  it('fails everything with the reason of an abort, at any stage', async () => {
    putMany(server, 100, 10);
    const reason = new Error('cancelled');
    await assert.rejects(connect(server, {}, { signal: AbortSignal.abort(reason) }), reason);
    for (const faults of [
      { silentConnections: 1 },
      { before: ({ type }) => (type === 'read' ? 'stall' : undefined) },
    ]) {
      const cancel = new AbortController();
      const work = withFaults(faults, {}, { signal: cancel.signal }).then((session) => fetchAll(session, '/'));
      await until('it hangs', () => server.fired.length > 0);
      cancel.abort(reason);
      await assert.rejects(work, reason);
      await allClosed();
      server.fired.length = 0;
    }
  });
});
