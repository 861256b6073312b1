import assert from 'node:assert/strict';
import { mkdirSync, readdirSync, symlinkSync, utimesSync, writeFileSync } from 'node:fs';
import { basename, join, relative } from 'node:path';
import fc from 'fast-check';
import { Decoder, encode, pathField } from '#dist/connectors/sftp/wire/encoding.js';
import { readablePath } from '#dist/domain/remote-paths.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { pathsIn } from '#dist/test/support/firehose-api.js';
import { startOpenSsh } from '#dist/test/support/openssh.js';
import { Stack } from '#dist/test/support/stack.js';
import { newOutbox, putFiles, TestSource } from './helpers.js';

describe('a pull, with odd names and links', () => {
  let stack, openSsh, real, faulty;
  const latin1 = (...parts) => Buffer.from(join(real.folder, ...parts), 'latin1');
  function putLatin1(path, content) {
    writeFileSync(latin1(path), content);
    utimesSync(latin1(path), 1e9, 1e9);
  }

  before(async () => {
    [stack, openSsh] = await Promise.all([Stack.start(), startOpenSsh()]);
    await stack.serve('worker');
  });
  beforeEach(async () => {
    real = newOutbox(openSsh);
    faulty = await startFaultServer();
  });
  afterEach(() => faulty.stop());
  after(() => Promise.all([stack.stop(), openSsh.stop()]));

  it('compares names in one Unicode form, and records them as the server spells them', async () => {
    const [decomposed, composed] = ['Besta\u0308nde', 'Best\u00e4nde'];
    const files = { [`${decomposed}1.csv`]: 'id\n1\n', [`${composed}1.csv.prêt`.normalize()]: '' };
    putFiles(real.folder, { ...files, [`${composed}2.csv`]: 'id\n2\n', [`${decomposed}2.csv.pre\u0302t`]: '' });
    const sftp = { include: `${composed}*`, exclude: `${decomposed}2*`, ready: { done_file: '{name}.pr\u00eat' } };
    const source = await TestSource.create(stack, real, sftp, { feed: { match: `${composed}*.csv` } });
    assert.equal((await source.pull()).versions, 1);
    assert.deepEqual(source.localFiles(), [`${decomposed}1.csv`]);

    const all = await TestSource.create(stack, real, { ready: sftp.ready, after: 'delete' });
    assert.equal((await all.pull()).files, 2);
    assert.deepEqual(pathsIn(real.folder), []);
  });

  it('fetches and moves files and folders whose names are not UTF-8', async () => {
    mkdirSync(latin1('K\xf6ln'));
    putLatin1('Bestellung_M\xfcnchen.csv', 'ü');
    putLatin1('Bestellung_M\xf6nchen.csv', 'ö');
    putLatin1('K\xf6ln/5%.csv', 'k');
    const source = await TestSource.create(stack, real, { recursive: true, after: { move: 'done' } });
    assert.equal((await source.pull()).versions, 3);
    assert.deepEqual(source.localFiles(), ['Bestellung_M%F6nchen.csv', 'Bestellung_M%FCnchen.csv', 'K%F6ln/5%.csv']);
    assert.deepEqual(await source.versionsOf('Bestellung_M%25FCnchen.csv'), ['ü']);
    assert.deepEqual(readdirSync(latin1('done'), 'latin1').sort(), [
      'Bestellung_M\xf6nchen.csv',
      'Bestellung_M\xfcnchen.csv',
      'K\xf6ln',
    ]);
    assert.equal((await source.pull()).files, 0);
  });

  it('never records two files under one name', async () => {
    putLatin1('M\xfc.csv', 'escaped');
    putFiles(real.folder, { 'M%FC.csv': 'literal' });
    const source = await TestSource.create(stack, real);
    assert.match((await source.pull()).message, /M%FC\.csv: a file whose name is not UTF-8/);
    assert.deepEqual(await source.versionsOf('M%25FC.csv'), ['literal']);
  });

  it('sends back the bytes of any name, and shows it as well-formed text', () => {
    const bytes = fc.oneof(
      fc.uint8Array(),
      fc.string({ unit: 'binary' }).map((text) => Buffer.from(text)),
    );
    fc.assert(
      fc.property(bytes, (given) => {
        const name = new Decoder(encode([Buffer.from(given)])).name();
        assert.deepEqual(Buffer.from(pathField(`é/${name}`)), Buffer.concat([Buffer.from('é/'), given]));
        assert.ok(readablePath(name).isWellFormed());
      }),
      { seed: 3 },
    );
  });

  for (const kind of ['OpenSSH', 'a server that does not resolve links']) {
    it(`skips link loops on ${kind}`, async () => {
      const server = kind === 'OpenSSH' ? real : faulty;
      putFiles(server.folder, { 'a.csv': 'a', 'sub/b.csv': 'b' });
      symlinkSync('..', join(server.folder, 'sub/loop'));
      symlinkSync('.', join(server.folder, 'sub/self'));
      const source = await TestSource.create(stack, server, { recursive: true });
      assert.equal((await source.pull()).files, 2);
      await source.assertHolds({ 'a.csv': 'a', 'sub/b.csv': 'b' });
    });
  }

  it('takes no file twice through folders that link to each other, and follows other links', async () => {
    putFiles(real.folder, { 'out/a/1.csv': '1', 'out/b/2.csv': '2', 'elsewhere/3.csv': '3', 'private.csv': 'no' });
    for (const [link, target] of Object.entries({ 'a/b': '../b', 'b/a': '../a', more: '../elsewhere', up: '..' }))
      symlinkSync(target, join(real.folder, 'out', link));
    const source = await TestSource.create(stack, real, { directory: `${real.folder}/out`, recursive: true });
    await source.pull();
    await source.assertHolds({ 'a/1.csv': '1', 'b/2.csv': '2', 'more/3.csv': '3' });
  });

  it('never reads the archive, however it and the directory are spelled', async () => {
    const outbox = join(real.folder, 'outbox');
    putFiles(outbox, { 'archive/2026/old.csv': 'old' });
    symlinkSync('outbox', join(real.folder, 'link'));
    symlinkSync('archive/2026', join(outbox, 'last-year'));
    const fromHome = relative(openSsh.folder, outbox);
    for (const [directory, move] of [
      [fromHome, `${outbox}/archive`],
      [`${real.folder}/link`, `${outbox}/archive/`],
      [outbox, `${real.folder}/link/archive`],
      [`./${fromHome}/`, `../${basename(outbox)}/archive`],
    ]) {
      putFiles(outbox, { 'new.csv': move });
      const source = await TestSource.create(stack, real, { directory, recursive: true, after: { move } });
      await source.pull();
      await source.assertHolds({ 'new.csv': move });
    }
  });

  it('refuses an archive that is the directory itself', async () => {
    putFiles(faulty.folder, { 'outbox/a.csv': 'a' });
    const source = await TestSource.create(stack, faulty, { directory: 'outbox', after: { move: '/outbox' } });
    assert.match((await source.pull()).message, /outbox is also the folder of after\.move/);
    assert.deepEqual(pathsIn(faulty.folder), ['outbox/a.csv']);
  });
});
