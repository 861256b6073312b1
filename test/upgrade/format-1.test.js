import assert from 'node:assert/strict';
import { randomBytes, randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { FORMAT_KEY } from '#dist/domain/layout.js';
import { expireFirehose } from '#dist/jobs/firehose/expire.js';
import { findFirehose } from '#dist/jobs/firehose/firehoses.js';
import { ledgerOf } from '#dist/jobs/firehose/ledger-journal.js';
import { isClaimed, listPending } from '#dist/jobs/firehose/pending.js';
import { idOfToken, listTokens, revokeToken } from '#dist/jobs/firehose/tokens.js';
import { openStore } from '#dist/platform/store/open-store.js';
import { Keyring } from '#dist/platform/vault/keyring.js';
import { Vault } from '#dist/platform/vault/vault.js';
import { Stack } from '#dist/test/support/stack.js';
import { FIXTURE_ENV, FIXTURES, putObjects } from './fixture.js';

describe('a bucket of format 1', () => {
  const { facts, objects } = JSON.parse(readFileSync(join(FIXTURES, '0.1.0', 'bucket.json'), 'utf8'));
  const key = Buffer.from(FIXTURE_ENV.QUAYSIDE_SECRET_KEY, 'base64');
  const sealedNames = objects.flatMap((object) => /^_quayside\/sealed\/(.*)/.exec(object.key)?.[1] ?? []);
  const names = [...sealedNames, `tokens/${idOfToken(facts.token)}`];
  let stack, store;
  const open = (keys = [key], through = store) => new Vault(through, keys);
  const format = async () => (await store.getJson(FORMAT_KEY)).version;

  before(async () => (stack = await Stack.start({ servers: ['minio'], env: FIXTURE_ENV })));
  beforeEach(async () => {
    store = await openStore({ ...stack.services.store.settings, bucket: randomUUID() });
    await putObjects(store, objects);
  });
  after(() => stack.stop());

  it('is taken over once by processes that start together, and then says format 2', async () => {
    const lists = await Promise.all(Array.from({ length: 6 }, () => open().names()));
    assert.deepEqual(lists, Array(6).fill(names));
    assert.deepEqual([await format(), (await store.listAll('_quayside/vault/')).length], [2, 1]);
    assert.deepEqual(await open().unreadable(''), []);
  });

  it('is taken over by the next process when one dies halfway', async () => {
    const create = () => Promise.reject(new Error('died'));
    await assert.rejects(open([key], Object.assign(store.with({}), { create })).names(), /died/);
    assert.equal(await format(), 2);
    assert.deepEqual(await open().names(), names);
  });

  it('loses no change to a slow process that listed it earlier', async () => {
    let hasFired = false;
    async function putJson(...parts) {
      hasFired = true;
      await revokeToken(open(), idOfToken(facts.token));
      await store.putJson(...parts);
    }
    assert.deepEqual(await open([key], Object.assign(store.with({}), { putJson })).names(), sealedNames);
    assert.ok(hasFired);
  });

  it('refuses a node with a wrong key, even one that had stored a firehose, and stays as it was', async () => {
    const wrong = randomBytes(32);
    const [keyring, name] = [new Keyring([wrong]), `firehoses/${randomUUID()}`];
    await store.putJson(`_quayside/sealed/${name}`, keyring.seal(keyring.currentId(), name, '{}'));
    await store.put('_quayside/sealed/sources/cut', '{"keyId":');
    const env = { MINIO_BUCKET: store.settings.bucket, QUAYSIDE_SECRET_KEY: wrong.toString('base64') };
    const { status, stderr } = await stack.run(['api'], env);
    assert.match(stderr, /sealed with another QUAYSIDE_SECRET_KEY/);
    assert.equal(await stack.output(['get', 'acme/notes.txt', '--stage', 'raw'], env), 'first');
    assert.deepEqual([status, await format(), await store.listAll('_quayside/vault/')], [2, 1, []]);
    assert.deepEqual(
      (await open().unreadable('')).map(({ documentName }) => documentName),
      [name, 'sources/cut'],
    );
  });

  it('can have its key changed, and keeps nothing under the old one', async () => {
    const newKey = randomBytes(32);
    assert.deepEqual(await open([newKey, key]).reseal(), { resealed: sealedNames.length, unreadable: [] });
    assert.equal((await open([newKey]).list('')).length, names.length);
    assert.deepEqual(await store.listAll('_quayside/sealed/'), []);
  });

  it('keeps a token revoked and a source removed when their old objects come back', async () => {
    await revokeToken(open(), idOfToken(facts.token));
    await open().remove(['sources/lost']);
    await putObjects(
      store,
      objects.filter((object) => /^_quayside\/(sealed|tokens|format)/.test(object.key)),
    );
    assert.deepEqual([await listTokens(open()), await open().names('sources/')], [[], ['sources/acme']]);
    assert.equal(await open().removeLeftovers(Date.now() + 2 * 86_400_000), 2);
  });

  it('knows the segments whose marks it had dropped, and none that still waits', async () => {
    const [vault, id] = [open(), facts.orders];
    await expireFirehose({ ...stack.services, store, vault }, await findFirehose(vault, id));
    const { lanes } = await ledgerOf(store, id).refresh();
    const { segments } = await listPending(store, id, 'messages');
    const ancient = { ...segments[0], writer: 'forgotten', acceptedMs: segments[0].acceptedMs - 86_400_000 };
    assert.deepEqual(
      [ancient, ...segments].map((segment) => isClaimed(lanes.messages, segment)),
      [true, false],
    );
  });
});
