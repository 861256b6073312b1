import assert from 'node:assert/strict';
import { hash, randomBytes } from 'node:crypto';
import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { filesIn } from '#dist/test/support/firehose-api.js';
import { refuse } from '#dist/test/support/store-proxy.js';
import { TestSource } from '../../jobs/pull/helpers.js';
import { MIB } from '../files.js';
import { listingOf } from './bucket.js';

/** `here` holds the running stack and the watched bucket. */
export function pullsFromBucket(here) {
  let stack, bucket, directory;
  let count = 0;
  const write = (name, content) => bucket.write(directory + name, content);
  const deny = ({ reply }) => refuse(reply, 403, 'AccessDenied', 'Access Denied.');

  async function sourceWith(s3 = {}, settings = {}) {
    const source = new TestSource(stack, `bucket${count++}`);
    await source.configure({ s3: { ...bucket.connection, directory, ...s3 }, ...settings });
    return source;
  }

  beforeEach(() => {
    ({ stack, bucket } = here);
    directory = `pull${count++}/`;
  });

  it('fetches an object again only if it was replaced, or its local copy is gone', async () => {
    await Promise.all([write('007', 'a'), write('1e3', 'b')]);
    const source = await sourceWith();
    await source.pull();
    bucket.reset();
    assert.equal((await source.pull()).skipped, 2);
    assert.equal(bucket.count(/^(GET|HEAD) pull/), 0);
    assert.match(await stack.output(['check', source.name]), /007 .* skip/);
    rmSync(join(source.folder, '007'));
    const { files, skipped, versions } = await source.pull();
    assert.deepEqual({ files, skipped, versions }, { files: 1, skipped: 1, versions: 0 });
    await source.assertHolds({ '007': 'a', '1e3': 'b' });
  });

  it('does not fetch an object for a local copy that is unwanted, or that retention has removed', async () => {
    await write('a', 'a');
    for (const settings of [{ local_copy: false }, { retention: '1ms' }]) {
      const source = await sourceWith({}, settings);
      assert.equal((await source.pull()).files, 1);
      rmSync(source.folder, { recursive: true, force: true });
      assert.equal((await source.pull()).skipped, 1);
    }
  });

  it('fetches an object that was replaced by one of the same size and second', async () => {
    const source = await sourceWith({ incremental: true });
    for (const content of ['a', 'b']) {
      await write('x', content);
      const facts = `<LastModified>2026-01-01T00:00:00Z</LastModified><ETag>"${hash('md5', content)}"</ETag><Size>`;
      const rule = bucket.on(/prefix=pull/, ({ reply }) =>
        reply.end(listingOf([`${directory}x`]).replace('<Size>', facts)),
      );
      assert.deepEqual({ versions: (await source.pull()).versions, fired: rule.fired }, { versions: 1, fired: 1 });
    }
    assert.deepEqual(await source.versionsOf('x'), ['a', 'b']);
  });

  it('never joins the ranges of two versions', async () => {
    const [first, second] = [randomBytes(9 * MIB), randomBytes(9 * MIB)];
    await write('large', first);
    const earlier = bucket.on(/^GET pull.*large/, ({ forward }) => forward());
    const later = bucket.on(/^GET pull.*large/, ({ forward }) => write('large', second).then(() => forward()));
    const source = await sourceWith();
    const { attempts } = await source.pull();
    assert.deepEqual({ attempts, fired: earlier.fired + later.fired }, { attempts: 2, fired: 2 });
    await source.assertHolds({ large: second });
    assert.equal((await source.versionsOf('large')).length, 1);
  });

  it('refuses keys that lead out of the directory and a denied object, and fetches the others', async () => {
    await Promise.all([write('denied', 'd'), write('sub/good', 'g')]);
    const odd = ['../up', './same', '/double', 'sub//x', 'sub/../../up'];
    const keys = [...odd, 'denied', 'sub/good', '.hidden/x', 'sub/..'].map((name) => directory + name);
    bucket.on(/prefix=pull/, ({ reply }) => reply.end(listingOf(keys)));
    bucket.on(/^GET pull.*denied/, deny);
    const source = await sourceWith({ recursive: true });
    const { status, stderr } = await stack.run(['run', source.name]);
    assert.equal(status, 6, stderr);
    for (const name of [...odd, 'denied']) assert.ok(stderr.includes(`\n${name}: `), `${name} in ${stderr}`);
    assert.deepEqual(filesIn(source.folder), { 'sub/good': 'g' });
    assert.equal(bucket.count(/^GET pull/), 2);
  });

  it('lists a tree without a request for each folder, and keeps out of the archive', async () => {
    const files = Object.fromEntries(['a/1', 'a/b/2', 'c/3', 'done.csv'].map((name) => [name, name]));
    const others = { 'done/old': 'old', 'skip/4': '4' };
    await Promise.all(Object.entries({ ...files, ...others, 'marker/': '' }).map((file) => write(...file)));
    const source = await sourceWith({ recursive: true, exclude: 'skip', after: { move: 'done' } });
    await source.pull();
    assert.deepEqual(filesIn(source.folder), files);
    assert.equal(bucket.count(/prefix=pull\d+\/(a|c|skip|marker)?\/?$/), 1);
    const moved = Object.fromEntries(Object.keys(files).map((name) => [`done/${name}`, name]));
    assert.deepEqual(await bucket.contents(directory), { ...moved, ...others });
  });

  it('follows page tokens, also over an empty page', async () => {
    await Promise.all([write('a', 'a'), write('b', 'b')]);
    bucket.on(/token=2&3/, ({ reply }) => reply.end(listingOf([`${directory}b`])));
    bucket.on(/token=1/, ({ reply }) => reply.end(listingOf([], '2&amp;3')));
    bucket.on(/prefix=pull/, ({ reply }) => reply.end(listingOf([`${directory}a`], '1')));
    const source = await sourceWith();
    await source.pull();
    assert.deepEqual(
      { files: source.localFiles(), pages: bucket.count(/prefix=pull/) },
      { files: ['a', 'b'], pages: 3 },
    );
  });

  it('deletes at once, and takes the emptied prefix for empty even if that run failed', async () => {
    await write('a.csv', 'no line end');
    const source = await sourceWith({ after: 'delete' }, { retry: { attempts: 1 } });
    const rule = bucket.on(/^DELETE/, ({ incoming, reply }) => bucket.swallow(incoming).then(() => reply.destroy()));
    assert.deepEqual({ type: (await source.pull()).type, fired: rule.fired }, { type: 'RetriesExhausted', fired: 1 });
    assert.deepEqual(await bucket.paths(directory), []);
    assert.equal((await source.pull()).files, 0);
    await stack.output(['check', source.name]);
    await source.assertHolds({ 'a.csv': 'no line end' });
  });

  for (const { what, after, moment, archived } of [
    { what: 'deleted', after: 'delete', moment: /^HEAD pull\d+\/a$/ },
    { what: 'copied', after: { move: 'done' }, moment: /^PUT/ },
    {
      what: 'deleted after its copy',
      after: { move: 'done' },
      moment: /^HEAD pull\d+\/a$/,
      archived: { 'done/a': 'old' },
    },
  ]) {
    it(`leaves an object that is replaced just before it is ${what}`, async () => {
      await write('a', 'old');
      const rule = bucket.on(moment, ({ forward }) => write('a', 'new').then(() => forward()));
      const source = await sourceWith({ after });
      const { leftOnServer } = await source.pull();
      assert.deepEqual({ leftOnServer, fired: rule.fired }, { leftOnServer: { changed: 1 }, fired: 1 });
      assert.deepEqual(await bucket.contents(directory), { a: 'new', ...archived });
      await source.pull();
      assert.deepEqual(await source.versionsOf('a'), ['old', 'new']);
    });
  }

  it('makes one copy, however often the delete is denied', async () => {
    await write('a', 'x');
    const rule = bucket.on(/^DELETE/, deny, 2);
    const source = await sourceWith({ after: { move: 'done' } });
    while (rule.fired < 2) assert.match((await source.pull()).message, /cannot be moved: .*AccessDenied/);
    await source.pull();
    assert.deepEqual(await bucket.contents(directory), { 'done/a': 'x' });
  });

  it('goes on after a busy answer, in the same attempt', async () => {
    await write('a', 'x');
    const rule = bucket.on(/^GET pull/, ({ reply }) => refuse(reply, 503, 'SlowDown', 'Reduce your request rate.'));
    const { attempts, files } = await (await sourceWith()).pull();
    assert.deepEqual({ attempts, files, fired: rule.fired }, { attempts: 1, files: 1, fired: 1 });
  });

  it("finds the bucket's region, and names it if another is set", async () => {
    await write('a', 'x');
    const inEurope = ({ incoming, reply, forward }) =>
      incoming.headers.authorization.includes('/eu-west-1/')
        ? forward()
        : refuse(reply.setHeader('x-amz-bucket-region', 'eu-west-1'), 301, 'PermanentRedirect', 'Use its endpoint.');
    bucket.on(/./, inEurope, Infinity);
    assert.equal((await (await sourceWith()).pull()).files, 1);
    const { type, message } = await (await sourceWith({ region: 'us-west-2' })).pull();
    assert.equal(type, 'BadConfiguration');
    assert.match(message, /not in the region us-west-2\. Set region: eu-west-1\./);
  });

  it('tells a missing bucket, and a server that is no bucket, from an empty one', async () => {
    assert.equal((await (await sourceWith({ bucket: 'none' })).pull()).type, 'DirectoryNotFound');
    await bucket.client.makeBucket('empty');
    for (const recursive of [false, true])
      assert.equal((await (await sourceWith({ bucket: 'empty', directory: undefined, recursive })).pull()).files, 0);
    bucket.on(/./, ({ reply }) => reply.end('<html><body>Sign in</body></html>'));
    assert.match((await (await sourceWith()).pull()).message, /does not answer as an S3 server/);
  });

  it("keeps out of Quayside's own data, under any address", async () => {
    const { store } = stack.services;
    const { endpoint, bucket: name, accessKey, secretKey } = store.settings;
    const own = { endpoint, bucket: name, access_key: accessKey, secret_key: secretKey };
    const alias = here.storeAlias.endpoint;
    for (const settings of [
      { directory: 'raw/' },
      { directory: 'x/../_quayside' },
      { directory: '/', endpoint: alias },
    ]) {
      const { type, message } = await (await sourceWith({ ...own, ...settings })).pull();
      assert.equal(type, 'BadConfiguration');
      assert.match(message, /Quayside's own bucket/);
    }
    await store.put('drop/a', 'x');
    const source = await sourceWith({ ...own, directory: 'drop', after: { move: '/json' } });
    assert.match((await source.pull()).message, /cannot be moved: .*Quayside's own bucket/);
    assert.equal(readFileSync(join(source.folder, 'a'), 'utf8'), 'x');
  });
}
