import assert from 'node:assert/strict';
import { execFile, execFileSync } from 'node:child_process';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { Worker } from 'node:worker_threads';
import { PLACES } from '#dist/connectors/registry.js';
import { filesIn } from '#dist/test/support/firehose-api.js';
import { scratchFolder } from '#dist/test/support/scratch.js';
import { putFiles } from '../../jobs/pull/helpers.js';
import { fetchFile, MIB } from '../files.js';

const open = (directory) => PLACES.folder.placeOfSource({ folder: { directory, stall_timeout: '60s' } }).open({});

describe('a session with a folder', () => {
  let directory, outside, session;
  const here = (name) => join(directory, name);

  beforeEach(async () => {
    [directory, outside] = [scratchFolder('partner'), scratchFolder('outside')];
    session = await open(directory);
  });
  afterEach(() => session.close());

  // Opening a FIFO blocks, so this test would not end.
  it('opens no FIFO or socket, even if one has replaced a listed file', async () => {
    putFiles(directory, { fifo: 'a' });
    const listed = await session.stat('fifo');
    fs.rmSync(here('fifo'));
    execFileSync('mkfifo', [here('fifo')]);
    fs.symlinkSync('fifo', here('link'));
    const server = createServer().listen(here('socket'));
    const entries = await session.list(directory).finally(() => server.close());
    assert.deepEqual(
      entries.map(({ kind }) => kind),
      ['other', 'other', 'other'],
    );
    await assert.rejects(fetchFile(session, 'fifo', { listed }), { type: 'FileNotSteady' });
    await session.upload('fifo', Buffer.from('b'));
    assert.ok(fs.statSync(here('fifo')).isFile());
  });

  it('writes through no link that waits under the name', async () => {
    putFiles(outside, { soft: 'theirs', hard: 'theirs' });
    fs.symlinkSync(join(outside, 'soft'), here('soft'));
    fs.linkSync(join(outside, 'hard'), here('hard'));
    for (const name of ['soft', 'hard']) await session.upload(name, Buffer.from('ours'));
    assert.deepEqual(
      [filesIn(directory), filesIn(outside)],
      [
        { soft: 'ours', hard: 'ours' },
        { soft: 'theirs', hard: 'theirs' },
      ],
    );
  });

  it('stays inside while a folder and a link swap names', async function () {
    if (process.platform !== 'linux') this.skip();
    putFiles(directory, { 'real/a': 'inside' });
    putFiles(outside, { a: 'secret', b: 'secret' });
    const listed = await session.stat('real/a');
    for (const file of [here('real/a'), join(outside, 'a')]) fs.utimesSync(file, 1, 1);
    fs.symlinkSync(outside, here('link'));
    const swap = `const { renameSync } = require('fs'), { workerData: top } = require('worker_threads');
      for (;;) for (const name of ['/real', '/link']) renameSync(top + name, top + '/sub'), renameSync(top + '/sub', top + name);`;
    const partner = new Worker(swap, { eval: true, workerData: directory });
    const seen = { inside: 0, refused: 0 };
    const note = (error) => void (seen.refused += Number(/leads outside/.test(error.message)));
    try {
      await once(partner, 'online');
      for (let round = 0; round < 20_000 && Math.min(seen.inside, seen.refused) < 50; round++) {
        const content = await fetchFile(session, 'sub/a', { listed: { ...listed, modifiedMs: 1_000 } }).catch(note);
        if (content) assert.equal(String(content), 'inside');
        if (content) seen.inside++;
        await Promise.all([
          session.upload('sub/new', Buffer.alloc(0)).catch(note),
          session.remove('sub/b').catch(note),
        ]);
      }
    } finally {
      await partner.terminate();
    }
    assert.ok(seen.inside > 0 && seen.refused > 0, JSON.stringify(seen));
    assert.deepEqual(filesIn(outside), { a: 'secret', b: 'secret' });
  });

  it('leaves a home out of a listing, and writes nothing there', async () => {
    putFiles(directory, { 'home/credentials.json': 'keys', a: 'a' });
    const { QUAYSIDE_HOME } = process.env;
    process.env.QUAYSIDE_HOME = here('home');
    const opening = open(directory);
    if (QUAYSIDE_HOME === undefined) delete process.env.QUAYSIDE_HOME;
    else process.env.QUAYSIDE_HOME = QUAYSIDE_HOME;
    await session.close();
    session = await opening;
    assert.deepEqual(
      (await session.list(directory)).map(({ name }) => name),
      ['a'],
    );
    const attempts = [
      () => session.list('home'),
      () => session.upload('home/a', Buffer.alloc(0)),
      () => session.makeDirectories('home/new'),
      () => session.rename('a', 'home/a'),
      () => session.rename('home', 'moved'),
      () => session.remove('home/credentials.json'),
    ];
    for (const attempt of attempts) await assert.rejects(attempt, { type: 'FileRefused', message: /QUAYSIDE_HOME/ });
  });

  it("follows the administrator's link to the directory, and not another user's", async function () {
    fs.symlinkSync(directory, join(outside, 'link'));
    await (await open(join(outside, 'link'))).close();
    if (process.getuid() !== 0) this.skip();
    fs.lchownSync(join(outside, 'link'), 65_534, 65_534);
    await assert.rejects(open(join(outside, 'link')), { type: 'BadConfiguration', message: /another user/ });
  });

  it('lets one of two renames have a name, and replaces nothing', async () => {
    putFiles(directory, { a: 'a', b: 'b' });
    const other = await open(directory);
    await Promise.allSettled([session.rename('a', 'c'), other.rename('b', 'c')]);
    await assert.rejects(other.rename('b', 'c'), { type: 'FileRefused' }).finally(() => other.close());
    assert.deepEqual(filesIn(directory), { b: 'b', c: 'a' });
  });

  it('notices a rewrite that keeps the size and the time', async () => {
    fs.writeFileSync(here('a'), Buffer.alloc(7 * MIB));
    fs.utimesSync(here('a'), 1, 1);
    const rewrite = () => {
      fs.writeFileSync(here('a'), Buffer.alloc(7 * MIB, 1), { flag: 'r+' });
      fs.utimesSync(here('a'), 1, 1);
    };
    await assert.rejects(session.download('a', await session.stat('a'), rewrite), { type: 'FileNotSteady' });
  });

  it('does not call a file missing, or make the folder again, once the directory is gone', async () => {
    fs.rmdirSync(directory);
    await assert.rejects(session.stat('a'), { type: 'NetworkError' });
    await assert.rejects(session.makeDirectories('in'), { type: 'NetworkError' });
    assert.ok(!fs.existsSync(directory));
  });

  it('gives up on a hung mount, while other folders and the thread pool go on working', async () => {
    execFileSync('mkfifo', [here('hung')]);
    putFiles(outside, { a: 'a' });
    const script = `(async () => {
      const fs = require('node:fs');
      const { PLACES } = await import('#dist/connectors/registry.js');
      const [hung, healthy] = process.argv.slice(1);
      const list = async (directory, stall_timeout) => {
        const session = await PLACES.folder.placeOfSource({ folder: { directory, stall_timeout } }).open({});
        return session.list(directory).then(({ length }) => length).finally(() => session.close());
      };
      const tryHung = () => list(hung, '300ms').catch(({ message }) => message.replace(hung, ''));
      const seen = [await tryHung(), await tryHung(), await list(healthy, '60s'), await fs.promises.readdir(healthy)];
      const writer = fs.openSync(hung + '/hung', fs.constants.O_RDWR);
      fs.rmSync(hung + '/hung');
      fs.closeSync(writer);
      while ((await tryHung()) !== 0) await require('node:timers/promises').setTimeout(20);
      console.log(JSON.stringify(seen));
    })()`;
    const hang = fileURLToPath(new URL('hang-mount.cjs', import.meta.url));
    const options = { env: { UV_THREADPOOL_SIZE: '1' }, timeout: 60_000, killSignal: 'SIGKILL' };
    const { stdout } = await promisify(execFile)(
      process.execPath,
      ['-r', hang, '-e', script, directory, outside],
      options,
    );
    const [first, second, ...others] = JSON.parse(stdout);
    assert.match(first, /answered nothing for 0.3 s/);
    assert.match(second, /has still not answered/);
    assert.deepEqual(others, [1, ['a']]);
  });
});
