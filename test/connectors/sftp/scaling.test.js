import assert from 'node:assert/strict';
import { readFileSync, renameSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { startDelayProxy } from '#dist/test/support/delay-proxy.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { startOpenSsh } from '#dist/test/support/openssh.js';
import { until } from '#dist/test/support/wait.js';
import { assertSame, assertSameFiles, fetchAll, fetchFile, KIB, MIB } from '../files.js';
import { cleanUpAfterEach, connect, put, putMany } from './sessions.js';

const PLENTY = { files: 100, bytes: 10_000 * MIB };

describe('further channels and connections', () => {
  const using = cleanUpAfterEach();

  /** `count` tells how many lines of the session's trace match. */
  async function traced(server, settings) {
    const lines = [];
    const session = await using(connect(server, settings, { trace: (line) => lines.push(line) }));
    return { session, count: (pattern) => lines.filter((line) => pattern.test(line)).length };
  }

  async function widened(server, settings) {
    const { session, count } = await traced(server, settings);
    session.expect(PLENTY);
    await until('four connections have two channels each', () => count(/: version/) === 8);
    return { session, count };
  }

  it('opens none for a little work', async () => {
    const server = await using(startFaultServer());
    const files = putMany(server, 30, 20 * KIB);
    assertSameFiles(await fetchAll(await using(connect(server)), '/'), files);
    assert.deepEqual([server.counts.connections, server.counts.channels], [1, 1]);
  });

  it('stripes a large file on OpenSSH, both ways', async () => {
    const server = await using(startOpenSsh());
    const content = put(server, 'a', 30 * MIB + 1);
    const { session, count } = await widened(server);
    assertSame(await fetchFile(session, 'a'), content);
    await session.upload('b', content);
    assertSame(readFileSync(join(server.folder, 'b')), content);
    assert.ok(count(/open "a"/) === 8 && count(/open "b"/) >= 8);
  });

  it('opens channels for an upload by its size, as far as the link needs them', async () => {
    const server = await using(startOpenSsh());
    const { port } = await using(startDelayProxy({ port: server.port, roundTripMs: 30 }));
    const { session, count } = await traced(server, { port });
    for (const [sizeMib, channels] of [
      [12, 3],
      [100, 8],
    ]) {
      session.expect({ files: 1, bytes: sizeMib * MIB, upload: true });
      await until(`there are ${channels}`, () => count(/: version/) === channels);
    }
  });

  it('stripes elsewhere only when told', async () => {
    const server = await using(startFaultServer());
    const content = put(server, 'a', 10 * MIB);
    const plain = await traced(server);
    plain.session.expect(PLENTY);
    await until('it has four connections', () => plain.count(/: version/) === 4);
    assertSame(await fetchFile(plain.session, 'a'), content);
    assert.equal(server.counts.opens, 1);
    await plain.session.close();
    assertSame(await fetchFile((await widened(server, { transfer: 'striped' })).session, 'a'), content);
    assert.equal(server.counts.opens, 1 + 8);
  });

  it('does not mix two files when the name changes hands between stripes', async () => {
    const server = await using(startFaultServer());
    put(server, 'a', 10 * MIB);
    put(server, 'newer', 10 * MIB + 1);
    const { session } = await widened(server, { transfer: 'striped' });
    server.faults.after = ({ type, file }) => {
      if (type === 'open' && server.counts.opens === 1) renameSync(join(server.folder, 'newer'), file);
    };
    await assert.rejects(fetchFile(session, 'a'), { type: 'FileNotSteady' });
  });

  it('makes do with MaxSessions 1', async () => {
    const server = await using(startOpenSsh({ config: ['MaxSessions 1'] }));
    const files = putMany(server, 1100, 10).set('large', put(server, 'large', 10 * MIB));
    const { session, count } = await traced(server);
    assertSameFiles(await fetchAll(session, ''), files);
    session.expect({ files: 1, bytes: 100 * MIB, upload: true });
    await session.upload('copy', files.get('large'));
    assertSame(readFileSync(join(server.folder, 'copy')), files.get('large'));
    assert.ok(count(/CHANNEL_OPEN_FAILURE/) > 0);
  });

  for (const fault of ['maxConnections', 'maxLogins']) {
    it(`tries one further connection, and goes on without, under ${fault}: 1`, async () => {
      const server = await using(startFaultServer({ faults: { [fault]: 1 } }));
      const files = putMany(server, 10, KIB);
      const { session, count } = await traced(server);
      session.expect(PLENTY);
      await until('it is refused', () => count(/Going on without/) === 1);
      session.expect(PLENTY);
      assertSameFiles(await fetchAll(session, '/'), files);
      assert.deepEqual([server.fired, server.counts.connections], [[fault], 2]);
    });
  }

  it('keeps later sessions to one connection after a cut among several', async () => {
    const server = await using(startFaultServer({ faults: { cut: { during: 'read', offset: 0 } } }));
    const files = putMany(server, 10, KIB);
    const { session } = await widened(server, { transfer: 'striped' });
    await assert.rejects(fetchAll(session, '/'), { type: 'NetworkError' });
    await session.close();
    const next = await using(connect(server));
    next.expect(PLENTY);
    assertSameFiles(await fetchAll(next, '/'), files);
    assert.equal(server.counts.connections, 4 + 1);
  });

  for (const maxHandles of [1, 5]) {
    it(`finds out that the server allows ${maxHandles} open`, async () => {
      const server = await using(startFaultServer({ faults: { maxHandles } }));
      const files = putMany(server, 200, KIB);
      assertSameFiles(await fetchAll(await using(connect(server)), '/'), files);
      assert.ok(server.fired.length > 0 && server.fired.length < 400, `${server.fired.length} refusals`);
    });
  }

  it('does not blame the limit on open files for one file that never opens', async () => {
    let mostOpen = 0;
    const before = ({ type, path }) => {
      mostOpen = Math.max(mostOpen, server.counts.openHandles);
      return type === 'open' && path === '/file-3' ? { status: 4 } : undefined;
    };
    const server = await using(startFaultServer({ faults: { before } }));
    const names = [...putMany(server, 40, KIB).keys()];
    const session = await using(connect(server));
    for (let round = 0; round < 2; round++) {
      mostOpen = 0;
      const outcomes = await Promise.allSettled(names.map((name) => fetchFile(session, `/${name}`)));
      assert.deepEqual(
        outcomes.flatMap(({ reason }) => reason?.type ?? []),
        ['FileRefused'],
      );
    }
    assert.ok(mostOpen > 10);
  });

  it('reads only so far ahead of a slow sink', async () => {
    const server = await using(startFaultServer());
    put(server, 'a', 0);
    truncateSync(join(server.folder, 'a'), 60 * MIB);
    const session = await using(connect(server));
    let [taken, mostAhead] = [0, 0];
    await session.download('a', await session.stat('a'), async (chunks) => {
      // The server answers in order, so by now it has served every read that was sent.
      await session.stat('a');
      mostAhead = Math.max(mostAhead, server.counts.bytesRead - taken);
      for (const chunk of chunks) taken += chunk.length;
    });
    assert.ok(mostAhead >= 2 * MIB && mostAhead <= 9 * MIB, `${mostAhead} bytes ahead`);
  });

  it('lets twelve sessions share four connections', async () => {
    const server = await using(startFaultServer());
    const files = putMany(server, 20, 50 * KIB);
    const pull = async () => {
      const session = await connect(server);
      session.expect(PLENTY);
      assertSameFiles(await fetchAll(session, '/').finally(() => session.close()), files);
    };
    await Promise.all(Array.from({ length: 12 }, pull));
    assert.equal(server.counts.mostOpenSockets, 4);
    await until('the sockets are closed', () => server.counts.openSockets === 0);
  });

  it('gives up a further connection, in the middle of a file, to a session that has none', async () => {
    const server = await using(startOpenSsh());
    put(server, 'a', 0);
    truncateSync(join(server.folder, 'a'), 100_000 * MIB);
    const { session, count } = await widened(server);
    const enough = new Error('enough');
    let served = false;
    const reading = session.download('a', await session.stat('a'), () => (served ? Promise.reject(enough) : undefined));
    await until('the file is striped', () => count(/reply \d+: handle/) === 8);
    await using(connect(server));
    served = true;
    await assert.rejects(reading, enough);
  });

  it('reports progress while it waits its turn, and can be cancelled there', async () => {
    const server = await using(startFaultServer());
    const first = await using(connect(server, { max_connections: 1 }));
    const [cancel, reason] = [new AbortController(), new Error('cancelled')];
    const options = { signal: cancel.signal, onProgress: () => cancel.abort(reason) };
    await assert.rejects(connect(server, { max_connections: 1 }, options), reason);
    const third = using(connect(server, { max_connections: 1 }));
    await first.close();
    await third;
    assert.deepEqual([server.counts.connections, server.counts.mostOpenSockets], [2, 1]);
  });
});
