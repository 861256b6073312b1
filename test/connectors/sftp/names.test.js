import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { chmodSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { startOpenSsh } from '#dist/test/support/openssh.js';
import { assertSame, fetchFile } from '../files.js';
import { cleanUpAfterEach, connect, put } from './sessions.js';

describe('odd entries in a directory', () => {
  const using = cleanUpAfterEach();

  it('describes the targets of links, and marks what is no file', async () => {
    const server = await using(startOpenSsh());
    const content = put(server, 'file', 1000);
    mkdirSync(join(server.folder, 'folder'));
    for (const target of ['file', 'folder', 'nothing']) symlinkSync(target, join(server.folder, `to-${target}`));
    execFileSync('mkfifo', [join(server.folder, 'pipe')]);
    const session = await using(connect(server));
    const entries = await session.list(server.directory);
    assert.deepEqual(Object.fromEntries(entries.map(({ name, kind }) => [name, kind])), {
      file: 'file',
      folder: 'directory',
      pipe: 'other',
      'to-file': 'file',
      'to-folder': 'directory',
      'to-nothing': 'other',
    });
    assertSame(
      await fetchFile(session, 'to-file', { listed: entries.find(({ name }) => name === 'to-file') }),
      content,
    );
    assert.equal(await session.list('file'), undefined);
  });

  it('refuses a forbidden file, and serves the others, one with a name that is not UTF-8', async () => {
    const server = await using(startOpenSsh());
    put(server, 'good', 1);
    writeFileSync(join(server.folder, 'locked'), 'x', { mode: 0 });
    writeFileSync(Buffer.from(join(server.folder, 'r\xe9sum\xe9'), 'latin1'), 'x');
    const session = await using(connect(server));
    const entries = (await session.list('')).sort((a, b) => a.name.localeCompare(b.name));
    const [good, locked, latin] = entries.map((listed) => fetchFile(session, listed.name, { listed }));
    await Promise.all([
      good,
      assert.rejects(locked, { type: 'FileRefused', message: /open locked: Permission denied/ }),
      latin.then((content) => assertSame(content, Buffer.from('x'))),
    ]);
    chmodSync(server.folder, 0o300);
    await assert.rejects(session.list(''), { type: 'FileRefused' }).finally(() => chmodSync(server.folder, 0o700));
  });

  it('hands over hostile names as they came, for the caller to refuse', async () => {
    const server = await using(startFaultServer({ faults: { extraNames: ['.', '..', '../up', '/etc/x'] } }));
    const entries = await (await using(connect(server))).list('/');
    assert.deepEqual(
      entries.map(({ name }) => name),
      ['../up', '/etc/x'],
    );
  });
});
