import assert from 'node:assert/strict';
import { mkdirSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { claimsOf, dropSpentClaims, mayBeOnePath, spellingOf } from '#dist/jobs/firehose/delivery/name-claims.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { filesIn, FirehoseApi, pathsIn } from '#dist/test/support/firehose-api.js';
import { startOpenSsh } from '#dist/test/support/openssh.js';
import { startRclone } from '#dist/test/support/rclone.js';
import { Stack } from '#dist/test/support/stack.js';
import { until } from '#dist/test/support/wait.js';

describe('firehoses that share a path', () => {
  let stack, api, partner;
  const contents = (server = partner) => Object.values(filesIn(server.folder)).sort();
  const sendFile = (id, name, text) => api.send(id, text, { 'content-type': 'text/plain', 'file-path': name });
  const byName = (server) => ({ connection: { ...server.connection, host: 'localhost' } });
  const flushAll = async (ids) =>
    assert.deepEqual(
      await Promise.all(ids.map(async (id) => (await api.flush(id)).state)),
      ids.map(() => 'delivered'),
    );
  const publishes = ({ type, path, writing }) =>
    type === 'rename' || (type === 'open' && writing && !path.includes('.quayside-'));

  /** Holds back what makes a file appear until so many have chosen their names. Throws afterwards unless they did. */
  async function inRace(count, work) {
    const held = [];
    partner.faults.before = (request) => {
      if (!publishes(request) || held.length === count) return undefined;
      return new Promise((resolve) => {
        if (held.push(resolve) === count) for (const release of held) release();
      });
    };
    await work();
    assert.equal(held.length, count);
  }

  before(async () => {
    stack = await Stack.start({ env: { QUAYSIDE_DELIVERY_DELAY: '50ms' } });
    const [node] = await Promise.all([stack.serve('up'), stack.serve('worker')]);
    api = new FirehoseApi(node.url, stack.env.QUAYSIDE_TOKEN);
  });
  beforeEach(async () => (partner = await startFaultServer({ faults: { renameOverwrites: true } })));
  afterEach(() => partner.stop());
  after(() => stack.stop());

  it("deliver all of 12 files to rclone's server, whose rename overwrites", async () => {
    const rclone = await startRclone();
    try {
      const ids = await Promise.all([1, 2].map(() => api.create(rclone, { path: 'in/o.csv' })));
      const sent = [];
      for (let round = 0; round < 6; round++) {
        await Promise.all(ids.map((id) => api.send(id, { n: sent.push(`n\n${sent.length + 1}\n`) })));
        await flushAll(ids);
      }
      assert.deepEqual(
        { files: contents(rclone).length, contents: new Set(contents(rclone)) },
        { files: 12, contents: new Set(sent) },
      );
    } finally {
      await rclone.stop();
    }
  });

  const MANNERS = {
    renamed: [true, true, true],
    'written in place': [false, false, false],
    mixed: [true, false, true],
  };
  for (const [manner, atomics] of Object.entries(MANNERS)) {
    it(`give windows, documents and resends a name each, however the path is spelled: ${manner}`, async () => {
      const ids = await Promise.all([
        api.create(partner, { path: 'in/o.csv', atomic: atomics[0] }),
        api.create(byName(partner), { path: '/in/o.csv', atomic: atomics[1] }),
        api.create(partner, { path: './in/o', atomic: atomics[2] }),
      ]);
      const forAll = (act) => inRace(3, () => Promise.all(ids.map(act)).then(() => flushAll(ids)));
      await forAll((id, n) => api.send(id, { n }));
      await forAll((id, n) => sendFile(id, 'in/a.txt', `a${n}`));
      await forAll((id) => api.call('POST', `/v1/configs/${id}/resend`, { file: 2 }));
      assert.deepEqual(contents(), ['a0', 'a0', 'a1', 'a1', 'a2', 'a2', 'n\n0\n', 'n\n1\n', 'n\n2\n']);
    });
  }

  it('find out that a link leads to the same folder', async () => {
    mkdirSync(join(partner.folder, 'in'));
    symlinkSync('in', join(partner.folder, 'link'));
    const ids = await Promise.all([api.create(partner), api.create(partner)]);
    await inRace(2, async () => {
      await Promise.all([sendFile(ids[0], 'in/a.txt', 'one'), sendFile(ids[1], 'link/a.txt', 'two')]);
      await flushAll(ids);
    });
    assert.deepEqual(contents({ folder: join(partner.folder, 'in') }), ['one', 'two']);
  });

  it('ask the server where a link leads, if the other firehose writes in place', async () => {
    const openSsh = await startOpenSsh();
    try {
      mkdirSync(join(openSsh.folder, 'in'));
      symlinkSync('in', join(openSsh.folder, 'link'));
      const [stopped, id] = await Promise.all([api.create(partner), api.create(openSsh)]);
      await sendFile(id, 'first.txt', 'x').then(() => flushAll([id]));
      await partner.stop();
      await sendFile(stopped, 'link/a.txt', 'theirs');
      await until('it is in the outbox', async () => (await api.status(stopped)).problem);
      // OpenSSH cannot be made to stop between a claim and a write, so the claim is made here.
      const { journal, change } = claimsOf(stack.services.store);
      const { destination } = (await journal.refresh()).holders.get(id);
      const add = [{ number: 1, tries: 1, path: 'link/a.txt' }];
      await change(() => ({ firehose: stopped, destination, drop: [], add }));
      await sendFile(id, 'in/a.txt', 'ours').then(() => flushAll([id]));
      assert.deepEqual(pathsIn(join(openSsh.folder, 'in')), ['a-1.txt']);
      await partner.start();
      await flushAll([stopped]);
    } finally {
      await openSsh.stop();
    }
  });

  for (const atomic of [true, false]) {
    it(`keep the plain name in other folders and on other servers, with atomic: ${atomic}`, async () => {
      const other = await startFaultServer();
      try {
        const ids = await Promise.all([partner, partner, other].map((server) => api.create(server, { atomic })));
        await inRace(2, async () => {
          await Promise.all(['a/x.txt', 'b/x.txt', 'a/x.txt'].map((path, place) => sendFile(ids[place], path, 'x')));
          await flushAll(ids);
        });
        assert.deepEqual([pathsIn(partner.folder), pathsIn(other.folder)], [['a/x.txt', 'b/x.txt'], ['a/x.txt']]);
      } finally {
        await other.stop();
      }
    });

    it(`overwrite nothing in a drop box that shows no files, with atomic: ${atomic}`, async () => {
      partner.faults.before = ({ type }) => (type === 'stat' ? { status: 3 } : undefined);
      const ids = await Promise.all([1, 2].map(() => api.create(partner, { atomic })));
      for (const [n, id] of [ids[0], ids[0], ids[1]].entries()) {
        await Promise.all([api.send(id, { n }), sendFile(id, 'a.txt', `a${n}`)]);
        await flushAll([id]);
      }
      assert.ok(partner.fired.includes('before'));
      assert.deepEqual(contents(), ['a0', 'a1', 'a2', 'n\n0\n', 'n\n1\n', 'n\n2\n']);
    });

    it(`leave a name to a firehose that was cut off just before it used it, with atomic: ${atomic}`, async () => {
      let isCut = true;
      const [first, second] = await Promise.all([1, 2].map(() => api.create(partner, { atomic })));
      partner.faults.before = (request) =>
        isCut && publishes(request) && (request.to ?? request.path) === 'a.txt' ? 'cut' : undefined;
      await sendFile(first, 'a.txt', 'first');
      await until('it is cut off', () => partner.fired.includes('before'));
      await dropSpentClaims(stack.services.store, Date.now() + 30 * 86_400_000);
      await sendFile(second, 'a.txt', 'second');
      await until('the second has arrived', () => pathsIn(partner.folder).includes('a-1.txt'), 20_000);
      isCut = false;
      await flushAll([first, second]);
      assert.deepEqual(filesIn(partner.folder), { 'a.txt': 'first', 'a-1.txt': 'second' });
    });
  }

  it('give a name each to two spellings of one path in one firehose', async () => {
    await partner.stop();
    const id = await api.create(partner, { path: '/in/o.csv' });
    await sendFile(id, 'in/a.txt', 'one');
    await sendFile(id, '.../a.txt', 'two');
    await until('it has tried twice', async () => (await api.status(id)).problem?.attempts >= 2);
    await partner.start();
    await flushAll([id]);
    assert.deepEqual(filesIn(partner.folder), { 'in/a.txt': 'one', 'in/a-1.txt': 'two' });
  });

  it('keep claims for one shipment only, and are not misled by claims that a restore brings back', async () => {
    // With a journal of its own, as a process has that starts from the bucket.
    const readClaims = () => claimsOf(stack.services.store.with({})).journal.refresh();
    const [renamed, inPlace, other] = await Promise.all(
      [true, false, true].map((atomic) => api.create(partner, { atomic })),
    );
    for (let n = 0; n < 4; n++) await sendFile(renamed, `${n}.txt`, 'x').then(() => flushAll([renamed]));
    await sendFile(inPlace, '4.txt', 'x').then(() => flushAll([inPlace]));
    const { holders } = await readClaims();
    assert.equal(holders.get(renamed).claims.size, 1);
    await dropSpentClaims(stack.services.store, Date.now() + 2 * 86_400_000);
    assert.deepEqual(await readClaims(), { byName: new Map(), holders: new Map() });

    for (const [firehose, { destination, claims }] of holders)
      await claimsOf(stack.services.store).change(() => ({
        firehose,
        destination,
        drop: [],
        add: [...claims.values()],
      }));
    rmSync(join(partner.folder, '3.txt'));
    rmSync(join(partner.folder, '4.txt'));
    await Promise.all(['3.txt', '4.txt'].map((name) => sendFile(other, name, 'new')));
    await flushAll([other]);
    assert.deepEqual(pathsIn(partner.folder), ['0.txt', '1.txt', '2.txt', '3.txt', '4.txt']);
  });

  it('tell from the spelling which paths may be one', () => {
    const verdicts = (one, other) =>
      [true, false].map((isSameAccount) => mayBeOnePath(spellingOf(one), spellingOf(other), isSameAccount));
    assert.deepEqual(verdicts('./In/./A.csv', 'in/a.csv'), [true, true]);
    assert.deepEqual(verdicts('/home/acme/in/a.csv', 'in/a.csv'), [true, true]);
    assert.deepEqual(verdicts('acme/in/a.csv', 'in/a.csv'), [false, true]);
    assert.deepEqual(verdicts('/in/a.csv', '/srv/in/a.csv'), [false, true]);
    assert.deepEqual(verdicts('/login/a.csv', 'in/a.csv'), [false, false]);
  });
});
