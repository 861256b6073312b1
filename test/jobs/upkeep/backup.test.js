import assert from 'node:assert/strict';
import { randomBytes, randomUUID } from 'node:crypto';
import { appendFileSync, cpSync, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { backUp } from '#dist/jobs/upkeep/back-up.js';
import { pathOf, readManifest } from '#dist/jobs/upkeep/backup-folder.js';
import { restore, verifyBackup } from '#dist/jobs/upkeep/restore.js';
import { openStore } from '#dist/platform/store/open-store.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { TestFeed } from '#dist/test/support/feeds.js';
import { filesIn, FirehoseApi } from '#dist/test/support/firehose-api.js';
import { QuaysideProcess } from '#dist/test/support/quayside-process.js';
import { scratchFolder } from '#dist/test/support/scratch.js';
import { Stack } from '#dist/test/support/stack.js';
import { putFiles } from '../pull/helpers.js';

describe('backup and restore', () => {
  let stack, partner;
  const newFolder = () => join(scratchFolder(), 'backup');
  const newBucket = (bucket = randomUUID(), options) =>
    openStore({ ...stack.services.store.settings, bucket }, options);
  async function contentOf(store) {
    const read = async ({ key }) => [key, [await store.get(key), (await store.stat(key)).metadata]];
    return Object.fromEntries(await Promise.all((await store.listAll('')).map(read)));
  }

  before(async () => ([stack, partner] = await Promise.all([Stack.start(), startFaultServer()])));
  after(() => Promise.all([stack.stop(), partner.stop()]));

  it('carries an installation that is taking messages over to a new machine, where it goes on', async () => {
    const up = await stack.serve();
    const api = new FirehoseApi(up.url, stack.env.QUAYSIDE_TOKEN);
    const id = await api.create(partner, { path: '{seq}.csv', period: '1d' });
    const { token } = (await api.call('POST', '/v1/tokens', { name: 'shop', firehoses: [id] })).body;
    await (await TestFeed.declare(stack, 'stock', { key: ['sku'] })).add('sku,n\nA,1\nB,1\n');
    await api.send(id, { n: 0 });
    await api.flush(id);
    await api.send(id, { n: 1 });

    const folder = newFolder();
    const backup = stack.spawn(['backup', folder]);
    let sent = 1;
    while (backup.child.exitCode === null && sent < 150) await api.send(id, { n: ++sent });
    assert.match((await backup.finished).stdout, /^Backed up \d+ objects/);
    await up.stop();

    const machine = { cwd: scratchFolder(), env: { QUAYSIDE_LISTEN: '127.0.0.1:0', QUAYSIDE_TOKEN: api.token } };
    const run = (...args) => new QuaysideProcess(args, machine).finished;
    assert.match((await run('restore', folder)).stdout, /^Restored \d+ objects[^]*\{seq\} is back at [12]\./);
    machine.env.QUAYSIDE_SECRET_KEY = stack.env.QUAYSIDE_SECRET_KEY;
    const restored = await new QuaysideProcess(['up'], machine).ready();
    try {
      await new FirehoseApi(restored.url, token).send(id, { n: -1 });
      assert.equal((await new FirehoseApi(restored.url, api.token).flush(id)).state, 'delivered');
      putFiles(machine.cwd, { 'file.csv': 'sku,n\nA,1\nB,2\n' });
      assert.match((await run('ingest', 'stock', 'file.csv')).stdout, /0 created, 1 updated, 0 deleted/);
    } finally {
      await restored.stop();
    }
    const numbers = Object.values(filesIn(partner.folder)).flatMap((text) => text.split('\n').slice(1, -1).map(Number));
    numbers.sort((one, other) => one - other);
    assert.ok(sent > 1);
    assert.deepEqual(numbers.slice(0, 3), [-1, 0, 1]);
    assert.deepEqual(numbers, [...new Set(numbers)]);
  });

  describe('of a bucket', () => {
    let store, folder;

    before(async () => {
      [store, folder] = [await newBucket(), newFolder()];
      await store.put(`raw/a/${'é'.repeat(100)}/A+b ?#:.csv`, randomBytes(2_000_000), { name: 'Bestände.csv' });
      await Promise.all([store.put('raw/a/latest', ''), store.put('raw/A/latest', 'other case')]);
      await backUp(store, folder, { waitMs: 0 });
    });

    it('gives back every byte and all metadata, and only into an empty bucket', async () => {
      const env = { MINIO_BUCKET: randomUUID() };
      await stack.output(['restore', folder], env);
      const copy = await newBucket(env.MINIO_BUCKET);
      assert.deepEqual(await contentOf(copy), await contentOf(store));
      await copy.put('raw/a/latest', 'newer');
      const { status, stderr } = await stack.run(['restore', folder], env);
      assert.deepEqual([status, String(await copy.get('raw/a/latest'))], [2, 'newer']);
      assert.match(stderr, /is not empty/);
    });

    it("holds one moment's state when objects are added, replaced and removed during the copy", async () => {
      const [busy, target, into] = [await newBucket(), await newBucket(), newFolder()];
      await Promise.all(['segment', 'snapshot'].map((key) => busy.put(key, 'old')));
      const changes = [
        () => Promise.all([busy.put('entry', 'claim'), busy.remove(['segment'])]),
        () => busy.put('snapshot', 'new'),
      ];
      const getJson = async (key) => (await changes.shift()?.(), busy.getJson(key));
      await backUp(Object.assign(busy.with({}), { getJson }), into, { waitMs: 60_000 });
      await restore(target, into, await verifyBackup(into));
      assert.deepEqual([changes, await contentOf(target)], [[], await contentOf(busy)]);
    });

    it('does not wait for new messages, probes or the reports of a stalled delivery to end', async () => {
      const busy = await newBucket();
      await busy.put('kept', '');
      const writes = [
        'partner-queues/a.json',
        'probes/writable',
        'sweeps/1',
        'firehoses/a/progress.json',
        'pending/aggregate/a/segments/1',
      ];
      async function getJson(key) {
        for (const name of writes.splice(0)) await busy.put(`_quayside/${name}`, '');
        return busy.getJson(key);
      }
      const { objects } = await backUp(Object.assign(busy.with({}), { getJson }), newFolder(), { waitMs: 0 });
      assert.deepEqual({ objects, writes }, { objects: 2, writes: [] });
    });

    it('refuses while the bucket never rests, and later goes on from what it has', async () => {
      const [busy, into, copied] = [await newBucket(), newFolder(), []];
      await busy.put('large', 'bytes');
      const getFile = (key, path) => (copied.push(key), busy.getFile(key, path));
      const getJson = async (key) => (await busy.put(`entries/${randomUUID()}`, ''), busy.getJson(key));
      await assert.rejects(backUp(Object.assign(busy.with({}), { getFile, getJson }), into, { waitMs: 0 }), {
        message: /No backup was made.*entries\/.*stop the workers/,
      });
      await assert.rejects(verifyBackup(into), /no finished backup/);
      appendFileSync(join(into, 'unfinished.jsonl'), '{"key":"cut');
      const { objects } = await backUp(Object.assign(busy.with({}), { getFile }), into, { waitMs: 0 });
      assert.deepEqual([objects, copied.filter((key) => key === 'large').length], [4, 1]);
    });

    it('lets nothing open a bucket that is half restored, and finishes when run again', async () => {
      const target = await newBucket();
      const env = { MINIO_BUCKET: target.settings.bucket };
      const putStream = (key, ...rest) =>
        key.endsWith('.csv') ? Promise.reject(new Error('cut off')) : target.putStream(key, ...rest);
      await assert.rejects(
        restore(Object.assign(target.with({}), { putStream }), folder, await verifyBackup(folder)),
        /cut off/,
      );
      assert.match((await stack.run(['api'], env)).stderr, /restore .* has not finished/);
      await stack.output(['restore', folder], env);
      assert.deepEqual(await contentOf(target), await contentOf(store));
    });

    it('refuses a damaged backup before it writes anything', async () => {
      const [copy] = (await readManifest(folder)).copies;
      const manifestIn = (place) => join(place, 'manifest.jsonl');
      for (const [damage, message] of [
        [(place) => rmSync(pathOf(place, copy)), /is missing/],
        [(place) => appendFileSync(pathOf(place, copy), ' '), /was changed/],
        [(place) => writeFileSync(manifestIn(place), readFileSync(manifestIn(place)).subarray(0, -20)), /cut short/],
      ]) {
        const [place, cwd] = [newFolder(), scratchFolder()];
        cpSync(folder, place, { recursive: true });
        damage(place);
        const { status, stderr } = await new QuaysideProcess(['restore', place], { cwd, env: {} }).finished;
        assert.match(stderr, message);
        assert.deepEqual([status, existsSync(join(cwd, '.quayside'))], [6, false]);
      }
      assert.match(await stack.output(['restore', folder, '--dry-run']), /The backup is whole: 4 objects/);
    });

    it('overwrites no backup and no other folder, and makes none of an empty bucket', async () => {
      await assert.rejects(backUp(store, folder, { waitMs: 0 }), /holds a backup already/);
      await assert.rejects(backUp(store, stack.folder, { waitMs: 0 }), /is not empty/);
      await assert.rejects(backUp(await newBucket(), newFolder(), { waitMs: 0 }), /is empty. Check MINIO_BUCKET/);
    });
  });
});
