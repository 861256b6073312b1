import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { unclaimedPath } from '#dist/domain/remote-paths.js';
import { temporaryPathOf } from '#dist/jobs/firehose/delivery/remote-steps.js';
import { filesIn, pathsIn } from '#dist/test/support/firehose-api.js';
import { scratchFolder } from '#dist/test/support/scratch.js';
import { putFiles } from '../../jobs/pull/helpers.js';
import { assertSame, MIB } from '../files.js';
import { behavesAsPlace } from '../place-contract.js';
import { sharedQuayside, storeSource } from '../place-jobs.js';

const outputOf = ({ directory }, file) => ({ type: 'FOLDER', folder: { directory, file } });
const DOCUMENT = { 'content-type': 'text/plain' };

describe('a folder', () => {
  behavesAsPlace({
    start() {
      const folder = scratchFolder('partner');
      return { folder, directory: folder, stop() {} };
    },
    sourceOf: ({ directory }, settings) => ({ folder: { directory, ...settings } }),
    outputOf,
  });
});

describe('a folder that a partner can write to', () => {
  let stack, api, directory, outside;
  const sourceOf = (settings) =>
    storeSource(stack, { folder: { directory, ready: { steady_for: '0s' }, ...settings } });
  const create = (folder, path) =>
    api.call('POST', '/v1/configs', { output: outputOf({ directory: folder }, { path }) });

  before(async function () {
    ({ stack, api } = await sharedQuayside(this));
  });
  beforeEach(() => {
    [directory, outside] = [scratchFolder('partner'), scratchFolder('outside')];
    putFiles(outside, { 'private.csv': 'private' });
  });

  it('refuses each link that leads outside, with status 6, and takes the other files', async () => {
    const keys = join(stack.env.QUAYSIDE_HOME, 'credentials.json');
    putFiles(directory, { 'a.csv': 'a', 'sub/b.csv': 'b' });
    const links = { file: join(outside, 'private.csv'), folder: outside, up: '..', keys, device: '/dev/null' };
    for (const [name, target] of Object.entries({ ...links, inside: 'sub/b.csv', dangling: 'none', loop: 'loop' }))
      fs.symlinkSync(target, join(directory, name));
    fs.linkSync(keys, join(directory, 'hard'));
    const source = await sourceOf({ recursive: true });
    const { status, stderr } = await stack.run(['run', source.name]);
    assert.equal(status, 6, stderr);
    await source.assertHolds({ 'a.csv': 'a', 'sub/b.csv': 'b', inside: 'b' });
    const refused = [...stderr.matchAll(/^(\w+): .* leads (outside|into QUAYSIDE_HOME)/gm)].map(([, name]) => name);
    assert.deepEqual(new Set(refused), new Set([...Object.keys(links), 'hard']));
  });

  it('reads a relative directory from above the home and the local copies, and leaves both out', async () => {
    putFiles(stack.folder, { 'drop/a.csv': 'a' });
    const source = await sourceOf({ directory: '.', recursive: true });
    for (const versions of [1, 0]) assert.equal((await source.pull()).versions, versions);
    await source.assertHolds({ 'drop/a.csv': 'a' });
  });

  it("refuses Quayside's own folders as the directory or the archive, even through a link", async () => {
    const { QUAYSIDE_HOME: home, INPUTS_DIR: inputs } = stack.env;
    fs.writeFileSync(join(stack.folder, 'own.yaml'), 'sources: { own: { folder: { directory: .quayside/minio } } }');
    const { status, stderr } = await stack.run(['apply', 'own.yaml']);
    assert.equal(status, 2);
    assert.match(stderr, /own: directory: .* is in QUAYSIDE_HOME/);
    putFiles(directory, { 'a.csv': 'a' });
    for (const own of [home, inputs]) {
      const link = join(scratchFolder(), 'link');
      fs.symlinkSync(own, link);
      for (const settings of [{ directory: link }, { after: { move: join(link, 'done') } }])
        assert.match((await (await sourceOf(settings)).pull()).message, /is in (QUAYSIDE_HOME|INPUTS_DIR)/);
    }
    assert.deepEqual(pathsIn(directory), ['a.csv']);
  });

  it('leaves a file where it is, if its archive is a link that leads outside', async () => {
    putFiles(directory, { 'a.csv': 'a' });
    fs.symlinkSync(outside, join(directory, 'done'));
    assert.match((await (await sourceOf({ after: { move: 'done' } })).pull()).message, /leads outside/);
    assert.deepEqual([fs.readdirSync(directory).sort(), pathsIn(outside)], [['a.csv', 'done'], ['private.csv']]);
  });

  it('reads and moves names that are not UTF-8', async () => {
    const latin1 = (path) => Buffer.from(join(directory, path), 'latin1');
    fs.mkdirSync(latin1('été'));
    fs.writeFileSync(latin1('été/café.csv'), 'a');
    const source = await sourceOf({ recursive: true, after: { move: 'done' } });
    assert.equal((await source.pull()).files, 1);
    assert.deepEqual(filesIn(source.folder), { '%E9t%E9/caf%E9.csv': 'a' });
    assert.deepEqual([fs.readdirSync(latin1('été')), fs.readFileSync(latin1('done/été/café.csv'), 'utf8')], [[], 'a']);
  });

  it('moves files to another file system, with their times and permissions, and replaces none', async function () {
    if (!fs.existsSync('/dev/shm') || fs.statSync('/dev/shm').dev === fs.statSync(directory).dev) this.skip();
    const other = fs.mkdtempSync('/dev/shm/quayside-');
    try {
      const [archive, large] = [join(other, 'new/archive'), randomBytes(5 * MIB)];
      const source = await sourceOf({ after: { move: archive } });
      putFiles(directory, { large, empty: '' });
      fs.chmodSync(join(directory, 'large'), 0o600);
      const before = fs.statSync(join(directory, 'large'));
      assert.equal((await source.pull()).files, 2);
      putFiles(directory, { large: 'again' });
      assert.equal((await source.pull()).files, 1);
      assert.deepEqual(pathsIn(directory), []);
      assert.match(pathsIn(archive).join(), /^empty,large,large-\d+T\d+Z$/);
      assertSame(fs.readFileSync(join(archive, 'large')), large);
      const { mode, mtimeMs } = fs.statSync(join(archive, 'large'));
      assert.ok(mode === before.mode && Math.abs(mtimeMs - before.mtimeMs) < 2);
    } finally {
      fs.rmSync(other, { recursive: true });
    }
  });

  it("does not take a firehose's temporary file for one that `after` has claimed", () => {
    const file = { name: { base: 'in/a', tag: '', extension: '.csv' }, number: 12, tries: 1 };
    const path = temporaryPathOf(crypto.randomUUID(), file);
    assert.equal(unclaimedPath(path), path);
  });

  it('refuses a firehose whose path is outside its directory, or in the home', async () => {
    const paths = [
      [directory, join(outside, 'a.csv')],
      [stack.env.QUAYSIDE_HOME, 'a.csv'],
      [stack.folder, '.quayside/a.csv'],
    ];
    for (const [folder, path] of paths) {
      const { status, body } = await create(folder, path);
      assert.equal(status, 400);
      assert.match(JSON.stringify(body), /is outside|is in QUAYSIDE_HOME/);
    }
  });

  it('sets aside a file whose `file-path` leads outside, and delivers the others', async () => {
    fs.symlinkSync(outside, join(directory, 'out'));
    fs.symlinkSync(stack.env.QUAYSIDE_HOME, join(directory, 'home'));
    const { id } = (await create(directory, 'a.csv')).body;
    for (const path of ['out/a.txt', 'out/new/a.txt', 'home/a.txt', 'in/a.txt'])
      await api.send(id, 'text', { ...DOCUMENT, 'file-path': path });
    await api.flush(id);
    assert.equal((await api.status(id)).set_aside.length, 3);
    assert.deepEqual([fs.readdirSync(outside), filesIn(join(directory, 'in'))], [['private.csv'], { 'a.txt': 'text' }]);
    assert.ok(!fs.existsSync(join(stack.env.QUAYSIDE_HOME, 'a.txt')));
  });

  it('never creates a missing output folder, and delivers once it is there', async () => {
    const mount = join(directory, 'mount/partner');
    const { id } = (await create(mount, 'in/a.csv')).body;
    await api.send(id, 'text', { ...DOCUMENT, 'file-path': 'in/a.txt' });
    const { status, stderr } = await stack.run(['firehose', 'flush', id]);
    assert.deepEqual({ status, made: fs.readdirSync(directory) }, { status: 4, made: [] }, stderr);
    fs.mkdirSync(mount, { recursive: true });
    await api.call('POST', `/v1/configs/${id}/retry`, {});
    assert.equal((await api.flush(id)).state, 'delivered');
    assert.deepEqual(filesIn(mount), { 'in/a.txt': 'text' });
  });
});
