import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { placeOfSource, sourceSchema } from '#dist/jobs/sources/schema.js';
import { seededRandom } from '#dist/test/support/chaos.js';
import { CutProxy } from '#dist/test/support/cut-proxy.js';
import { until } from '#dist/test/support/wait.js';
import { assertSame, assertSameFiles, fetchAll, fetchFile, KIB, MIB, remote } from './files.js';
import { MODIFIED_MS, newDirectory, ODD_NAMES, put } from './place-directory.js';
import { worksInJobs } from './place-jobs.js';

const SIZES = [0, 1, 32 * KIB - 1, 32 * KIB, 32 * KIB + 1, 255 * KIB, 255 * KIB + 1, 9 * MIB + 7];

const SEED = Number(process.env.QUAYSIDE_TEST_SEED ?? 1);
const ENTRIES = Number(process.env.QUAYSIDE_TEST_ENTRIES);
const LINE_FAILURES = ['NetworkError', 'Stalled'];

async function putMany(here, count, size) {
  const putOne = async (_, index) => [`file-${index}`, await put(here, `file-${index}`, size + index)];
  return new Map(await pLimit(8).map(Array.from({ length: count }), putOne));
}

const failureOf = (promise) =>
  promise.then(
    () => undefined,
    (error) => error,
  );

/** For what a connector remembers between logins. */
function memoryStore() {
  const objects = new Map();
  return {
    settings: {},
    getJson: async (key) => (objects.has(key) && JSON.parse(objects.get(key))) || undefined,
    create: async (key, body) => !objects.has(key) && Boolean(objects.set(key, body)),
  };
}

/**
 * What every place with folders must do. Call it in a `describe`.
 *
 * - `start` resolves to a server: `directory` as a client names it, `stop`, and either `folder` on disk or `write`, `read`
 *   and `paths`.
 * - `sourceOf(server, settings)` gives a source as quayside.yaml has it, and `outputOf(server, file)` a firehose's `output`.
 * - `behind(server, relay)` resolves to the server as it is reached through `CutProxy.relay`. A place on a network needs it.
 * - `impatient` are settings under which a stall is noticed quickly.
 * - `refusedLogins` are functions, by description, that take the server and give settings that it must refuse.
 * - `secretsOf(server)` lists the texts that must show nowhere.
 * - `unfitNames` matches the odd names that the server or its protocol cannot hold.
 * - `hasCostlyUploads` keeps the uploads few, by joining the odd names into two.
 * - `variants` are other settings, under which files must move too.
 *
 * QUAYSIDE_TEST_ENTRIES sets the length of the long listing, and QUAYSIDE_TEST_SEED the bytes at which the line breaks.
 */
export function behavesAsPlace(options) {
  const {
    start,
    sourceOf,
    behind,
    impatient,
    unfitNames,
    isObjectStore = false,
    canRename = true,
    variants = {},
  } = options;
  const fitNames = ODD_NAMES.filter((name) => !unfitNames?.test(name));
  const oddNames = options.hasCostlyUploads
    ? [fitNames.slice(1, 8).join(''), fitNames.slice(8, -1).join('')]
    : fitNames;
  const line = new CutProxy();
  const place = { line, wrongSecrets: [] };
  let server, session, here;
  let tests = 0;
  const connect = (settings, options, to = server) =>
    placeOfSource(sourceSchema.parse(sourceOf(to, settings))).open({ store: memoryStore(), ...options });

  before(async () => {
    server = place.server = await start();
    place.relayed = await behind?.(server, line.relay);
    session = await connect();
  });
  after(async () => {
    await session?.close();
    await line.stop();
    await server?.stop();
  });
  beforeEach(async () => (here = place.here = await newDirectory(server, `${++tests}`)));

  it('lists kinds, sizes and times', async () => {
    const startedMs = Date.now();
    await put(here, 'prix été €.csv', 5);
    await put(here, 'folder/a', 1);
    const entries = (await session.list(here.directory)).sort((a, b) => a.name.localeCompare(b.name));
    assert.deepEqual([entries.length, entries[0].name, entries[0].kind], [2, 'folder', 'directory']);
    // An object has the time at which it was written.
    const file = { kind: 'file', size: 5, modifiedMs: isObjectStore ? entries[1].modifiedMs : MODIFIED_MS };
    const factsOf = ({ kind, size, modifiedMs }) => ({ kind, size, modifiedMs });
    assert.ok(!isObjectStore || file.modifiedMs > startedMs - 1_000);
    assert.equal((await session.stat(remote(here, 'folder'))).kind, 'directory');
    assert.deepEqual([entries[1].name, factsOf(entries[1])], ['prix été €.csv', file]);
    const found = await session.stat(remote(here, 'prix été €.csv'));
    assert.deepEqual([factsOf(found), found.tag], [file, entries[1].tag]);
  });

  it('lists each of many names once', async () => {
    // A page of an object store has 1,000 names, and each object takes it milliseconds to write.
    const length = ENTRIES || (isObjectStore ? 1_100 : 2_500);
    const names = Array.from({ length }, (_, index) => `name-${index}`).sort();
    await pLimit(8).map(names, (each) => here.write(each, ''));
    assert.deepEqual((await session.list(here.directory)).map((entry) => entry.name).sort(), names);
  }).timeout(180_000 + (ENTRIES || 0) * 10);

  it('writes, lists, reads and removes odd names', async () => {
    const files = new Map(oddNames.map((name) => [name, Buffer.from(name)]));
    await Promise.all([...files].map(([name, content]) => session.upload(remote(here, name), content)));
    assert.deepEqual(new Set(await here.names()), new Set(oddNames));
    assertSameFiles(await fetchAll(session, here.directory), files);
    await Promise.all(oddNames.map((name) => session.remove(remote(here, name))));
    assert.deepEqual(await here.names(), []);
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

  it('never gives a mix of two contents, if a file changes while it is read', async () => {
    const first = await put(here, 'a', 9 * MIB);
    const chunks = [];
    let writing = Promise.resolve();
    const sink = async (batch) => {
      if (chunks.push(Buffer.concat(batch)) > 1) return;
      writing = here.write('a', randomBytes(9 * MIB), MODIFIED_MS + 60_000);
      // MinIO makes a writer wait for the object's readers.
      await Promise.race([writing, sleep(500)]);
    };
    const reading = session.download(remote(here, 'a'), await session.stat(remote(here, 'a')), sink);
    const failure = await failureOf(reading);
    await writing;
    assert.ok(!first.equals(await here.read('a')), 'the file was changed');
    // An object store may drop the connection that serves a replaced object.
    // rclone fails a read that starts behind the end of a file which has just been emptied.
    const isRetried = isObjectStore || /The server failed to read/.test(failure?.message);
    if (failure) assert.ok(['FileNotSteady', isRetried && 'NetworkError'].includes(failure.type), failure);
    else assertSame(Buffer.concat(chunks), first);
  });

  it('uploads buffers and streams, over what was there', async () => {
    await put(here, 'size-1', 100);
    const files = new Map(SIZES.map((size) => [`size-${size}`, randomBytes(size)]));
    for (let index = 0; index < (options.hasCostlyUploads ? 0 : 80); index++)
      files.set(`small-${index}`, randomBytes(index));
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

  if (behind) {
    const size = 600 * KIB;
    const random = seededRandom(SEED);
    /** A cut falls in the first requests, and anywhere in the file. A stall takes time, so it is tried once. */
    const faults = (direction) =>
      [
        ['cut', 0],
        ['cut', random() * 500],
        ['cut', random() * size],
        ['stall', random() * size],
      ].map(([kind, offset]) => ({ kind, direction, afterBytes: Math.floor(offset) }));

    /** Resolves to whether `work` succeeded all the same, as it may if the place tries again by itself. */
    async function survives(fault, work) {
      const broken = await connect(fault.kind === 'stall' ? impatient : {}, {}, place.relayed);
      const firedBefore = line.fired;
      line.arm(fault);
      const failure = await failureOf(work(broken));
      await broken.close();
      const what = `${JSON.stringify(fault)}: ${failure?.stack}`;
      assert.equal(line.fired, firedBefore + 1, what);
      assert.ok(!failure || LINE_FAILURES.includes(failure.type), what);
      return !failure;
    }

    it('gives only true bytes up to a cut or a stall, and the rest from there', async () => {
      const [content, path] = [await put(here, 'a', size), remote(here, 'a')];
      const listed = await session.stat(path);
      for (const fault of faults('down')) {
        const chunks = [];
        const sink = (batch) => void chunks.push(Buffer.concat(batch));
        const isWhole = await survives(fault, (broken) => broken.download(path, listed, sink));
        if (!isWhole) chunks.push(await fetchFile(session, path, { listed, fromOffset: Buffer.concat(chunks).length }));
        assertSame(Buffer.concat(chunks), content);
      }
    });

    it('never takes a cut listing for a whole one', async () => {
      const { size: length } = await putMany(here, 100, 0);
      for (const afterBytes of [0, Math.floor(random() * 2_000)]) {
        const list = async (broken) => assert.equal((await broken.list(here.directory)).length, length);
        await survives({ kind: 'cut', direction: 'down', afterBytes }, list);
      }
    });

    it('never takes a cut or stalled upload for a whole one', async () => {
      const content = randomBytes(size);
      for (const [index, fault] of faults('up').entries())
        if (await survives(fault, (broken) => broken.upload(remote(here, `${index}`), content)))
          assertSame(await here.read(`${index}`), content);
    });
  }

  describe('in a running Quayside', () => worksInJobs(place, { ...options, oddNames }));
}
