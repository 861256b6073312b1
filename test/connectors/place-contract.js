import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, utimesSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Readable } from 'node:stream';
import pLimit from 'p-limit';
import { placeOfSource, sourceSchema } from '#dist/jobs/sources/schema.js';
import { until } from '#dist/test/support/wait.js';
import { assertSame, assertSameFiles, fetchAll, fetchFile, KIB, MIB, remote } from './files.js';

const SIZES = [0, 1, 32 * KIB - 1, 32 * KIB, 32 * KIB + 1, 255 * KIB, 255 * KIB + 1, 9 * MIB + 7];

const MODIFIED_MS = 1_700_000_000_000;

/** A new directory on the server, and the way to its files that does not go through the connector. */
async function newDirectory(server, name) {
  const directory = remote(server, name);
  if (!server.folder) {
    await server.write(`${name}/`, '');
    return {
      directory,
      write: (path, content) => server.write(`${name}/${path}`, content),
      read: (path) => server.read(`${name}/${path}`),
      names: async () =>
        (await server.paths()).filter((path) => path.startsWith(`${name}/`)).map((path) => path.slice(name.length + 1)),
    };
  }
  const folder = join(server.folder, name);
  mkdirSync(folder);
  return {
    directory,
    write(path, content) {
      mkdirSync(dirname(join(folder, path)), { recursive: true });
      writeFileSync(join(folder, path), content);
      utimesSync(join(folder, path), MODIFIED_MS / 1000, MODIFIED_MS / 1000);
    },
    read: (path) => readFileSync(join(folder, path)),
    names: () => readdirSync(folder),
  };
}

async function put(here, name, size) {
  const content = randomBytes(size);
  await here.write(name, content);
  return content;
}

async function putMany(here, count, size) {
  const putOne = async (_, index) => [`file-${index}`, await put(here, `file-${index}`, size + index)];
  return new Map(await pLimit(8).map(Array.from({ length: count }), putOne));
}

/** For what a connector remembers between logins. */
function memoryStore() {
  const objects = new Map();
  return {
    getJson: async (key) => (objects.has(key) && JSON.parse(objects.get(key))) || undefined,
    create: async (key, body) => !objects.has(key) && Boolean(objects.set(key, body)),
  };
}

/**
 * What every place with folders must do. Call it in a `describe`.
 *
 * - `start` resolves to a server: `directory` as a client names it, `stop`, and either `folder` on disk or `write`, `read`
 *   and `paths`.
 * - `sourceOf(server, settings)` gives a source as quayside.yaml has it.
 * - `variants` are other settings, under which files must move too.
 */
export function behavesAsPlace({ start, sourceOf, isObjectStore = false, canRename = true, variants = {} }) {
  let server, session, here;
  let tests = 0;
  const connect = (settings, options) =>
    placeOfSource(sourceSchema.parse(sourceOf(server, settings))).open({ store: memoryStore(), ...options });

  before(async () => {
    server = await start();
    session = await connect();
  });
  after(async () => {
    await session?.close();
    await server?.stop();
  });
  beforeEach(async () => (here = await newDirectory(server, `${++tests}`)));

  it('lists kinds, sizes and times', async () => {
    const startedMs = Date.now();
    await put(here, 'prix été €.csv', 5);
    await put(here, 'folder/a', 1);
    const entries = (await session.list(here.directory)).sort((a, b) => a.name.localeCompare(b.name));
    assert.deepEqual([entries.length, entries[0].name, entries[0].kind], [2, 'folder', 'directory']);
    // An object has the time at which it was written.
    const file = { kind: 'file', size: 5, modifiedMs: isObjectStore ? entries[1].modifiedMs : MODIFIED_MS };
    assert.ok(!isObjectStore || file.modifiedMs > startedMs - 1_000);
    assert.equal((await session.stat(remote(here, 'folder'))).kind, 'directory');
    assert.deepEqual(entries[1], { name: 'prix été €.csv', ...file });
    assert.deepEqual(await session.stat(remote(here, 'prix été €.csv')), file);
  });

  it('lists each of many names once', async () => {
    const names = Array.from({ length: isObjectStore ? 300 : 2500 }, (_, index) => `name-${index}`).sort();
    await pLimit(8).map(names, (each) => here.write(each, ''));
    assert.deepEqual((await session.list(here.directory)).map((entry) => entry.name).sort(), names);
  });

  it('tells what is not there', async () => {
    assert.deepEqual(await session.list(here.directory), []);
    assert.equal(await session.list(remote(here, 'none')), undefined);
    assert.equal(await session.list(remote(here, 'none/below/')), undefined);
    assert.equal(await session.list('/quayside-none/below'), undefined);
    assert.equal(await session.stat(remote(here, 'none')), undefined);
    await session.remove(remote(here, 'none'));
    const listed = { kind: 'file', size: 1, modifiedMs: 0 };
    await assert.rejects(fetchFile(session, remote(here, 'none'), { listed }), { type: 'FileNotSteady' });
    await assert.rejects(session.rename(remote(here, 'none'), remote(here, 'b')), { type: 'FileRefused' });
  });

  it('downloads files of every awkward size, and many at once', async () => {
    const files = await putMany(here, 150, 3 * KIB);
    for (const size of SIZES) files.set(`size-${size}`, await put(here, `size-${size}`, size));
    assertSameFiles(await fetchAll(session, here.directory), files);
  });

  it('downloads from an offset', async () => {
    const content = await put(here, 'a', 300_000);
    for (const fromOffset of [1, 299_999, 300_000])
      assertSame(await fetchFile(session, remote(here, 'a'), { fromOffset }), content.subarray(fromOffset));
  });

  it('refuses a file that changed after it was listed', async () => {
    await put(here, 'a', 100);
    const listed = await session.stat(remote(here, 'a'));
    for (const size of [50, 150]) {
      await put(here, 'a', size);
      await until('the server sees it', async () => (await session.stat(remote(here, 'a'))).size === size);
      await assert.rejects(fetchFile(session, remote(here, 'a'), { listed }), { type: 'FileNotSteady' });
    }
  });

  it('uploads buffers and streams, over what was there', async () => {
    await put(here, 'size-1', 100);
    const files = new Map(SIZES.map((size) => [`size-${size}`, randomBytes(size)]));
    for (let index = 0; index < 80; index++) files.set(`small-${index}`, randomBytes(index));
    await Promise.all([...files].map(([each, content]) => session.upload(remote(here, each), content)));
    const pieces = [randomBytes(70_000), Buffer.alloc(0), randomBytes(3), randomBytes(4 * MIB)];
    await session.upload(remote(here, 'stream'), Readable.from(pieces));
    files.set('stream', Buffer.concat(pieces));
    const stored = await pLimit(8).map(await here.names(), async (each) => [each, await here.read(each)]);
    assertSameFiles(new Map(stored), files);
  });

  if (!canRename) {
    it('refuses a rename, and loses neither file', async () => {
      const files = { a: await put(here, 'a', 10), c: await put(here, 'c', 20) };
      const renaming = session.rename(remote(here, 'a'), remote(here, 'c'), { overwrite: true });
      await assert.rejects(renaming, { type: 'FileRefused' });
      assert.deepEqual({ a: await here.read('a'), c: await here.read('c') }, files);
    });
  } else {
    it('renames, and overwrites when told to', async () => {
      const content = await put(here, 'a', 10);
      await put(here, 'c', 20);
      await session.rename(remote(here, 'a'), remote(here, 'b'));
      await session.rename(remote(here, 'b'), remote(here, 'c'), { overwrite: true });
      assert.deepEqual(await here.names(), ['c']);
      assertSame(await here.read('c'), content);
    });
  }

  it('removes', async () => {
    await put(here, 'a', 10);
    await session.remove(remote(here, 'a'));
    assert.deepEqual(await here.names(), []);
  });

  it('makes nested folders, however many ask at once', async () => {
    await Promise.all(['a/b/c', 'a/b/c/', 'a/b/d'].map((path) => session.makeDirectories(remote(here, path))));
    await Promise.all(['a/b/c/x', 'a/b/d/x'].map((path) => session.upload(remote(here, path), Buffer.from(path))));
    assert.deepEqual([String(await here.read('a/b/c/x')), String(await here.read('a/b/d/x'))], ['a/b/c/x', 'a/b/d/x']);
    await put(here, 'file', 1);
    // An object store lets a name be both.
    if (isObjectStore) return;
    await assert.rejects(session.makeDirectories(remote(here, 'file/x')), { type: 'FileRefused' });
  });

  for (const { mode, settings, options } of [
    ...Object.entries(variants).map(([mode, settings]) => ({ mode, settings })),
    { mode: 'after a stall', options: { afterStall: true } },
  ]) {
    it(`moves files ${mode}`, async () => {
      const careful = await connect(settings, options);
      try {
        const files = (await putMany(here, 6, 100 * KIB)).set('sent', randomBytes(300 * KIB));
        await careful.upload(remote(here, 'sent'), files.get('sent'));
        assertSameFiles(await fetchAll(careful, here.directory), files);
      } finally {
        await careful.close();
      }
    });
  }
}
