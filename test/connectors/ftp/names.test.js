import assert from 'node:assert/strict';
import { chmodSync, existsSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { bytesOfName } from '#dist/connectors/raw-names.js';
import { assertSameFiles, fetchAll, fetchFile } from '../files.js';
import { BOTH, connect, countOf, describeWith } from './sessions.js';

describeWith(BOTH, 'names over FTP', (start, name) => {
  let server, session, directory;
  let tests = 0;
  const write = (path, content = path) => writeFileSync(bytesOfName(join(directory, path)), content);
  const outcomeOf = (listed) =>
    fetchFile(session, join(directory, listed.name), { listed }).then(String, ({ type }) => type);
  const outcomes = async () => {
    const files = (await session.list(directory)).filter(({ kind }) => kind === 'file');
    return Object.fromEntries(await Promise.all(files.map(async (file) => [file.name, await outcomeOf(file)])));
  };

  before(async () => (server = await start()));
  after(() => server?.stop());
  beforeEach(async () => {
    mkdirSync((directory = join(server.folder, `${++tests} [a]*{b} `)));
    session = await connect(server, { directory });
  });
  afterEach(() => session.close());

  it('keeps every byte of a name, and lists hidden names', async () => {
    const names = [
      'a',
      'a ',
      ' a',
      '-l',
      '*',
      '~',
      '.hidden',
      'caf\udce9',
      '\udcff\udcfb',
      'a\u2028b',
      '20200101000000 a',
      'total 1',
    ];
    const files = new Map(names.map((each) => [each, bytesOfName(each)]));
    for (const [each, content] of files) write(each, content);
    assertSameFiles(await fetchAll(session, directory), files);
    for (const each of names) await session.rename(join(directory, each), join(directory, `${each}${each}.`));
    for (const each of names) await session.remove(join(directory, `${each}${each}.`));
    assert.deepEqual(readdirSync(directory), []);
  });

  it('refuses a name with a line end, and never makes a command of it', async () => {
    const odd = ['a\r\nDELE victim', 'b\nDELE victim', 'c\rDELE victim'];
    for (const each of ['victim', ...odd]) write(each);
    const deletions = countOf(server, 'DELE');
    const { victim, ...others } = await outcomes();
    assert.deepEqual([victim, ...Object.values(others)], ['victim', 'FileRefused', 'FileRefused', 'FileRefused']);
    for (const path of odd.map((each) => join(directory, each)))
      for (const work of [
        session.stat(path),
        session.list(path),
        session.upload(path, Buffer.of(1)),
        session.rename(join(directory, 'victim'), path),
        session.remove(path),
        session.makeDirectories(path),
      ])
        await assert.rejects(work, { type: 'FileRefused', message: /line end/ });
    assert.deepEqual(
      { deletions: countOf(server, 'DELE'), isThere: existsSync(join(directory, 'victim')) },
      { deletions, isThere: true },
    );
  });

  it('follows links within the directory, and refuses those that lead outside', async () => {
    mkdirSync(join(directory, 'sub'));
    write('sub/a', 'inside');
    write('../outside', 'outside');
    const links = {
      in: 'sub/a',
      out: '../outside',
      twice: 'out',
      up: '..',
      through: 'up/outside',
      folder: 'sub',
      broken: 'none',
    };
    for (const [link, target] of Object.entries(links)) symlinkSync(target, join(directory, link));
    assert.deepEqual(await outcomes(), {
      in: 'inside',
      out: 'FileRefused',
      twice: 'FileRefused',
      through: 'FileRefused',
    });
    assert.deepEqual(
      (await session.list(join(directory, 'folder'))).map((entry) => entry.name),
      ['a'],
    );
    await assert.rejects(session.list(join(directory, 'up')), { type: 'FileRefused', message: /leads outside/ });
  });

  it('answers each of many questions that are asked at once', async () => {
    const sizes = Array.from({ length: 1_500 }, (_, index) => index % 7);
    for (let size = 0; size < 7; size++) write(`${size}`, 'x'.repeat(size));
    const found = await Promise.all(sizes.map((size) => session.stat(join(directory, `${size}`))));
    assert.deepEqual(
      found.map(({ size }) => size),
      sizes,
    );
  });

  it('uploads empty files, which end with their handshake', async () => {
    await Promise.all(
      Array.from({ length: 60 }, (_, index) => session.upload(join(directory, `${index}`), Buffer.alloc(0))),
    );
    assert.equal(readdirSync(directory).length, 60);
  });

  it('starts a relative path at the home folder, whatever was listed before', async () => {
    write('a');
    await session.list(directory);
    assert.equal((await session.stat(`${directory.slice(server.folder.length + 1)}/a`)).size, 1);
  });

  // ProFTPD runs as the current user here, and root may read everything.
  if (name === 'vsftpd') {
    it('tells a forbidden folder or file from an empty or missing one', async () => {
      for (const mode of [0o000, 0o100]) {
        mkdirSync(join(directory, `${mode}`), { mode });
        await assert.rejects(session.list(join(directory, `${mode}`)), { type: 'FileRefused' });
        chmodSync(join(directory, `${mode}`), 0o700);
      }
      for (const each of ['a', 'b']) write(each);
      chmodSync(join(directory, 'a'), 0);
      assert.deepEqual(await outcomes(), { a: 'FileRefused', b: 'b' });
    });
  }
});
