import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { isHidden } from '#dist/jobs/pull/choose-files.js';
import { undeclaredFeed } from '#dist/jobs/sources/source-feeds.js';
import { findSecret } from '#dist/test/support/find-secret.js';
import { filesIn, FirehoseApi } from '#dist/test/support/firehose-api.js';
import { Stack } from '#dist/test/support/stack.js';
import { TestSource } from '../jobs/pull/helpers.js';
import { assertSame, KIB, MIB, remote } from './files.js';
import { put } from './place-directory.js';

/** The files of these tests are whole, so no run needs to watch them. */
const READY = { ready: { steady_for: '0s' } };

let shared;
let sources = 0;

/** Call it in a hook. The servers of one test file share one running Quayside, which stops after the last of them. */
export function sharedQuayside(context) {
  if (shared) return shared;
  shared = Stack.start({ env: { QUAYSIDE_DELIVERY_DELAY: '50ms' } }).then(async (stack) => {
    const up = await stack.serve('up');
    return { stack, up, api: new FirehoseApi(up.url, stack.env.QUAYSIDE_TOKEN) };
  });
  let root = context.test.parent;
  while (root.parent) root = root.parent;
  root.afterAll(async () => {
    const { stack } = await shared;
    shared = undefined;
    await stack.stop();
  });
  return shared;
}

export async function storeSource(stack, settings) {
  const source = new TestSource(stack, `place${sources++}`);
  await source.configure(settings);
  return source;
}

/** The part of the contract that runs through Quayside's commands and API. `place` holds the running server. */
export function worksInJobs(place, { sourceOf, outputOf, behind, refusedLogins = {}, secretsOf, oddNames }) {
  let stack, up, api;
  const replies = [];
  const sourceHere = (settings, server = place.server) =>
    storeSource(stack, sourceOf(server, { directory: place.here.directory, ...READY, ...settings }));

  before(async function () {
    ({ stack, up, api } = await sharedQuayside(this));
  });

  it('pulls odd names and an empty file with `quayside run`, and moves them', async () => {
    const { here } = place;
    const files = { empty: '', 'sub folder/a.csv': 'a', ...Object.fromEntries(oddNames.map((name) => [name, name])) };
    await Promise.all(Object.entries(files).map(([name, content]) => here.write(name, content)));
    const source = await sourceHere({ recursive: true, after: { move: 'done' } });
    await stack.output(['run', source.name]);
    assert.deepEqual(filesIn(source.folder), files);
    assert.deepEqual(new Set(await here.names()), new Set(Object.keys(files).map((name) => `done/${name}`)));
    for (const [name, content] of Object.entries(files)) {
      const versions = await source.versionsOf(undeclaredFeed(source, name).slice(source.name.length + 1));
      const moved = String(await here.read(`done/${name}`));
      assert.deepEqual({ name, versions, moved }, { name, versions: [content], moved: content });
    }
  });

  it('skips what has not changed, and deletes only what it has stored', async () => {
    const { here } = place;
    const files = { 'a.csv': await put(here, 'a.csv', 10), 'b.csv': await put(here, 'b.csv', 20) };
    await put(here, 'other.txt', 5);
    const settings = { directory: here.directory, include: '*.csv', ...READY };
    const source = await sourceHere({ ...settings, incremental: true });
    assert.equal((await source.pull()).versions, 2);
    files['b.csv'] = await put(here, 'b.csv', 21);
    assert.equal((await source.pull()).versions, 1);
    await source.configure(sourceOf(place.server, { ...settings, after: 'delete' }));
    assert.equal((await source.pull()).versions, 0);
    await source.assertHolds(files);
    assert.deepEqual(await here.names(), ['other.txt']);
  });

  it('ends with status 4 if the directory is missing', async () => {
    const source = await sourceHere({ directory: remote(place.here, 'missing') });
    const { status, stderr } = await stack.run(['run', source.name]);
    assert.equal(status, 4, stderr);
    assert.match(stderr, /missing/);
  });

  for (const [what, settingsOf] of Object.entries(refusedLogins)) {
    it(`ends with status 3 after one attempt with ${what}`, async () => {
      const settings = await settingsOf(place.server);
      const source = await sourceHere(settings, place.relayed);
      const connectionsBefore = place.line.connections;
      const { status, stderr } = await stack.run(['run', source.name]);
      const [attempts, connections] = [
        (await source.timeline()).causes.length,
        place.line.connections - connectionsBefore,
      ];
      assert.deepEqual({ status, attempts, connections }, { status: 3, attempts: 1, connections: 1 }, stderr);
      place.wrongSecrets.push(...[settings.password, settings.secret_key].filter(Boolean));
    });
  }

  if (behind) {
    it('resumes a large file after a cut', async () => {
      const content = await put(place.here, 'large', 12 * MIB);
      const source = await sourceHere({}, place.relayed);
      const firedBefore = place.line.fired;
      place.line.arm({ kind: 'cut', direction: 'down', afterBytes: 12 * MIB - KIB });
      const { files, message } = await source.pull();
      assert.deepEqual({ files, cuts: place.line.fired - firedBefore }, { files: 1, cuts: 1 }, message);
      await source.assertHolds({ large: content });
      assert.match(up.stdout + up.stderr, new RegExp(`${source.name}: large: resuming at`));
      await stack.services.store.remove(await stack.keys(`raw/${source.name}/`));
    });
  }

  if (outputOf) {
    it('delivers whole files only, and replaces none', async () => {
      const { here, line, relayed } = place;
      const theirs = await put(here, 'report.bin', 10);
      const output = outputOf(relayed ?? place.server, { path: remote(here, 'rows.csv') });
      const created = await api.call('POST', '/v1/configs', { output });
      assert.equal(created.status, 201, JSON.stringify(created.body));
      const { id } = created.body;
      // A bucket's file must outlast the socket's buffers. Once its end has left, a cut rightly leaves it unconfirmed.
      const content = randomBytes(output.s3 ? 16 * MIB : MIB);
      const firedBefore = line.fired;
      if (relayed) line.arm({ kind: 'cut', direction: 'up', afterBytes: MIB / 2 });
      await api.send(id, content, { 'content-type': 'application/octet-stream', 'file-path': '.../report.bin' });

      let report;
      const flushed = api.flush(id, '60s').then((answer) => (report = answer));
      for (; !report; await Promise.race([flushed, sleep(10)]))
        for (const name of await here.names())
          if (!isHidden(name)) assertSame(await here.read(name), name === 'report.bin' ? theirs : content);

      assert.deepEqual(
        { state: report.state, cuts: line.fired - firedBefore, names: (await here.names()).sort() },
        { state: 'delivered', cuts: relayed ? 1 : 0, names: ['report-1.bin', 'report.bin'] },
      );
      assertSame(await here.read('report-1.bin'), content);
      assertSame(await here.read('report.bin'), theirs);
      const check = await api.call('POST', `/v1/configs/${id}/check`, {});
      assert.equal(check.status, 200, JSON.stringify(check.body));
      replies.push(created, report, check, await api.status(id));
    });
  }

  if (secretsOf) {
    it('shows no secret in a log, a history, the bucket or a reply', async () => {
      for (const path of ['/v1/status', '/v1/configs', '/v1/firehoses']) replies.push(await api.call('GET', path));
      const secrets = [...secretsOf(place.server), ...place.wrongSecrets];
      assert.deepEqual(await findSecret(stack, ...secrets), []);
      for (const secret of secrets) assert.ok(!JSON.stringify(replies).includes(secret));
    });
  }
}
