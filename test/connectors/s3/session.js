import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { Readable } from 'node:stream';
import pLimit from 'p-limit';
import { openSession } from '#dist/connectors/s3/open-session.js';
import { s3SourceSchema } from '#dist/connectors/s3/schema.js';
import { CreateOnly } from '#dist/jobs/firehose/delivery/create-only.js';
import { startStoreProxy } from '#dist/test/support/store-proxy.js';
import { assertSame, fetchFile, MIB } from '../files.js';

/** The least that S3 takes. */
const PART_BYTES = 5 * MIB;

/** What a bucket does beyond the contract of every place. */
export function behavesAsBucket(serverOf, { keepsDeleteCondition }) {
  let server, session;
  const trace = [];
  const large = randomBytes(PART_BYTES + 7);
  const fileOf = (bytes, more) => ({
    size: bytes.length,
    content: (start, end) => Readable.from([bytes.subarray(start, end)]),
    ...more,
  });
  const unfinished = (key) => server.client.listIncompleteUploads(server.connection.bucket, key, true).toArray();

  before(async () => {
    server = serverOf();
    const options = { store: { settings: {} }, partBytes: PART_BYTES, trace: (line) => trace.push(line) };
    session = await openSession(s3SourceSchema.parse(server.connection), options);
  });
  after(() => session.close());

  for (const [size, bytes] of Object.entries({ empty: Buffer.alloc(0), small: randomBytes(10), 'in parts': large })) {
    it(`creates an object once, and not before its end: ${size}`, async () => {
      const key = `create/${size}`;
      const seen = [];
      const beforeEnd = async () => void seen.push('end', ...(await server.paths(key)));
      assert.equal(await session.conditional.create(key, fileOf(bytes, { mark: 'first', beforeEnd })), true);
      assert.equal(await session.conditional.create(key, fileOf(randomBytes(bytes.length), { mark: 'second' })), false);
      assert.equal(await session.conditional.create(`${key} again`, fileOf(bytes)), true);
      assert.deepEqual(
        { seen, mark: (await session.stat(key)).mark, unfinished: await unfinished(key) },
        { seen: ['end'], mark: 'first', unfinished: [] },
      );
      assertSame(await fetchFile(session, key), bytes);
    });
  }

  it('aborts the parts that a killed delivery left', async () => {
    const file = { number: 1, content: { blob: 'b', offset: 0, size: large.length }, manner: {} };
    const contentOf = async ({ offset, size }) => large.subarray(offset, offset + size);
    const deliveryWith = (record) => new CreateOnly(session, session.conditional, 'id', contentOf, record);
    // This attempt never gets to record that its end is sent.
    const intent = await new Promise((resolve, reject) => {
      let recorded;
      const record = async (_, next) => (next.write ? new Promise(() => resolve(recorded)) : (recorded = next));
      deliveryWith(record).publish(file, { path: 'killed', index: 0 }).then(reject, reject);
    });
    assert.equal((await unfinished('killed')).length, 1);
    assert.equal(await deliveryWith().recover(file, intent), undefined);
    assert.deepEqual(
      { unfinished: await unfinished('killed'), found: await session.stat('killed') },
      { unfinished: [], found: undefined },
    );
  });

  it('copies a large object in parts, and only the listed version', async () => {
    await server.write('copy/a+b', large);
    const listed = await session.stat('copy/a+b');
    assert.equal(await session.conditional.copy('copy/a+b', listed, 'copy/same'), true);
    assertSame(await server.read('copy/same'), large);
    await server.write('copy/a+b', randomBytes(large.length));
    assert.equal(await session.conditional.copy('copy/a+b', listed, 'copy/other'), false);
    assert.deepEqual(
      { paths: await server.paths('copy/'), unfinished: await unfinished('copy/other') },
      { paths: ['copy/a+b', 'copy/same'], unfinished: [] },
    );
  });

  if (keepsDeleteCondition) {
    it('leaves an object that is replaced between the look and the delete', async () => {
      await server.write('raced', 'old');
      const listed = await session.stat('raced');
      const proxy = await startStoreProxy(server.connection.endpoint);
      proxy.handle = ({ method }, _, forward) =>
        method === 'DELETE' ? server.write('raced', 'new').then(() => forward()) : forward();
      const racing = await openSession(s3SourceSchema.parse({ ...server.connection, endpoint: proxy.endpoint }), {
        store: { settings: {} },
      });
      const isRemoved = await racing.conditional.remove('raced', listed).finally(() => [racing.close(), proxy.stop()]);
      assert.deepEqual({ isRemoved, left: String(await server.read('raced')) }, { isRemoved: false, left: 'new' });
    });
  }

  it('leaps over the rest of an unwanted folder, and over nothing else, and lists in ranges what it lists whole', async () => {
    const wanted = ['a', 'done-x', 'done.csv', 'done0/b', 'z'];
    const archived = Array.from({ length: 1_010 }, (_, index) => `done/${index}`);
    await pLimit(8).map([...wanted, ...archived], (name) => server.write(`tree/${name}`, ''));
    const names = [];
    for await (const page of session.listTree('tree', (path) => (path.startsWith('done/') ? 'done' : undefined)))
      names.push(...page.map(({ name }) => name));
    assert.deepEqual(new Set(names.filter((name) => !name.startsWith('done/'))), new Set(wanted));
    assert.ok(names.length < wanted.length + archived.length, `${names.length} names`);
    assert.ok(!trace.join().includes(server.connection.secret_key));

    const known = ['a', 'done-gone', 'done/500', 'done0/b'].flatMap((name) => Array(4_000).fill(name));
    const tree = await Readable.from(session.listTree('tree', () => undefined, known)).toArray();
    assert.deepEqual(new Set(tree.flat().map(({ name }) => name)), new Set([...wanted, ...archived]));
    const top = await session.list('tree', known);
    assert.deepEqual(top.map(({ name }) => name).toSorted(), ['a', 'done', 'done-x', 'done.csv', 'done0', 'z']);
    assert.ok(trace.some((line) => line.includes('start-after=tree%2Fdone%2F500')));
  });
}
