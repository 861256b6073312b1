import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { seededRandom } from '#dist/test/support/chaos.js';
import { startRelay } from '#dist/test/support/delay-proxy.js';
import { until } from '#dist/test/support/wait.js';
import { assertSame, assertSameFiles, fetchAll, fetchFile, KIB, MIB, remote } from '../files.js';
import { cleanUpAfterEach, put, putMany } from '../sftp/sessions.js';
import { BOTH, connect, describeWith } from './sessions.js';

const ROUNDS = Number(process.env.QUAYSIDE_TEST_ROUNDS ?? 2);

/** A proxy in which `relay(from, to, { channel, direction })` carries each direction of each connection. */
const startProxy = (server, relay) =>
  startRelay(server.port, server.front, (near, far, port) => {
    const channel = port === server.port ? 'control' : 'data';
    for (const [from, to, direction] of [
      [near, far, 'up'],
      [far, near, 'down'],
    ]) {
      from.on('error', () => to.destroy());
      if (!relay(from, to, { channel, direction })) from.pipe(to);
    }
  });

/** Breaks one connection and leaves the others alone. After a quiet `end`, the server still confirms the transfer. */
function breaking(fault) {
  return (from, to, { channel, direction }) => {
    from.on('end', () => to.end());
    let isBroken = false;
    return from.on('data', (bytes) => {
      const isTarget = fault.left >= 0 && channel === fault.channel && direction === fault.direction;
      if (!isBroken) to.write(isTarget ? bytes.subarray(0, fault.left) : bytes);
      if (!isTarget || (fault.left -= bytes.length) >= 0) return;
      isBroken = true;
      if (fault.kind === 'end') to.end();
      else if (fault.kind === 'reset') for (const socket of [from, to]) socket.resetAndDestroy();
      else from.removeAllListeners('end');
    });
  };
}

describeWith(BOTH, 'a broken FTP connection', (start) => {
  const use = cleanUpAfterEach();

  for (const tls of ['explicit', 'none']) {
    it(`never passes for a whole listing, download or upload with tls: ${tls}`, async () => {
      const server = await use(start({ tls }));
      const fault = { left: -1 };
      await use(startProxy(server, breaking(fault)));
      const random = seededRandom(1);
      const files = putMany(server, 400, 0)
        .set('a', put(server, 'a', 100 * KIB))
        .set('sent', put(server, 'sent', 0));
      const listed = { kind: 'file', size: 100 * KIB };
      const works = [
        {
          direction: 'down',
          bytes: 20_000,
          run: async (session) => assert.equal((await session.list(server.directory)).length, files.size),
        },
        {
          direction: 'down',
          bytes: 100 * KIB,
          run: async (session) => assertSame(await fetchFile(session, remote(server, 'a'), { listed }), files.get('a')),
        },
        {
          direction: 'up',
          bytes: 100 * KIB,
          async run(session) {
            const content = randomBytes(100 * KIB);
            await session.upload(remote(server, 'sent'), content);
            assertSame(readFileSync(join(server.folder, 'sent')), content);
          },
        },
      ];
      for (const { direction, bytes, run } of works) {
        for (const channel of ['control', 'data']) {
          for (const kind of [...Array.from({ length: ROUNDS }, () => ['end', 'reset']).flat(), 'stall']) {
            const session = await connect(server, { host: server.front.host, stall_timeout: '300ms' });
            Object.assign(fault, {
              channel,
              direction,
              kind,
              left: Math.floor(random() * (channel === 'data' ? bytes : 90)),
            });
            const what = JSON.stringify(fault);
            const failure = await run(session).catch((error) => error);
            await session.close();
            assert.ok(fault.left < 0, `${what} did not fire`);
            assert.ok(!failure || ['NetworkError', 'Stalled'].includes(failure.type), `${what}: ${failure?.stack}`);
          }
        }
      }
    });
  }

  it('is no stall while Quayside itself is slow, and no loss of the session when its disk fails', async () => {
    const server = await use(start());
    const [content, path] = [put(server, 'a', 24 * MIB), remote(server, 'a')];
    const session = await use(connect(server, { stall_timeout: '300ms' }));
    const listed = await session.stat(path);
    const full = new Error('The disk is full.');
    await assert.rejects(
      session.download(path, listed, () => sleep(500).then(() => Promise.reject(full))),
      full,
    );
    assertSame(await fetchFile(session, path, { listed }), content);
  });
});

describeWith(['vsftpd'], 'a strict FTP link', (start) => {
  const use = cleanUpAfterEach();

  it('may split replies anywhere', async () => {
    const server = await use(start({ tls: 'none' }));
    const trickle = async (from, to) => {
      for await (const bytes of from)
        for (let at = 0; at < bytes.length; at += 7) await sleep(to.write(bytes.subarray(at, at + 7)) && 1);
    };
    await use(
      startProxy(
        server,
        (from, to, { channel, direction }) =>
          channel === 'control' && direction === 'down' && trickle(from, to).catch(() => {}),
      ),
    );
    const files = putMany(server, 2, 123_456);
    assertSameFiles(await fetchAll(await use(connect(server, { host: server.front.host })), server.directory), files);
  });

  it('may drop the commands that are sent ahead', async () => {
    const server = await use(start({ tls: 'none' }));
    const firstOnly = (from, to) => {
      let isAnswered = true;
      to.on('data', () => (isAnswered = true));
      return from.on('data', (bytes) => {
        if (isAnswered) to.write(bytes.subarray(0, bytes.indexOf('\n') + 1));
        isAnswered = false;
      });
    };
    await use(
      startProxy(
        server,
        (from, to, { channel, direction }) => channel === 'control' && direction === 'up' && firstOnly(from, to),
      ),
    );
    const [files, settings] = [putMany(server, 5, KIB), { host: server.front.host, stall_timeout: '300ms' }];
    await assert.rejects(connect(server, settings), { type: 'Stalled', message: /transfer: cautious/ });
    assertSameFiles(
      await fetchAll(await use(connect(server, settings, { afterStall: true })), server.directory),
      files,
    );
  });

  it('may drop a data connection that is half closed', async () => {
    const server = await use(start({ config: ['anon_max_rate=500000'] }));
    const dropHalfClosed = (from, to, { channel }) => {
      if (channel === 'data') from.on('end', () => from.end(() => to.destroy()));
    };
    await use(startProxy(server, dropHalfClosed));
    const files = putMany(server, 1, 200 * KIB);
    const pull = async () => fetchAll(await use(connect(server, { host: server.front.host })), server.directory);
    await assert.rejects(pull(), { type: 'NetworkError' });
    assertSameFiles(await pull(), files);
  });
});

describeWith(['ProFTPD'], 'FTPS transfers', (start) => {
  const use = cleanUpAfterEach();

  it('resume the TLS session under TLS 1.2', async () => {
    const server = await use(start({ config: ['TLSProtocol TLSv1.2'] }));
    const files = putMany(server, 12, KIB);
    assertSameFiles(await fetchAll(await use(connect(server)), server.directory), files);
  });

  it('are fewer at once if the server allows no more', async () => {
    const server = await use(start({ config: ['MaxTransfersPerUser RETR 2'] }));
    const files = putMany(server, 8, 3 * MIB);
    const traced = [];
    const session = await use(connect(server, {}, { trace: (line) => traced.push(line) }));
    // The first transfer lasts until another has been refused.
    const [[name, content]] = files;
    const chunks = [];
    const sink = async (batch) => {
      chunks.push(Buffer.concat(batch));
      await until('a transfer is refused', () => traced.some((line) => line.startsWith('< 451')));
    };
    const first = session.download(remote(server, name), await session.stat(remote(server, name)), sink);
    session.expect({ files: 8, bytes: 24 * MIB });
    assertSameFiles(await fetchAll(session, server.directory), files);
    await first;
    assertSame(Buffer.concat(chunks), content);
  });

  it('go on after a file that is too large', async () => {
    const server = await use(start({ config: ['MaxStoreFileSize 100 Kb'] }));
    const session = await use(connect(server));
    await assert.rejects(session.upload(remote(server, 'a'), randomBytes(8 * MIB)), { type: 'FileRefused' });
    await session.upload(remote(server, 'b'), Buffer.of(1));
  });
});
