import assert from 'node:assert/strict';
import { buffer } from 'node:stream/consumers';
import { findFirehose } from '#dist/jobs/firehose/firehoses.js';
import { refuse } from '#dist/test/support/store-proxy.js';
import { until } from '#dist/test/support/wait.js';

/** `here` holds the running stack, its API and the watched bucket. */
export function deliversToBucket(here) {
  let bucket, folder;
  let count = 0;
  const documentOf = (file, s3) => ({
    output: { type: 'S3', s3: { ...bucket.connection, ...s3, file: { path: `${folder}rows.csv`, ...file } } },
  });
  const send = (id, name, text = name) =>
    here.api.send(id, text, { 'content-type': 'text/plain', 'file-path': `.../${name}` });
  const deny = ({ reply }) => refuse(reply, 403, 'AccessDenied', 'Access Denied.');
  const loseReply = ({ incoming, reply }) => bucket.swallow(incoming).then(() => reply.destroy());
  const PUT = /^PUT out\d+\/a\.txt$/;

  async function create(file, s3) {
    const { status, body } = await here.api.call('POST', '/v1/configs', documentOf(file, s3));
    assert.equal(status, 201, JSON.stringify(body));
    return body.id;
  }

  async function flushedAs(id, state) {
    const report = await here.api.flush(id);
    assert.equal(report.state, state, JSON.stringify(report));
    return report;
  }

  async function deliver(file, state = 'delivered') {
    const id = await create(file);
    await send(id, 'a.txt', 'ours');
    await until(
      'the file is settled',
      async () => (await here.api.status(id)).backlog.files === 0 && bucket.count(PUT) > 0,
    );
    const { recent, unconfirmed, set_aside } = await here.api.status(id);
    assert.deepEqual(
      [...recent, ...unconfirmed, ...set_aside].map((one) => one.state),
      [state],
    );
    return id;
  }

  beforeEach(() => {
    ({ bucket } = here);
    folder = `out${count++}/`;
  });

  it('writes rows once under their own name, and then the done-file', async () => {
    const id = await create({ done_file: '.done' });
    await here.api.send(id, { n: 1 });
    const [{ path }] = (await flushedAs(id, 'delivered')).files;
    const writes = bucket.requests.filter((line) => !/^(GET|HEAD)|quayside-check/.test(line));
    assert.deepEqual(writes, [`PUT ${path}`, `PUT ${path}.done`]);
    assert.deepEqual(Object.values(await bucket.contents(folder)), ['n\n1\n', '']);
    const { body } = await here.api.call('POST', `/v1/configs/${id}/check`, {});
    assert.deepEqual(
      { steps: body.steps, left: (await bucket.paths(folder)).length },
      { steps: ['login', 'write', 'delete'], left: 2 },
    );
  });

  it('knows its own write after a lost reply', async () => {
    const rule = bucket.on(PUT, loseReply);
    await deliver({ done_file: '.ok' });
    assert.deepEqual({ fired: rule.fired, puts: bucket.count(PUT) }, { fired: 1, puts: 1 });
    assert.deepEqual(await bucket.contents(folder), { 'a.txt': 'ours', 'a.txt.ok': '' });
  });

  for (const { what, meanwhile, left } of [
    { what: 'the object is gone', meanwhile: () => bucket.remove(`${folder}a.txt`), left: {} },
    {
      what: "the object is another's",
      meanwhile: () => bucket.write(`${folder}a.txt`, 'ours'),
      left: { 'a.txt': 'ours' },
    },
  ]) {
    it(`sends nothing again after a lost reply if ${what}`, async () => {
      bucket.on(PUT, ({ incoming, reply }) =>
        bucket
          .swallow(incoming)
          .then(meanwhile)
          .then(() => reply.destroy()),
      );
      await deliver({}, 'unconfirmed');
      assert.deepEqual({ puts: bucket.count(PUT), left: await bucket.contents(folder) }, { puts: 1, left });
    });
  }

  it('sends again after a busy answer, unless the object is there', async () => {
    const busy = (reply) => refuse(reply, 503, 'SlowDown', 'Reduce your request rate.');
    bucket.on(PUT, ({ incoming, reply }) => buffer(incoming).then(() => busy(reply)));
    bucket.on(PUT, ({ incoming, reply }) => bucket.swallow(incoming).then(() => busy(reply)));
    await deliver();
    assert.deepEqual(
      { puts: bucket.count(PUT), left: await bucket.contents(folder) },
      { puts: 2, left: { 'a.txt': 'ours' } },
    );
  });

  it('gives way to an object that appears during the write', async () => {
    bucket.on(PUT, ({ forward }) => bucket.write(`${folder}a.txt`, 'theirs').then(() => forward()));
    await deliver();
    assert.deepEqual(await bucket.contents(folder), { 'a.txt': 'theirs', 'a-1.txt': 'ours' });
  });

  it('finds a free name with a key that may only write', async () => {
    await Promise.all(['a.txt', 'a-1.txt'].map((name) => bucket.write(folder + name, 'theirs')));
    bucket.on(/^(GET|HEAD|DELETE)/, deny, Infinity);
    await deliver();
    assert.deepEqual(await bucket.contents(`${folder}a`), { '.txt': 'theirs', '-1.txt': 'theirs', '-2.txt': 'ours' });
  });

  it('names the test file that a check may not delete', async () => {
    bucket.on(/^DELETE/, deny, Infinity);
    const { body } = await here.api.call('POST', `/v1/configs/${await create()}/check`, {});
    assert.deepEqual(body.steps, ['login', 'write']);
    assert.deepEqual(Object.keys(await bucket.contents(body.left_behind)), ['']);
  });

  it('overwrites when told to', async () => {
    await bucket.write(`${folder}a.txt`, 'theirs');
    await deliver({ on_conflict: 'overwrite' });
    assert.deepEqual(await bucket.contents(folder), { 'a.txt': 'ours' });
  });

  it('writes only the done-file again, though the partner has taken the file', async () => {
    const rule = bucket.on(/^PUT .*\.ok$/, ({ reply }) => bucket.remove(`${folder}a.txt`).then(() => reply.destroy()));
    await deliver({ done_file: '.ok' });
    assert.deepEqual(
      { fired: rule.fired, left: await bucket.contents(folder) },
      { fired: 1, left: { 'a.txt.ok': '' } },
    );
  });

  it('sets a denied file aside, and sends it after a retry', async () => {
    bucket.on(PUT, deny);
    const id = await deliver({}, 'set_aside');
    await here.api.call('POST', `/v1/configs/${id}/retry`, {});
    await flushedAs(id, 'delivered');
    assert.deepEqual(await bucket.contents(folder), { 'a.txt': 'ours' });
  });

  it('loses no file of several firehoses on one path', async () => {
    const ids = await Promise.all([1, 2, 3].map(() => create()));
    const texts = ids.flatMap((id) => [1, 2, 3].map((n) => `${id} ${n}`));
    await Promise.all(texts.map((text) => send(text.split(' ')[0], 'a.txt', text)));
    await Promise.all(ids.map((id) => flushedAs(id, 'delivered')));
    const delivered = Object.values(await bucket.contents(folder));
    assert.deepEqual({ files: delivered.length, texts: new Set(delivered) }, { files: 9, texts: new Set(texts) });
  });

  it('parks at a store that ignores create-only writes, until it may overwrite', async () => {
    await bucket.client.makeBucket('careless');
    bucket.on(/^PUT/, ({ incoming, reply }) => incoming.resume().on('end', () => reply.end()), Infinity);
    const id = await create({}, { bucket: 'careless' });
    await send(id, 'a.txt');
    assert.match((await flushedAs(id, 'parked')).failure.message, /ignores create-only writes/);
    assert.match(
      JSON.stringify((await here.api.call('POST', `/v1/configs/${id}/check`, {})).body),
      /ignores create-only/,
    );
    assert.equal(bucket.count(PUT), 0);
    await here.api.call('PUT', `/v1/configs/${id}`, documentOf({ on_conflict: 'overwrite' }, { bucket: 'careless' }));
    await flushedAs(id, 'delivered');
  });

  it('parks after one request with a wrong key or a missing bucket', async () => {
    for (const [s3, type] of [
      [{ secret_key: 'not-the-secret-key' }, 'AuthenticationFailed'],
      [{ bucket: 'none' }, 'DirectoryNotFound'],
    ]) {
      bucket.reset();
      const id = await create({}, s3);
      await send(id, 'a.txt');
      const { failure } = await flushedAs(id, 'parked');
      assert.deepEqual({ type: failure.type, requests: bucket.requests.length }, { type, requests: 1 });
    }
  });

  it('wants one way to log in, and sends a stored key to no other endpoint', async () => {
    const post = (s3) => here.api.call('POST', '/v1/configs', documentOf({}, s3));
    for (const s3 of [{ credentials: 'aws' }, { secret_key: undefined }]) assert.equal((await post(s3)).status, 400);
    const id = await create();
    const moved = documentOf({}, { endpoint: here.storeAlias.endpoint, secret_key: '*' });
    assert.equal((await here.api.call('PUT', `/v1/configs/${id}`, moved)).status, 400);
    assert.equal(
      (await findFirehose(here.stack.services.vault, id)).config.output.s3.endpoint,
      bucket.connection.endpoint,
    );
  });
}
